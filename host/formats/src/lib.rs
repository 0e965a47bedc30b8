//! Formats: from a Kafka message's bytes to the records that it holds.

use std::sync::Arc;

use keylane_core::contract::Problem;
use keylane_core::json::Json;
use keylane_core::record::{Body, Decoded};
use keylane_core::selector::Selector;
use keylane_core::{Contract, Message, Record};

/// Its key, value and headers together. A message is copied several times on its way to the target.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// One JSON document, in UTF-8.
    #[default]
    Json,
    /// Any bytes. The key and version come from the rest of the message.
    Raw,
}

/// What a message with no value means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tombstones {
    #[default]
    Delete,
    Ignore,
}

#[derive(Clone, Debug)]
pub struct Decoder {
    format: Format,
    tombstones: Tombstones,
    contract: Contract,
}

impl Decoder {
    /// Refuses a contract that reads what the format can never have.
    pub fn new(format: Format, tombstones: Tombstones, contract: Contract) -> Result<Self, Problem> {
        let is_field = |selector: &&Selector| matches!(selector, Selector::Value(path) if !path.is_empty());
        if format == Format::Raw
            && let Some(field) = contract.identifying().chain(&contract.select).find(is_field)
        {
            let message = format!("`{field}` reads a field, and values in the format `raw` have none");
            return Err(Problem { setting: None, message });
        }
        Ok(Self { format, tombstones, contract })
    }

    /// A message that can't be read gives an invalid record, so that it is held and not lost.
    pub fn decode(&self, message: Message) -> Vec<Record> {
        let message = Arc::new(message);
        let identify = |decoded| Record::identify(&self.contract, &message, 0, decoded);
        let invalid = |why: String| Record::undecodable(&self.contract, &message, why);
        vec![match (&message.value, self.format) {
            _ if message.size() > MAX_MESSAGE_BYTES => invalid(format!(
                "the message has {} bytes, and the limit is {} MiB",
                message.size(),
                MAX_MESSAGE_BYTES >> 20
            )),
            (None, _) if self.tombstones == Tombstones::Ignore => {
                Record { message: Arc::clone(&message), index: 0, body: Body::Ignored }
            }
            (None, _) => identify(Decoded::Tombstone),
            (Some(bytes), Format::Raw) => identify(Decoded::Raw(bytes.clone())),
            // Some producers write this where they mean a tombstone, but a guess would delete a row.
            (Some(bytes), Format::Json) if bytes.is_empty() => {
                invalid("the value is empty, which is neither JSON nor a tombstone".into())
            }
            (Some(bytes), Format::Json) => {
                let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
                match Json::parse(text) {
                    Ok(json) => identify(Decoded::Json(json, bytes.slice_ref(text))),
                    Err(error) => invalid(format!("the value is {error}")),
                }
            }
        }]
    }
}

#[cfg(test)]
mod tests {
    use keylane_core::contract::Declaration;
    use keylane_core::{Log, Offset};

    use super::*;

    fn decoder(format: Format, tombstones: Tombstones, key: &str) -> Result<Decoder, Problem> {
        Decoder::new(format, tombstones, Contract::new(Declaration::new(&[key], &["offset"])).unwrap())
    }

    fn read(format: Format, tombstones: Tombstones, value: Option<&[u8]>) -> String {
        let (log, value) = (Log::new("t", 1, 0), value.map(bytes::Bytes::copy_from_slice));
        let message = Message {
            log,
            offset: Offset(0),
            timestamp: None,
            key: Some("k".into()),
            value,
            headers: vec![],
        };
        let record = decoder(format, tombstones, "key").unwrap().decode(message).remove(0);
        match &record.body {
            Body::Valid { .. } => format!("{:?}", record.payload()),
            Body::Invalid { key, error } => format!("{}: {error}", key.as_ref().unwrap()),
            Body::Ignored | Body::Unread { .. } => "ignored".into(),
        }
    }

    #[test]
    fn json_is_read_or_explained() {
        let json = |value: &[u8]| read(Format::Json, Tombstones::Delete, Some(value));
        assert_eq!(json(b"\xef\xbb\xbf{}"), r#"Some(Json(b"{}"))"#);
        assert_eq!(json(b""), "k: the value is empty, which is neither JSON nor a tombstone");
        assert_eq!(json(b"\"\xff\""), "k: the value is not UTF-8 at byte 1");
        assert_eq!(json("[".repeat(10_000).as_bytes()), "k: the value is JSON nested deeper than 128 levels");
    }

    #[test]
    fn a_message_may_be_as_large_as_the_limit_and_no_larger() {
        let padded = |size: usize| {
            let value = [b"{}".as_slice(), &vec![b' '; size - "k{}".len()]].concat();
            read(Format::Json, Tombstones::Delete, Some(&value))
        };
        assert!(padded(MAX_MESSAGE_BYTES).starts_with("Some(Json("));
        assert_eq!(
            padded(MAX_MESSAGE_BYTES + 1),
            "k: the message has 33554433 bytes, and the limit is 32 MiB"
        );
    }

    #[test]
    fn raw_takes_any_bytes_and_has_no_fields() {
        assert_eq!(read(Format::Raw, Tombstones::Delete, Some(b"\xff")), r#"Some(Raw(b"\xff"))"#);
        assert!(
            decoder(Format::Raw, Tombstones::Delete, "value.id").unwrap_err().message.contains("have none")
        );
    }

    #[test]
    fn a_tombstone_is_a_delete_unless_it_is_ignored() {
        assert_eq!(read(Format::Json, Tombstones::Delete, None), "None");
        assert_eq!(read(Format::Json, Tombstones::Ignore, None), "ignored");
    }
}
