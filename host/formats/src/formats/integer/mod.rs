//! `integer`: a signed big-endian integer, as Kafka's serializers for `Short`, `Integer` and `Long` write it.

use bytes::Bytes;

use crate::document::{Document, DocumentTypes};
use crate::reader::{Encoding, Parser};
use crate::spec::Spec;

pub(super) const SPEC: Spec = Spec {
    key_names: &["integer"],
    encoding: Encoding { parser: |_| Box::new(IntegerParser), ..Encoding::JSON },
    ..Spec::new("integer")
};

struct IntegerParser;

impl Parser for IntegerParser {
    fn parse<'a>(&self, bytes: &'a Bytes, converted: &'a mut Bytes) -> Result<Document<'a>, String> {
        let number = match bytes[..] {
            [a, b] => i16::from_be_bytes([a, b]).into(),
            [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
            _ => i64::from_be_bytes(
                bytes[..].try_into().map_err(|_| "not an integer of 2, 4 or 8 bytes".to_owned())?,
            ),
        };
        *converted = number.to_string().into();
        Document::parse(converted, DocumentTypes::default())
    }
}
