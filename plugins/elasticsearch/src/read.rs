//! Reads documents through the multi-get API.
//!
//! The read is in real time, and a write is confirmed only when every copy that can be read has it. So the read sees
//! all of the key's earlier records, with no refresh.

use keylane_sdk::Failure;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Target;
use crate::address::Address;
use crate::bulk::NOT_A_SEARCH_SERVER;
use crate::cluster::{MAX_RESPONSE_BYTES, failure_of};
use crate::errors::{Scope, ServerError, wait};

/// What the server says of one document.
#[derive(Debug, Deserialize)]
pub struct Answer {
    found: Option<bool>,
    pub error: Option<ServerError>,
    #[serde(rename = "_version")]
    version: Option<u64>,
    #[serde(rename = "_seq_no")]
    seq_no: Option<u64>,
    #[serde(rename = "_primary_term")]
    primary_term: Option<u64>,
    #[serde(rename = "_routing")]
    routing: Option<String>,
    #[serde(rename = "_source")]
    source: Option<Box<RawValue>>,
}

#[derive(Debug)]
pub struct Stored {
    pub version: u64,
    pub seq_no: u64,
    pub primary_term: u64,
    pub routing: Option<String>,
    /// `None` if the index doesn't keep it.
    pub source: Option<Box<RawValue>>,
}

impl Answer {
    /// `None` only if the server says that there is no such document. A shard that fails is not an empty one.
    pub fn stored(self, scope: Scope) -> Result<Option<Stored>, Failure> {
        let Self { found, error, version, seq_no, primary_term, routing, source } = self;
        match (error, found, version, seq_no.zip(primary_term)) {
            (Some(error), ..) if error.is_missing_index() => Ok(None),
            (Some(error), ..) => Err(error.of_read(scope)),
            (None, Some(false), ..) => Ok(None),
            (None, Some(true), Some(version), Some((seq_no, primary_term))) => {
                Ok(Some(Stored { version, seq_no, primary_term, routing, source }))
            }
            _ => Err(wait(NOT_A_SEARCH_SERVER.into())),
        }
    }
}

/// An answer for each address. A rejection means that a smaller request may succeed.
pub fn documents(target: &Target, addresses: &[&Address<'_>]) -> Result<Vec<Answer>, Failure> {
    #[derive(Serialize, Deserialize)]
    struct Body<T> {
        docs: T,
    }
    let request = serde_json::to_vec(&Body { docs: addresses }).map_err(|error| error.to_string())?;
    // With a `filter_path`, the server would parse each document and round its numbers.
    let response =
        target.cluster.send(&target.path("_mget"), Some(("application/json", request.as_slice())))?;
    match response.status().as_u16() {
        200 => {}
        413 => return Err("the server answered 413 to the read of the document".into()),
        _ => return Err(failure_of(&response)),
    }
    match serde_json::from_slice::<Body<Vec<Answer>>>(response.body()) {
        Ok(Body { docs }) if docs.len() == addresses.len() => Ok(docs),
        // Something other than the host has cut the response.
        Err(error) if error.is_eof() && response.body().len() < MAX_RESPONSE_BYTES => {
            Err(wait("the server's answer to a read is incomplete".into()))
        }
        Err(_) if response.body().starts_with(br#"{"docs":"#) => {
            Err("the stored document can't be read: it is larger than 8 MiB, or is not standard JSON".into())
        }
        _ => Err(wait(NOT_A_SEARCH_SERVER.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_absent_only_if_the_server_says_so() {
        let stored = |text: &str| serde_json::from_str::<Answer>(text).unwrap().stored(Scope::Pipeline);
        for text in [r#"{"found":false}"#, r#"{"error":{"type":"index_not_found_exception"}}"#] {
            assert!(matches!(stored(text), Ok(None)), "{text}");
        }
        for text in ["{}", r#"{"found":true}"#, r#"{"found":false,"error":{"type":"no_shard_available"}}"#] {
            assert!(matches!(stored(text), Err(Failure::Retry(_))), "{text}");
        }
    }
}
