//! Turns a row into JSON text for the plugin, and into a document for the selectors.

use std::borrow::Cow;

use super::row::{Field, Value};
use crate::value::json::Json;

impl Value<'_> {
    /// `capacity` is the expected length.
    pub fn to_text(&self, capacity: usize) -> String {
        let mut text = String::with_capacity(capacity);
        self.write(&mut text);
        text
    }

    /// The result is only for looking up fields: a list or an object that a step has opened has no `text`.
    pub fn to_json(&self) -> Json<'_> {
        match self {
            Self::Absent | Self::Failed(_) | Self::Null | Self::NullRecord(_) | Self::Bytes(_) => Json::Null,
            Self::Bool(value) => Json::Bool(*value),
            Self::Number(text) => Json::Number(text),
            Self::Text(text) => Json::String(Cow::Borrowed(text)),
            Self::Closed(json) => (*json).clone(),
            Self::List(items) => {
                Json::Array { text: "", items: items.iter().map(|item| item.value.to_json()).collect() }
            }
            Self::Object(all) => {
                let mut fields = Vec::with_capacity(all.len());
                fields.extend(present(all).map(|(name, value)| (Cow::Borrowed(name), value.to_json())));
                fields.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                Json::Object { text: "", fields }
            }
        }
    }

    /// See [`Json::canonical_text`].
    pub fn canonical_text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Bool(_) | Self::Number(_) => {
                Some(self.to_json().canonical_text().ok()?.into_owned().into())
            }
            Self::Bytes(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            _ => None,
        }
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(text) => out.push_str(text),
            Self::Text(text) => write_string(text, out),
            Self::Closed(Json::Array { text, .. } | Json::Object { text, .. }) => out.push_str(text),
            Self::List(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    item.value.write(out);
                }
                out.push(']');
            }
            Self::Object(fields) => {
                out.push('{');
                for (index, (name, value)) in present(fields).enumerate() {
                    out.extend((index > 0).then_some(','));
                    write_string(name, out);
                    out.push(':');
                    value.write(out);
                }
                out.push('}');
            }
            _ => out.push_str("null"),
        }
    }
}

fn present<'f, 'a>(fields: &'f [Field<'a>]) -> impl Iterator<Item = (&'f str, &'f Value<'a>)> {
    let values = fields.iter().map(|(name, node)| (name.as_ref(), &node.value));
    values.filter(|(_, value)| !matches!(value, Value::Absent | Value::Failed(_)))
}

fn write_string(text: &str, out: &mut String) {
    // Without an early exit, the compiler checks many bytes at once.
    let has_escapes =
        text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
    if has_escapes {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.push('"');
        out.push_str(text);
        out.push('"');
    }
}
