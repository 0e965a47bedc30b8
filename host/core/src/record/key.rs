//! Idempotency keys.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::text::{clip, quote};
use crate::value::json::Json;

/// The maximum length of a key in a store's index, in bytes.
pub const MAX_INDEXED_LEN: usize = 128;

/// Neither byte occurs in UTF-8, so no text can be mistaken for a boundary or a digest.
pub(crate) const SEPARATOR: u8 = 0xFF;
const DIGEST_FOLLOWS: u8 = 0xFE;

/// The parts of a key, as canonical text, compared as bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<[u8]>);

impl Key {
    pub fn new(parts: &[impl AsRef<str>]) -> Self {
        if let [only] = parts {
            return Self::from_bytes(only.as_ref().as_bytes());
        }
        let parts: Vec<&[u8]> = parts.iter().map(|part| part.as_ref().as_bytes()).collect();
        Self(parts.join(&SEPARATOR).into())
    }

    /// The inverse of `Display`, for a key that has this many `parts`. Quotes around numbers are optional.
    pub fn parse(text: &str, parts: usize) -> Result<Self, String> {
        if parts == 1 {
            return Ok(Self::new(&[text]));
        }
        let texts = match Json::parse(text.as_bytes()) {
            Ok(Json::Array { items, .. }) if items.len() == parts => (items.into_iter())
                .map(|item| match item {
                    Json::String(text) => Some(text),
                    Json::Number(digits) => Some(digits.into()),
                    _ => None,
                })
                .collect::<Option<Vec<_>>>(),
            _ => None,
        };
        texts
            .map(|texts| Self::new(&texts))
            .ok_or_else(|| format!(r#"the key has {parts} parts, so write it as a JSON array: '["a", "b"]'"#))
    }

    /// The inverse of [`Key::as_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    /// The whole key. This encoding is stored, and must not change.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn parts(&self) -> Vec<String> {
        self.0.split(|&byte| byte == SEPARATOR).map(|part| String::from_utf8_lossy(part).into()).collect()
    }

    /// A short form for a message: one part in quotes, or several parts as a JSON array.
    pub fn quoted(&self) -> String {
        let text = self.to_string();
        if self.0.contains(&SEPARATOR) { clip(&text, 120) } else { quote(&text) }
    }

    /// The form of the key that a store indexes. A short key is indexed as it is, so that similar keys share
    /// index pages. A long key is indexed as its start and its SHA-256.
    pub fn indexed(&self) -> Cow<'_, [u8]> {
        if self.0.len() <= MAX_INDEXED_LEN {
            return Cow::Borrowed(&self.0);
        }
        let digest = Sha256::digest(&self.0);
        Cow::Owned([&self.0[..MAX_INDEXED_LEN - 1 - digest.len()], &[DIGEST_FOLLOWS], &digest].concat())
    }
}

/// A key of one part is shown as that part. A key of several parts is shown as a JSON array.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts().as_slice() {
            [only] => f.write_str(only),
            parts => write!(f, "{}", serde_json::Value::from(parts)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn parts_are_joined_without_ambiguity() {
        assert_ne!(Key::new(&["a:b", "c"]), Key::new(&["a", "b:c"]));
        assert_ne!(Key::new(&["Mika"]), Key::new(&["mika"]));
        assert_eq!(Key::new(&["a:b", "c"]).to_string(), r#"["a:b","c"]"#);
    }

    #[test]
    fn a_key_is_quoted_once() {
        assert_eq!(Key::new(&["a\"b"]).quoted(), r#""a\"b""#);
        assert_eq!(Key::new(&["eu", "a\"b"]).quoted(), r#"["eu","a\"b"]"#);
    }

    #[test]
    fn stored_encodings_never_change() {
        assert_eq!(Key::new(&["eu", "42"]).indexed().as_ref(), b"eu\xff42");
        assert_eq!(Key::new(&["k".repeat(128)]).indexed().as_ref(), [b'k'; 128]);
        let long = Key::new(&["k".repeat(129)]);
        assert_eq!(long.indexed()[..96], [[b'k'; 95].as_slice(), &[0xFE]].concat());
        assert_eq!(
            hex::encode(&long.indexed()[96..]),
            "9094034fb2d0ce2e407c9b260f2806ab2efb352e200722fd6296d9cf1cf7e6f5"
        );
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn any_key_round_trips(parts in prop::collection::vec(".{0,100}", 1..4)) {
            let key = Key::new(&parts);
            prop_assert_eq!(&Key::parse(&key.to_string(), parts.len()).unwrap(), &key);
            prop_assert_eq!(key.parts(), parts);
            prop_assert!(key.indexed().len() <= MAX_INDEXED_LEN);
        }
    }
}
