//! Reading records, and making values.

use serde::Deserialize;
use serde::de::{Deserializer, Error};
use serde_json::value::RawValue;

use crate::{Failure, Payload, Record, Value};

impl Record {
    /// The record's decoded value. It is empty for a tombstone.
    pub fn bytes(&self) -> &[u8] {
        match &self.value {
            Payload::Json(text) => text.as_bytes(),
            Payload::Raw(bytes) => bytes,
            Payload::Absent => &[],
        }
    }

    /// Deserializes the record's JSON value. An error rejects the record.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        match &self.value {
            Payload::Json(text) => {
                serde_json::from_str(text).map_err(|error| format!("the value doesn't fit: {error}").into())
            }
            Payload::Raw(_) | Payload::Absent => Err("the record has no JSON value".into()),
        }
    }
}

/// A field of type `Value` takes any JSON, and keeps every digit of a number.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        Ok(match text.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Boolean(text == "true"),
            Some(b'"') => Self::Text(serde_json::from_str(text).map_err(Error::custom)?),
            Some(b'{' | b'[') => Self::Json(text.to_owned()),
            _ => text.parse().map_or_else(|_| Self::Decimal(text.to_owned()), Self::Integer),
        })
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_every_digit() {
        let values: Vec<Value> =
            serde_json::from_str(r#"[9007199254740993, 0.10, "a\n", {"b": 1}, null]"#).unwrap();
        let decimal = Value::Decimal("0.10".into());
        let json = Value::Json(r#"{"b": 1}"#.into());
        assert_eq!(values, [9_007_199_254_740_993.into(), decimal, "a\n".into(), json, Value::Null]);
    }
}
