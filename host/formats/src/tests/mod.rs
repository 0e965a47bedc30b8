//! Each test decodes a message, and compares a one-line summary of its records.

mod captured;
mod connect;
mod declared;
mod operations;
mod plain;
mod typed;

use std::sync::Arc;

use keylane_core::contract::Declaration;
use keylane_core::record::{Body, Payload};
use keylane_core::{Contract, Log, Message, Offset, Record};

use crate::{Decoder, Format, Settings};

fn contract(key: &str, version: &str) -> Contract {
    Contract::new(Declaration::new(&[key], &[version])).unwrap()
}

fn decoder(format: Format, key: &str, version: &str) -> Decoder {
    Decoder::new(Settings { format, ..Settings::default() }, contract(key, version)).unwrap()
}

fn message(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Message {
    let [key, value] = [key.as_ref(), value.as_ref()].map(|bytes| Some(bytes.to_vec().into()));
    Message { log: Log::new("t", 1, 0), offset: Offset(5), timestamp: None, key, value, headers: vec![] }
}

/// Such as `k@5 {"a":1}`, `k@5 deleted`, `invalid: reason` or `ignored`.
fn show(record: &Record) -> String {
    match (&record.body, record.payload()) {
        (Body::Valid { key, change, .. }, payload) => {
            let value = payload.map_or(&b"deleted"[..], |(Payload::Json(bytes) | Payload::Raw(bytes))| bytes);
            format!(
                "{key}@{} {}",
                change.version().cloned().unwrap_or_default(),
                String::from_utf8_lossy(value)
            )
        }
        (Body::Invalid { error, .. }, _) => format!("invalid: {error}"),
        (Body::Ignored | Body::Placeholder { .. }, _) => "ignored".into(),
    }
}

fn read(decoder: &Decoder, message: Message) -> String {
    decoder.try_decode(&Arc::new(message)).unwrap().iter().map(show).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn assert_has(text: String, part: &str) {
    assert!(text.contains(part), "{text}");
}
