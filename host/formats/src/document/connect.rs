//! Kafka Connect's JSON envelope, which has a `schema` and a `payload`. Values, keys and headers can all be in one.

use keylane_core::value::json::Json;

pub(crate) fn is_envelope(json: &Json<'_>) -> bool {
    matches!(json.fields(), [(payload, _), (name, schema)]
        if payload == "payload" && name == "schema" && (*schema == Json::Null || matches!(schema, Json::Object { .. })))
}

/// The envelope's payload, or `json` itself if it is not an envelope.
pub(crate) fn payload<'a, 'j>(json: &'a Json<'j>) -> &'a Json<'j> {
    json.field("payload").filter(|_| is_envelope(json)).unwrap_or(json)
}
