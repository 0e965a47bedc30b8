//! The list of formats. Their names in the configuration, in its schema and in messages all come from this list.

use crate::reader::{Framing, SchemaType};
use crate::spec::{Records, Spec};

/// Declares each format's folder as a module, and as a variant of [`Format`].
macro_rules! formats {
    ($($(#[$attribute:meta])* $variant:ident => $folder:ident,)*) => {
        $(mod $folder;)*

        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum Format {
            $($(#[$attribute])* $variant,)*
        }

        impl Format {
            /// The values of `source.format`.
            pub const NAMES: &[(&str, Self)] = &[$(($folder::SPEC.name, Self::$variant)),*];

            pub(crate) fn spec(self) -> &'static Spec {
                match self {
                    $(Self::$variant => &$folder::SPEC,)*
                }
            }
        }
    };
}

formats! {
    #[default]
    Json => json,
    ConnectJson => connect_json,
    Debezium => debezium,
    Canal => canal,
    Maxwell => maxwell,
    Avro => avro,
    Protobuf => protobuf,
    Raw => raw,
    Connect => connect,
    Integer => integer,
}

impl Format {
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The values of `source.key_format`. Undecoded keys come first, since most keys are text.
    pub fn key_choices() -> Vec<(&'static str, Self)> {
        let named = |format: Self| format.spec().key_names.iter().map(move |name| (*name, format));
        let mut choices: Vec<_> = Self::all().flat_map(named).collect();
        choices.sort_by_key(|(_, format)| format.is_decoded());
        choices
    }

    /// Whether every message is from a change stream.
    pub fn captures_changes(self) -> bool {
        matches!(self.spec().records, Records::Changes(_)) && self.spec().tombstone_source.is_none()
    }

    pub fn needs_registry(self) -> bool {
        self.spec().encoding.framing == Framing::Required
    }

    pub(crate) fn is_decoded(self) -> bool {
        !matches!(self.spec().records, Records::Undecoded)
    }

    pub(crate) fn schema_type(self) -> Option<&'static SchemaType> {
        self.spec().schema_type.as_ref()
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::NAMES.iter().map(|(_, format)| *format)
    }
}
