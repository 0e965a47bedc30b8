//! Tells which format a message appears to have. A pipeline never reads a message by its appearance.

use keylane_core::Message;
use keylane_core::value::json::Json;

use crate::document::connect;
use crate::formats::Format;
use crate::reader::{Frame, Framing, Schema, SchemaRequest, Side};

#[derive(Debug, PartialEq, Eq)]
pub enum Appearance {
    Plain(Format),
    /// The bytes are in Confluent's wire format, so their schema has the answer. See [`Format::of_schema`].
    Framed(SchemaRequest),
}

impl Appearance {
    /// `None` for a tombstone.
    pub fn of_value(message: &Message) -> Option<Self> {
        let bytes = message.value.as_deref()?;
        if let Some(frame) = Frame::of(message, Side::Value, bytes) {
            return Some(Self::Framed(frame.request));
        }
        Some(Self::Plain(match Json::parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)) {
            Ok(json) => Format::of_document(&json).unwrap_or(Format::Json),
            Err(_) => Format::Raw,
        }))
    }

    /// A key that needs no decoding, such as text or plain JSON, counts as `raw`.
    pub fn of_key(message: &Message) -> Option<Self> {
        let bytes = message.key.as_deref()?;
        Some(match Frame::of(message, Side::Key, bytes) {
            Some(frame) => Self::Framed(frame.request),
            None if Json::parse(bytes).is_ok_and(|json| connect::is_envelope(&json)) => {
                Self::Plain(Format::ConnectJson)
            }
            None => Self::Plain(Format::Raw),
        })
    }
}

impl Format {
    /// The format whose signature `json` has. A change event can be inside another format's envelope, and is then the
    /// more specific match.
    pub fn of_document(json: &Json<'_>) -> Option<Self> {
        let has_signature = |format: &Self| {
            format.spec().signature.as_ref().is_some_and(|signature| (signature.matches)(json))
        };
        Self::all().filter(has_signature).min_by_key(|format| !format.captures_changes())
    }

    /// The format that adds this type of schema.
    pub fn of_schema(schema: &Schema) -> Option<Self> {
        Self::all().find(|format| format.schema_type().is_some_and(|kind| kind.id == schema.kind))
    }

    /// Whether a value is decoded, so that selectors can read its fields.
    pub fn has_fields(self) -> bool {
        self.is_decoded()
    }

    /// Whether this format can read bytes that are encoded as `other`, which has a frame or an envelope.
    pub fn reads(self, other: Self) -> bool {
        let encoding = &self.spec().encoding;
        match other.schema_type() {
            Some(kind) => encoding.framing != Framing::Never && encoding.schema_types.contains(&kind.id),
            None => encoding.has_connect_envelope,
        }
    }

    /// Whether a pipeline in this format must set `source.key_format` for keys that appear to be in `key_format`.
    pub fn needs_key_format(self, key_format: Self) -> bool {
        key_format.is_decoded() && !self.reads(key_format)
    }
}

#[cfg(test)]
mod tests {
    use keylane_core::{Log, Offset};

    use super::*;

    fn message(key: &'static [u8], value: &'static [u8]) -> Message {
        let (key, value) = (Some(key.into()), Some(value.into()));
        Message {
            log: Log::new("t", 1, 0),
            offset: Offset(0),
            timestamp: None,
            key,
            value,
            headers: Vec::new(),
        }
    }

    #[test]
    fn each_format_is_recognised() {
        for (value, format) in [
            (r#"{"id": 1}"#, Format::Json),
            (r#"{"schema": null, "payload": {"id": 1}}"#, Format::ConnectJson),
            (r#"{"schema": null, "payload": {"op": "c", "source": {}, "after": {}}}"#, Format::Debezium),
            (r#"{"isDdl": false, "table": "t", "type": "INSERT"}"#, Format::Canal),
            (r#"{"database": "d", "table": "t", "type": "insert", "data": {}}"#, Format::Maxwell),
            ("a,b,c", Format::Raw),
        ] {
            assert_eq!(
                Appearance::of_value(&message(b"k", value.as_bytes())),
                Some(Appearance::Plain(format))
            );
        }
        let framed = message(br#"{"schema": null, "payload": 1}"#, b"\0\0\0\0\x07body");
        assert!(
            matches!(Appearance::of_value(&framed), Some(Appearance::Framed(request)) if request.subject == "t-value")
        );
        assert_eq!(Appearance::of_key(&framed), Some(Appearance::Plain(Format::ConnectJson)));
    }

    #[test]
    fn a_key_format_is_needed_only_if_the_values_format_does_not_read_the_key() {
        assert!(
            Format::Json.needs_key_format(Format::Avro) && Format::Avro.needs_key_format(Format::ConnectJson)
        );
        assert!(
            !Format::Debezium.needs_key_format(Format::Avro)
                && !Format::Debezium.needs_key_format(Format::ConnectJson)
        );
        assert!(!Format::Avro.needs_key_format(Format::Avro) && !Format::Avro.needs_key_format(Format::Raw));
    }
}
