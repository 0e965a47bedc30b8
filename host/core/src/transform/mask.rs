//! `mask`: replaces a value with a constant or with its hash.

use std::borrow::Cow;
use std::fmt;

use sha2::digest::core_api::BlockSizeUser;
use sha2::{Digest, Sha256, Sha512};

use super::fields::IS_KEY_COLUMN;
use super::row::{Constant, Node, Value};
use super::typing;
use crate::value::types::Type;

#[derive(Clone, Debug, PartialEq)]
pub enum Mask {
    Constant(Constant),
    /// The empty value of the field's type, as Kafka Connect's MaskField gives.
    Empty,
    Hash(Hash),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Algorithm {
    Sha256,
    Sha512,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Hash {
    pub algorithm: Algorithm,
    /// A secret. With a key, the hash is an HMAC.
    pub key: Option<String>,
}

impl Hash {
    /// In hexadecimal.
    fn of(&self, text: &str) -> String {
        match self.algorithm {
            Algorithm::Sha256 => digest::<Sha256>(self.key.as_deref(), text),
            Algorithm::Sha512 => digest::<Sha512>(self.key.as_deref(), text),
        }
    }
}

/// This spelling is saved in stores, so it must never change. It tells two keys apart without showing them.
impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key {
            Some(_) => write!(f, "{} with the key {:.8}", self.algorithm, self.of("keylane")),
            None => write!(f, "{}", self.algorithm),
        }
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Mask {
    /// A null or an absent value stays as it is, and only gets the mask's type.
    pub(super) fn apply<'a>(&'a self, node: &mut Node<'a>) -> Result<(), Cow<'static, str>> {
        if node.marks.key_column.is_some() && !matches!(self, Self::Hash(_)) {
            return Err(format!("{IS_KEY_COLUMN}; mask it with a hash").into());
        }
        let masked = match self {
            Self::Constant(constant) => constant.value(),
            Self::Empty => empty(node),
            Self::Hash(hash) if node.value.is_given() => {
                let text = node.value.canonical_text().unwrap_or_else(|| node.value.to_text(0).into());
                Value::Text(hash.of(&text).into())
            }
            Self::Hash(_) => Value::Text("".into()),
        };
        node.kind = match (self, &masked) {
            (Self::Empty, _) => node.kind,
            // Without a schema, only the value shows which column the field needs, and that it is no object.
            (_, Value::Null) if !node.kind.is_known() => typing::of_value(&node.value),
            (_, Value::Null) => Type { fields: None, ..node.kind },
            _ => typing::of_value(&masked),
        };
        node.marks.is_hashed = matches!(self, Self::Hash(_));
        match node.value {
            Value::NullRecord(_) => node.value = Value::Null,
            _ if node.value.is_given() => node.value = masked,
            _ => {}
        }
        Ok(())
    }
}

fn empty(node: &Node<'_>) -> Value<'static> {
    match (&node.value, node.kind.logical) {
        (Value::Bool(_), _) => Value::Bool(false),
        (Value::Number(_), _) | (_, Some("decimal")) => Value::Number("0".into()),
        (_, Some("date")) => Value::Text("1970-01-01".into()),
        (_, Some("time")) => Value::Text("00:00:00".into()),
        (_, Some("timestamp")) => Value::Text("1970-01-01T00:00:00Z".into()),
        (_, Some("uuid")) => Value::Text("00000000-0000-0000-0000-000000000000".into()),
        (_, Some("json")) => Value::Text("{}".into()),
        (list, _) if list.is_list() => Value::List(Vec::new()),
        (object, _) if object.is_object() => Value::Object(Vec::new()),
        _ => Value::Text("".into()),
    }
}

/// With a key, this is the HMAC of RFC 2104.
fn digest<D: Digest + BlockSizeUser>(key: Option<&str>, text: &str) -> String {
    let Some(key) = key else { return hex::encode(D::digest(text)) };
    let mut block = if key.len() > D::block_size() { D::digest(key).to_vec() } else { key.into() };
    block.resize(D::block_size(), 0);
    let padded = |pad: u8| D::new_with_prefix(block.iter().map(|byte| byte ^ pad).collect::<Vec<_>>());
    let inner = padded(0x36).chain_update(text).finalize();
    hex::encode(padded(0x5C).chain_update(inner).finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keyed_hashes_are_standard_and_hide_their_key() {
        let hash = |algorithm, key: &str| Hash { algorithm, key: Some(key.into()) };
        // Test case 2 of RFC 4231.
        let text = "what do ya want for nothing?";
        assert!(hash(Algorithm::Sha256, "Jefe").of(text).starts_with("5bdcc146bf60754e6a042426089575c7"));
        assert!(hash(Algorithm::Sha512, "Jefe").of(text).starts_with("164b7a7bfcf819e2e395fbe73b56e0a3"));
        assert!(
            hash(Algorithm::Sha256, &"k".repeat(100))
                .of(text)
                .starts_with("06b9b5e08093497ed4602d9cabe2a435")
        );
        assert!(!format!("{:?}", hash(Algorithm::Sha256, "Jefe")).contains("Jefe"));
    }
}
