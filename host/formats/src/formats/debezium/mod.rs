//! `debezium`: Debezium's change events, in Kafka Connect's JSON or in Avro.

mod envelope;
mod position;

use keylane_core::value::json::Json;

pub(super) use self::envelope::{is_key_column, read_from};
use super::{avro, connect_json, json};
use crate::document::connect;
use crate::reader::{Encoding, Framing};
use crate::spec::{Records, Signature, Spec, has_fields};

pub(super) const SPEC: Spec = Spec {
    key_names: &["debezium"],
    encoding: Encoding {
        framing: Framing::Optional,
        schema_types: &[avro::SCHEMA_TYPE, json::SCHEMA_TYPE],
        ..connect_json::ENCODING
    },
    records: Records::Changes(envelope::read),
    signature: Some(Signature { description: "a Debezium envelope", matches: is_change_event }),
    ..Spec::new("debezium")
};

pub(super) fn is_change_event(json: &Json<'_>) -> bool {
    let event = connect::payload(json);
    has_fields(event, &["op", "source", "after"]) || has_fields(event, &["op", "source", "before"])
}
