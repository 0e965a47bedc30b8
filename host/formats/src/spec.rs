//! The interface between a format and the rest of this crate.

use keylane_core::Contract;
use keylane_core::contract::selector::Selector;
use keylane_core::record::context::Source;
use keylane_core::value::json::Json;

use crate::changes::Changes;
use crate::document::Document;
use crate::reader::{Encoding, ReadError, SchemaType, SourceWarning};

/// Everything that is specific to one format. Start from [`Spec::new`], and override what differs.
pub(crate) struct Spec {
    /// The value of `source.format`.
    pub name: &'static str,
    /// The values of `source.key_format`. Empty if a key can't have this format.
    pub key_names: &'static [&'static str],
    /// How bytes become a document.
    pub encoding: Encoding,
    /// How a document becomes records.
    pub records: Records,
    /// For [`Records::Changes`]: a tombstone is a delete, whose source this makes from the decoded Kafka key.
    pub tombstone_source: Option<SourceOfKey>,
    /// The type of registry schema that this format adds. Other formats can accept it too.
    pub schema_type: Option<SchemaType>,
    /// Recognises this format in a pipeline that is set to another format.
    pub signature: Option<Signature>,
    /// Returns an error if the selector can never find anything in this format.
    pub check_selector: fn(&Selector) -> Result<(), String>,
    /// Returns a warning if the contract is unsafe with this format.
    pub check_contract: fn(&Contract) -> Option<SourceWarning>,
}

type SourceOfKey = fn(Option<&[u8]>) -> Source;

pub(crate) enum Records {
    /// The value is not decoded. A message is one record.
    Undecoded,
    /// The document is one record.
    Single,
    /// The document describes changes to rows of a table. The function adds each change to [`Changes`].
    Changes(fn(&Document<'_>, &mut Changes<'_>) -> Result<(), ReadError>),
}

pub(crate) struct Signature {
    /// Completes the sentence "The value looks like …".
    pub description: &'static str,
    pub matches: fn(&Json<'_>) -> bool,
}

impl Spec {
    /// A format in which each value is one JSON document.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            key_names: &[],
            encoding: Encoding::JSON,
            records: Records::Single,
            tombstone_source: None,
            schema_type: None,
            signature: None,
            check_selector: |_| Ok(()),
            check_contract: |_| None,
        }
    }
}

/// Whether `json` is an object with all of these fields.
pub(crate) fn has_fields(json: &Json<'_>, names: &[&str]) -> bool {
    names.iter().all(|name| json.field(name).is_some())
}
