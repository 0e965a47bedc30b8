//! The parts of a contract's version, such as `value.updated_at as timestamp`.

use std::fmt;
use std::str::FromStr;

use crate::selector::{Selector, SourceField};

/// How one part of a version is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartKind {
    Integer,
    Timestamp,
    Text,
    /// A Kafka offset or a source's log position. Positions from different logs can't be compared.
    Position,
}

/// One part of a version: where to find it, and how to compare it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionSelector {
    pub selector: Selector,
    pub kind: PartKind,
}

impl FromStr for VersionSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lowered = text.to_ascii_lowercase();
        let suffix = lowered.rsplit_once(" as ").filter(|(_, kind)| !kind.contains(']'));
        let selector: Selector = text[..suffix.map_or(text.len(), |(head, _)| head.len())].parse()?;
        let kind = match (&selector, suffix.map(|(_, kind)| kind.trim())) {
            (Selector::Offset, None | Some("integer")) | (Selector::Source(SourceField::Position), None) => {
                PartKind::Position
            }
            (Selector::Timestamp, None | Some("integer" | "timestamp")) => PartKind::Timestamp,
            (Selector::Offset | Selector::Timestamp | Selector::Source(SourceField::Position), _) => {
                return Err(format!(
                    "`{text}`: `{selector}` is always compared in one way, so remove the `as`"
                ));
            }
            (_, None | Some("integer")) => PartKind::Integer,
            (_, Some("timestamp")) => PartKind::Timestamp,
            (_, Some("text")) => PartKind::Text,
            (_, Some(other)) => {
                return Err(format!("`{text}`: a version is an integer, a timestamp or text, not `{other}`"));
            }
        };
        Ok(Self { selector, kind })
    }
}

impl fmt::Display for VersionSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            PartKind::Text => write!(f, "{} as text", self.selector),
            PartKind::Timestamp if self.selector != Selector::Timestamp => {
                write!(f, "{} as timestamp", self.selector)
            }
            _ => write!(f, "{}", self.selector),
        }
    }
}
