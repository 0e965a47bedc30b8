//! What an error of the server means for a record.

use std::fmt;

use keylane_sdk::{Failure, Retry};
use serde::Deserialize;

/// A reason may quote a whole value.
const MAX_REASON_CHARS: usize = 400;

/// An error of a request, of an item of a bulk, or of a document that is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServerError {
    #[serde(rename = "type")]
    pub kind: String,
    reason: Option<String>,
    caused_by: Option<Cause>,
}

#[derive(Debug, Deserialize)]
struct Cause {
    reason: Option<String>,
}

/// What a wrongly set up index affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every record goes to that index.
    Pipeline,
    /// Records choose their indexes, and one record's choice must not stop the others.
    Record,
}

impl Scope {
    pub fn wrong_setup(self, message: String) -> Failure {
        match self {
            Self::Pipeline => Failure::Fatal(message),
            Self::Record => Failure::Reject(message),
        }
    }

    /// A fixed index was there at the start, so an operator is probably creating it again.
    pub fn missing_index(self, message: String) -> Failure {
        match self {
            Self::Pipeline => wait(message),
            Self::Record => Failure::Reject(message),
        }
    }
}

/// The whole pipeline waits, and nothing is held.
pub fn wait(message: String) -> Failure {
    Failure::Retry(Retry { message, after_ms: None, all: true })
}

/// Makes a `retry` the whole pipeline's.
pub fn for_all(failure: Failure) -> Failure {
    match failure {
        Failure::Retry(retry) => Failure::Retry(Retry { all: true, ..retry }),
        other => other,
    }
}

impl ServerError {
    /// The error in the body of a response that is no success.
    pub fn in_body(body: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Body {
            error: ServerError,
        }
        serde_json::from_slice(body).ok().map(|body: Body| body.error)
    }

    pub fn is_missing_index(&self) -> bool {
        self.kind == "index_not_found_exception"
    }

    pub fn is_denial(&self) -> bool {
        self.kind == "security_exception"
    }

    /// Whether the server is read-only, full or closed, or has lost a node. It says so with 400, 403 and 500 too.
    pub fn is_outage(&self) -> bool {
        match self.kind.as_str() {
            "cluster_block_exception" | "index_closed_exception" | "index_create_block_exception" => true,
            "node_closed_exception" | "node_disconnected_exception" | "node_not_connected_exception" => true,
            "i_o_exception" => self.has_reason("No space left on device", ""),
            "validation_exception" | "illegal_argument_exception" => {
                self.has_reason("Validation Failed", "shards")
            }
            _ => false,
        }
    }

    /// The version that the document has, if this is a conflict with an external version.
    pub fn current_version(&self) -> Option<u64> {
        // The reason starts with the document's id, which may have the same words.
        let (_, rest) = self.reason.as_deref()?.rsplit_once("current version [")?;
        rest.split_once(']')?.0.parse().ok()
    }

    /// The failure of a record whose item has this error and `status`.
    pub fn of_write(&self, status: u16, scope: Scope) -> Failure {
        self.of_index(scope).unwrap_or_else(|| match status {
            429 | 502.. => wait(format!("the server can't write now: {self}")),
            401 | 403 => scope.wrong_setup(format!("the server denies the write: {self}")),
            400 | 413 => Failure::Reject(format!("the server rejects the document: {self}")),
            // An ingest pipeline's `fail` has the status 500.
            _ if self.kind == "fail_processor_exception" => {
                Failure::Reject(format!("the ingest pipeline rejects the document: {self}"))
            }
            _ => Failure::retry(format!("the server failed to write the document: {self}")),
        })
    }

    /// The failure of a record whose document can't be read. Such an error has no status, and is never the record's fault.
    pub fn of_read(&self, scope: Scope) -> Failure {
        self.of_index(scope)
            .unwrap_or_else(|| wait(format!("the server can't read the document now: {self}")))
    }

