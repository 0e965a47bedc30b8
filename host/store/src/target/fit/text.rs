//! Text and bytes.

use keylane_core::sql::Value;
use keylane_core::text::quote;

/// How long a column's text may be.
pub(crate) enum Limit {
    None,
    Characters(usize),
    Bytes(usize),
}

impl Limit {
    /// A database would truncate the text with no error if only spaces were past the limit.
    pub fn check(&self, text: &str) -> Result<(), String> {
        let is_too_long = match *self {
            Self::None => false,
            Self::Characters(limit) => text.len() > limit && text.chars().count() > limit,
            // The text may take fewer bytes in the column's character set, so the database checks all other cases.
            Self::Bytes(limit) => text.len() > limit && text.ends_with(' '),
        };
        if is_too_long { Err(too_long(text)) } else { Ok(()) }
    }
}

pub(crate) fn too_long(text: &str) -> String {
    format!("{} is too long for the column", quote(text))
}

/// `CHAR(n)` can't tell `a` from `a `. A key must have no padding or, as some sources send it, full padding.
pub(super) fn unpadded_key(mut key: String, width: usize) -> Result<String, String> {
    if key.ends_with(' ') && key.chars().count() != width {
        return Err(format!(
            "the key {} ends in a space, so it would share its row with the key that doesn't; use a VARCHAR column",
            quote(&key)
        ));
    }
    key.truncate(key.trim_end_matches(' ').len());
    Ok(key)
}

/// `BINARY(n)` pads stored values with zeros, but not the values that it compares them to. The binary log omits the zeros.
pub(super) fn padded_bytes(mut bytes: Vec<u8>, width: usize) -> Value {
    bytes.resize(bytes.len().max(width), 0);
    Value::Bytes(bytes)
}

pub(crate) fn into_text(value: Value) -> Result<String, String> {
    value.into_text().ok_or_else(|| "the bytes are not UTF-8 text".to_owned())
}
