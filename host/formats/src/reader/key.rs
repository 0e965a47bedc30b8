//! A Kafka key after decoding.

use bytes::Bytes;
use keylane_core::record::context::Types;
use keylane_core::value::json::Json;
use keylane_core::value::types::Type;
use serde_json::Value;

#[derive(Default)]
pub(crate) struct DecodedKey {
    /// The key as JSON, or the reason that it can't be decoded. `None` if its bytes are used as they are.
    pub json: Option<Result<Bytes, String>>,
    pub types: Types,
}

impl DecodedKey {
    /// Makes a key that is one value into an object with the field `name`. `sent` is the key before decoding.
    pub fn into_field(self, name: &str, sent: &[u8]) -> Self {
        let Some(scalar) = self.scalar(sent) else { return self };
        let types = match self.types {
            Types::Logical(kind, _) => Types::flat([(name.to_owned(), Type { fields: None, ..kind })]),
            other => other,
        };
        Self { json: Some(Ok(format!("{{{}:{scalar}}}", Value::from(name)).into())), types }
    }

    /// The key as JSON, if it is one value. A key with a control character is binary, and is left as it is.
    fn scalar(&self, sent: &[u8]) -> Option<String> {
        let text =
            str::from_utf8(self.json.as_ref().map_or(Some(sent), |json| json.as_deref().ok())?).ok()?;
        match (Json::parse(text.as_bytes()), &self.json) {
            (Ok(Json::Object { .. } | Json::Array { .. } | Json::Null), _) => None,
            (Ok(Json::String(_)), _) | (_, Some(_)) => Some(text.to_owned()),
            _ if text.is_empty() || text.starts_with('{') || text.contains(char::is_control) => None,
            _ => Some(Value::from(text).to_string()),
        }
    }
}
