//! The record's key as the connector sees it, in terms of keylane's selectors.
//!
//! keylane's steps change only the value. So a transform of the key changes which selectors the plugin is given.

use keylane_syntax::selector::Selector;

pub enum Key {
    /// The Kafka key, whose fields are unknown. `renames` has each old and new name.
    Sent {
        renames: Vec<(String, String)>,
        excluded: Vec<String>,
    },
    /// One value with no fields.
    Scalar(Selector),
    Fields(Vec<(String, Selector)>),
    /// No selector gives the key, because of this setting. That matters only if the connector reads the key.
    Unknown(String),
}

impl Key {
    pub const SENT: Self = Self::Sent { renames: Vec::new(), excluded: Vec::new() };

    /// The Kafka key as a whole.
    pub const WHOLE: Selector = Selector::Key(Vec::new());

    pub fn field(&self, name: &str) -> Option<Selector> {
        match self {
            Self::Sent { renames, excluded } => {
                let renamed = renames.iter().find(|(_, new)| new == name).map(|(old, _)| old.as_str());
                let is_gone =
                    renames.iter().any(|(old, _)| old == name) || excluded.iter().any(|old| old == name);
                Some(Selector::Key(vec![renamed.or((!is_gone).then_some(name))?.to_owned()]))
            }
            Self::Fields(fields) => {
                fields.iter().find(|(field, _)| field == name).map(|(_, found)| found.clone())
            }
            Self::Scalar(_) | Self::Unknown(_) => None,
        }
    }

    /// The key as one value, if it can be one.
    pub fn scalar(&self) -> Option<Selector> {
        match self {
            Self::Scalar(selector) => Some(selector.clone()),
            Self::Sent { renames, excluded } if renames.is_empty() && excluded.is_empty() => {
                Some(Self::WHOLE)
            }
            _ => None,
        }
    }

    /// Follows a transform of the value. `new_name` gives a field's name afterwards, or `None` if its content changes.
    pub fn follow(&mut self, setting: String, new_name: impl Fn(&str) -> Option<String>) {
        let selectors: Vec<&mut Selector> = match self {
            Self::Scalar(selector) => vec![selector],
            Self::Fields(fields) => fields.iter_mut().map(|(_, selector)| selector).collect(),
            Self::Sent { .. } | Self::Unknown(_) => return,
        };
        let mut is_lost = false;
        for selector in selectors {
            if let Selector::Value(path) = selector
                && let Some(name) = path.first_mut()
            {
                match new_name(name) {
                    Some(new) => *name = new,
                    None => is_lost = true,
                }
            }
        }
        if is_lost {
            self.lose(setting);
        }
    }

    pub fn lose(&mut self, setting: String) {
        if !matches!(self, Self::Unknown(_)) {
            *self = Self::Unknown(setting);
        }
    }

    /// Why a selector for the key is missing.
    pub fn problem(&self) -> String {
        match self {
            Self::Unknown(setting) => format!("keylane can't read the record's key as `{setting}` leaves it"),
            _ => "this doesn't fit the record's key, as its converter and the transforms leave it".to_owned(),
        }
    }
}
