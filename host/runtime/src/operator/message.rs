//! The whole message of a held record, for an operator to read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use keylane_core::Message;
use serde_json::{Value, json};

pub fn as_json(message: &Message) -> Value {
    let headers = message.headers.iter().map(|header| {
        let mut shown = json!({});
        put_bytes(&mut shown, "name", Some(&header.name[..]));
        put_bytes(&mut shown, "value", header.value.as_deref());
        shown
    });
    let time = message.timestamp.and_then(|millis| Timestamp::from_millisecond(millis).ok());
    let mut shown =
        json!({ "timestamp": time.map(|time| time.to_string()), "headers": headers.collect::<Vec<_>>() });
    put_bytes(&mut shown, "key", message.key.as_deref());
    put_bytes(&mut shown, "value", message.value.as_deref());
    shown
}

/// `bytes` as text, unless they are binary. An Avro or Protobuf message starts with a zero, which is valid UTF-8.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

pub fn as_base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Sets the field `name` to text or null. Binary data goes in the field `name_base64` instead.
fn put_bytes(object: &mut Value, name: &str, bytes: Option<&[u8]>) {
    match bytes {
        Some(bytes) if as_text(bytes).is_none() => object[format!("{name}_base64")] = as_base64(bytes).into(),
        _ => object[name] = json!(bytes.and_then(as_text)),
    }
}