    /// The failure, if the error is about the whole index.
    fn of_index(&self, scope: Scope) -> Option<Failure> {
        let advice = match self.kind.as_str() {
            _ if self.is_outage() => return Some(wait(format!("the index is unavailable: {self}"))),
            _ if self.is_missing_index() => return Some(scope.missing_index(format!("{self}; create it"))),
            _ if self.is_denial() => "give the user this privilege",
            "routing_missing_exception" => "set `routing`",
            "illegal_argument_exception" if self.has_reason("only write ops", "data stream") => {
                "a data stream can't replace or delete a document, so name an index"
            }
            "illegal_argument_exception" if self.has_reason("no write index", "alias") => "name one index",
            "illegal_argument_exception" if self.has_reason("alias [", "more than one index") => {
                "name one index"
            }
            "illegal_argument_exception" if self.has_reason("pipeline with id", "does not exist") => {
                return Some(Failure::Fatal(format!("{self}; create that ingest pipeline")));
            }
            _ => return None,
        };
        Some(scope.wrong_setup(format!("{self}; {advice}")))
    }

    /// Matching the start keeps a quoted value from passing for the server's own words.
    fn has_reason(&self, start: &str, part: &str) -> bool {
        self.reason.as_deref().is_some_and(|reason| reason.starts_with(start) && reason.contains(part))
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        let cause = self.caused_by.as_ref().and_then(|cause| cause.reason.as_ref());
        self.reason.iter().chain(cause).try_for_each(|reason| write!(f, ": {reason:.MAX_REASON_CHARS$}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error(kind: &str, reason: &str) -> ServerError {
        serde_json::from_value(json!({ "type": kind, "reason": reason })).unwrap()
    }

    fn action(failure: Failure) -> &'static str {
        match failure {
            Failure::Retry(Retry { all: true, .. }) => "wait",
            Failure::Retry(_) => "retry",
            Failure::Reject(_) => "hold",
            Failure::Fatal(_) => "stop",
        }
    }

    #[test]
    fn only_a_fault_of_the_record_or_of_the_index_that_it_chose_holds_it() {
        let shards = "Validation Failed: 1: this action would add [2] shards, but this cluster currently has";
        let stream = "only write ops with an op_type of create are allowed in data streams";
        for (status, kind, reason, actions) in [
            (429, "es_rejected_execution_exception", "", ["wait", "wait"]),
            (429, "cluster_block_exception", "", ["wait", "wait"]),
            (403, "cluster_block_exception", "", ["wait", "wait"]),
            (400, "index_closed_exception", "closed", ["wait", "wait"]),
            (400, "validation_exception", shards, ["wait", "wait"]),
            (503, "unavailable_shards_exception", "", ["wait", "wait"]),
            (507, "", "", ["wait", "wait"]),
            (500, "node_closed_exception", "", ["wait", "wait"]),
            (500, "i_o_exception", "No space left on device", ["wait", "wait"]),
            (500, "i_o_exception", "", ["retry", "retry"]),
            (500, "fail_processor_exception", "no price", ["hold", "hold"]),
            (404, "shard_not_found_exception", "", ["retry", "retry"]),
            (404, "index_not_found_exception", "", ["wait", "hold"]),
            (403, "security_exception", "", ["stop", "hold"]),
            (400, "routing_missing_exception", "", ["stop", "hold"]),
            (400, "illegal_argument_exception", stream, ["stop", "hold"]),
            (400, "illegal_argument_exception", "pipeline with id [a] does not exist", ["stop", "stop"]),
            (400, "illegal_argument_exception", &format!("bad value '{stream}'"), ["hold", "hold"]),
            (400, "mapper_parsing_exception", "", ["hold", "hold"]),
        ] {
            let of = |scope| action(error(kind, reason).of_write(status, scope));
            assert_eq!([Scope::Pipeline, Scope::Record].map(of), actions, "{kind}: {reason}");
        }
        assert_eq!(action(error("no_shard_available_action_exception", "").of_read(Scope::Record)), "wait");
    }

    #[test]
    fn an_id_cannot_forge_the_current_version() {
        let reason = "[current version [9]]: version conflict, current version [7] is higher than the one provided [5]";
        assert_eq!(error("", reason).current_version(), Some(7));
        assert_eq!(error("", "version conflict").current_version(), None);
    }

    #[test]
    fn a_long_reason_is_cut_and_keeps_its_cause() {
        let error =
            json!({ "error": { "type": "t", "reason": "é".repeat(999), "caused_by": { "reason": "why" } } });
        let error = ServerError::in_body(error.to_string().as_bytes()).unwrap();
        assert_eq!(error.to_string(), format!("t: {}: why", "é".repeat(MAX_REASON_CHARS)));
    }
}
