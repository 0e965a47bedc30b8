//! Says which format a message plainly has. It gives the reason to hold a record, and never reads one.

use keylane_core::value::json::Json;

use crate::frame::has_prefix;
use crate::{Format, connect};

/// A sentence for a value that `format` could make nothing of.
pub(crate) fn advice(format: Format, reads_frames: bool, bytes: &[u8]) -> Option<String> {
    if has_prefix(bytes) {
        let advice = "It looks like Avro or Protobuf in Confluent's wire format: set `source.format` to `avro`, \
                      `protobuf` or `debezium`, and `source.schema_registry`. JSON in that format needs only the registry";
        return (!reads_frames && format != Format::Raw).then(|| advice.to_owned());
    }
    advice_on(format, &Json::parse(bytes).ok()?)
}

/// The same for a document.
pub(crate) fn advice_on(format: Format, json: &Json<'_>) -> Option<String> {
    let has = |json: &Json<'_>, names: &[&str]| names.iter().all(|name| json.field(name).is_some());
    let payload = json.field("payload").filter(|_| connect::is_envelope(json));
    let event = payload.unwrap_or(json);
    let (seen, what) = match payload {
        _ if has(event, &["op", "source", "after"]) || has(event, &["op", "source", "before"]) => {
            (Format::Debezium, "a Debezium envelope")
        }
        Some(_) => (Format::ConnectJson, "Kafka Connect's JSON with a schema"),
        None if has(json, &["isDdl", "table", "type"]) => (Format::Canal, "a Canal message"),
        None if has(json, &["database", "table", "type", "data"]) => (Format::Maxwell, "a Maxwell message"),
        None => return None,
    };
    (seen != format).then(|| format!("It looks like {what}: set `source.format: {}`", seen.name()))
}

/// Why bytes have no frame.
pub(crate) fn unframed(bytes: &[u8]) -> &'static str {
    match bytes {
        [b'O', b'b', b'j', 1, ..] => "it is an Avro container file, which carries its own schema",
        _ if Json::parse(bytes).is_ok() => "it is JSON",
        _ => "it doesn't start with a zero byte and a schema id",
    }
}
