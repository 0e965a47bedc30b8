//! Converts librdkafka's messages into keylane's.

use std::sync::Arc;

use bytes::Bytes;
use keylane_core::{Log, Message, Offset};
use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;

use super::ffi;

/// Copies the message, because one borrowed message would keep librdkafka's whole fetch buffer alive.
pub fn copy(message: &BorrowedMessage<'_>, log: &Arc<Log>) -> Arc<Message> {
    let key = message.key();
    let value = message.payload();
    let mut both = Bytes::from([key, value].map(Option::unwrap_or_default).concat());
    Arc::new(Message {
        log: Arc::clone(log),
        offset: Offset(message.offset()),
        timestamp: message.timestamp().to_millis(),
        key: key.map(|key| both.split_to(key.len())),
        value: value.map(|_| both),
        headers: ffi::headers(message),
    })
}
