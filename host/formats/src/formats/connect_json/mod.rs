//! `connect-json`: what Kafka Connect's `JsonConverter` writes.

mod parser;
mod shape;

use self::parser::ConnectParser;
use super::json;
use crate::document::connect;
use crate::reader::{Encoding, Framing};
use crate::spec::{Signature, Spec};

pub(super) const ENCODING: Encoding = Encoding {
    framing: Framing::WithRegistry,
    schema_types: &[json::SCHEMA_TYPE],
    parser: |format| Box::new(ConnectParser::new(format)),
    has_connect_envelope: true,
    ..Encoding::JSON
};

pub(super) const SPEC: Spec = Spec {
    key_names: &["connect-json"],
    encoding: ENCODING,
    signature: Some(Signature {
        description: "Kafka Connect's JSON with a schema",
        matches: connect::is_envelope,
    }),
    ..Spec::new("connect-json")
};
