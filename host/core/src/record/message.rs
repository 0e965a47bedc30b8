//! Messages as Kafka delivers them, and the logs that they come from.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};

/// A message's offset in its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset(pub i64);

impl Offset {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// Identifies a log: a Kafka partition, or a source database's log. Positions compare only within one log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LogId(pub i64);

impl LogId {
    /// The ID of the log that these names identify. Their order matters.
    pub fn of<const N: usize>(names: [&[u8]; N]) -> Self {
        Self(i64::from_be_bytes(digest(names.map(Some))))
    }
}

/// One partition of a topic. A topic that is deleted and created again has new logs.
#[derive(Debug, PartialEq, Eq)]
pub struct Log {
    pub topic: String,
    pub partition: i32,
    pub id: LogId,
}

impl Log {
    /// `topic_id` distinguishes the topic from an earlier topic with the same name.
    pub fn new(topic: &str, topic_id: u128, partition: i32) -> Arc<Self> {
        let id = LogId::of([topic.as_bytes(), &topic_id.to_be_bytes(), &partition.to_be_bytes()]);
        Arc::new(Self { topic: topic.to_owned(), partition, id })
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.partition)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Kafka doesn't check that the name is UTF-8.
    pub name: Bytes,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub log: Arc<Log>,
    pub offset: Offset,
    /// Milliseconds since 1970.
    pub timestamp: Option<i64>,
    pub key: Option<Bytes>,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

impl Message {
    /// The total size of the key, value and headers, in bytes.
    pub fn size(&self) -> usize {
        self.pieces().map(|piece| piece.map_or(0, <[u8]>::len)).sum()
    }

    /// The last header that has this name.
    pub fn header(&self, name: &str) -> Option<&Header> {
        self.headers.iter().rfind(|header| header.name == name.as_bytes())
    }

    /// Distinguishes this message from one at the same offset in a re-created topic.
    pub(crate) fn fingerprint(&self) -> [u8; 16] {
        digest(self.pieces())
    }

    fn pieces(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let headers = self.headers.iter().flat_map(|header| [Some(&*header.name), header.value.as_deref()]);
        [self.key.as_deref(), self.value.as_deref()].into_iter().chain(headers)
    }
}

/// The first `N` bytes of a SHA-256 of the pieces. Each piece is prefixed with its length, and `None` has length -1.
pub(crate) fn digest<'a, const N: usize>(pieces: impl IntoIterator<Item = Option<&'a [u8]>>) -> [u8; N] {
    let mut hasher = Sha256::new();
    for piece in pieces {
        hasher.update(piece.map_or(-1, |bytes| bytes.len() as i64).to_be_bytes());
        hasher.update(piece.unwrap_or_default());
    }
    let hash = hasher.finalize();
    std::array::from_fn(|index| hash[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_hashes_never_change() {
        let message = Message {
            log: Log::new("orders", 7, 3),
            offset: Offset(0),
            timestamp: None,
            key: None,
            value: Some("{}".into()),
            headers: vec![Header { name: "a".into(), value: Some("b".into()) }],
        };
        assert_eq!(hex::encode(message.log.id.0.to_be_bytes()), "689832a1c4617e6d");
        assert_eq!(hex::encode(message.fingerprint()), "5171da654c83486b669497845a0c8996");
    }
}
