//! Writes through the bulk API. A call has at most one record of each key, so the order of its requests doesn't matter.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use keylane_sdk::Failure;
use serde::Deserialize;

use crate::Target;
use crate::address::Address;
use crate::cluster::{MAX_RESPONSE_BYTES, Response, encoded, failure_of};
use crate::errors::{ServerError, wait};
use crate::report::Report;

/// Without a filter, each item of the response has about 200 bytes.
const FILTER: &str =
    "error,items.*.status,items.*.error.type,items.*.error.reason,items.*.error.caused_by.reason";

pub const NOT_A_SEARCH_SERVER: &str =
    "the server's answer is not that of Elasticsearch or OpenSearch; check `url`";

/// When the server may carry out an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The document's version is not above this.
    Fence(u64),
    /// The document is as it was when it was read.
    Unchanged { seq_no: u64, primary_term: u64 },
}

/// What the server says of one action.
#[derive(Debug, Deserialize)]
pub struct Answer {
    pub status: u16,
    pub error: Option<ServerError>,
}

/// Collects actions, and sends them whenever they fill a request.
pub struct Bulk<'a> {
    target: &'a Target,
    body: Vec<u8>,
    items: Vec<Item>,
}

struct Item {
    /// The record's position in the call.
    position: u32,
    condition: Condition,
    is_delete: bool,
    /// The item's lines in the body.
    bytes: Range<usize>,
}

impl<'a> Bulk<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self { target, body: Vec::new(), items: Vec::new() }
    }

    /// Without a `source`, the action is a delete. An action above the limit on bytes goes alone.
    pub fn add(
        &mut self,
        position: u32,
        address: &Address<'_>,
        condition: Condition,
        source: Option<&str>,
        report: &mut Report,
    ) {
        let mut start = self.body.len();
        write_action(address, condition, source, &mut self.body);
        if self.body.len() > self.target.max_bytes && !self.items.is_empty() {
            self.deliver(&self.items, report);
            self.items.clear();
            self.body.drain(..start);
            start = 0;
        }
        self.items.push(Item {
            position,
            condition,
            is_delete: source.is_none(),
            bytes: start..self.body.len(),
        });
    }

    pub fn finish(self, report: &mut Report) {
        self.deliver(&self.items, report);
    }

    /// A request that is rejected as a whole is halved, until each bad record is alone.
    fn deliver(&self, items: &[Item], report: &mut Report) {
        let (Some(first), Some(last)) = (items.first(), items.last()) else { return };
        let body = &self.body[first.bytes.start..last.bytes.end];
        match report.request(|| answers(&send(self.target, body)?, items.len())) {
            Ok(answers) => {
                for (item, answer) in items.iter().zip(answers) {
                    self.settle(item, answer, report);
                }
            }
            Err(Failure::Reject(_)) if items.len() > 1 => {
                items.chunks(items.len().div_ceil(2)).for_each(|half| self.deliver(half, report));
            }
            Err(failure) => items.iter().for_each(|item| report.fail(item.position, failure.clone())),
        }
    }

    fn settle(&self, item: &Item, Answer { status, error }: Answer, report: &mut Report) {
        let error = match (status, error) {
            (200..=299, None) => return,
            (404, error) if item.is_delete && error.as_ref().is_none_or(ServerError::is_missing_index) => {
                return;
            }
            (_, error) => error.unwrap_or_default(),
        };
        // A conflict doesn't show that the document has this record or a newer one. Any update raises a version.
        match (status, item.condition, error.current_version()) {
            (409, Condition::Fence(fence), Some(found)) if found > fence => {
                report.refusals.push((item.position, found))
            }
            _ => report.fail(item.position, error.of_write(status, self.target.scope())),
        }
    }
}

pub fn write_action(address: &Address<'_>, condition: Condition, source: Option<&str>, out: &mut Vec<u8>) {
    const IN_MEMORY: &str = "writing to memory can't fail";
    out.extend_from_slice(if source.is_some() { br#"{"index":"#.as_slice() } else { br#"{"delete":"# });
    serde_json::to_writer(&mut *out, address).expect(IN_MEMORY);
    // The condition goes inside the address's object.
    out.pop();
    match condition {
        Condition::Fence(fence) => writeln!(out, r#","version":{fence},"version_type":"external_gte"}}}}"#),
        Condition::Unchanged { seq_no, primary_term } => {
            writeln!(out, r#","if_seq_no":{seq_no},"if_primary_term":{primary_term}}}}}"#)
        }
    }
    .expect(IN_MEMORY);
    if let Some(source) = source {
        // In JSON, a line break can only be white space between two tokens.
        let line: Cow<'_, str> =
            if source.contains('\n') { source.replace('\n', " ").into() } else { source.into() };
        out.extend_from_slice(line.as_bytes());
        out.push(b'\n');
    }
}

pub fn send(target: &Target, body: &[u8]) -> Result<Response, Failure> {
    // The server would wait a minute for a shard. With less, its answer names the cause before the request times out.
    let wait_ms = (target.cluster.timeout.as_millis() / 2).min(5_000);
    let mut path = format!("{}?timeout={wait_ms}ms&filter_path={FILTER}", target.path("_bulk"));
    if let Some(pipeline) = &target.pipeline {
        path.extend(["&pipeline=", &encoded(pipeline)]);
    }
    target.cluster.send(&path, Some(("application/x-ndjson", body)))
}

/// The answer to each of a request's `count` actions. A rejection means that a smaller request may succeed.
pub fn answers(response: &Response, count: usize) -> Result<Vec<Answer>, Failure> {
    let body = response.body();
    match response.status().as_u16() {
        // The actions are repeated, which their conditions allow.
        200 if body.len() >= MAX_RESPONSE_BYTES => {
            Err("the server rejects the document, with a reason that is longer than 8 MiB".into())
        }
        200 => parse(body, count).ok_or_else(|| wait(NOT_A_SEARCH_SERVER.into())),
        413 => Err("the server answered 413: the document is too large for it".into()),
        400 => match ServerError::in_body(body) {
            Some(error) if error.kind == "action_request_validation_exception" => {
                Err(format!("the server rejects the document: {error}").into())
            }
            _ => Err(failure_of(response)),
        },
        _ => Err(failure_of(response)),
    }
}

fn parse(body: &[u8], count: usize) -> Option<Vec<Answer>> {
    #[derive(Deserialize)]
    struct Body {
        items: Vec<Action>,
    }
    #[derive(Deserialize)]
    struct Action {
        #[serde(alias = "delete")]
        index: Answer,
    }
    let Body { items } = serde_json::from_slice(body).ok()?;
    (items.len() == count).then(|| items.into_iter().map(|action| action.index).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_has_its_own_lines_whatever_the_record_has() {
        let address = Address { index: Some("a".into()), id: "\"}}\n".into(), routing: None };
        let mut body = Vec::new();
        write_action(&address, Condition::Fence(7), Some("{\n\"n\":1.10}"), &mut body);
        write_action(&address, Condition::Unchanged { seq_no: 1, primary_term: 2 }, None, &mut body);
        let lines = [
            r#"{"index":{"_index":"a","_id":"\"}}\n","version":7,"version_type":"external_gte"}}"#,
            r#"{ "n":1.10}"#,
            r#"{"delete":{"_index":"a","_id":"\"}}\n","if_seq_no":1,"if_primary_term":2}}"#,
        ];
        assert_eq!(String::from_utf8(body).unwrap(), lines.join("\n") + "\n");
    }

    #[test]
    fn a_response_must_answer_every_action() {
        let body = br#"{"errors":false,"items":[{"index":{"status":201}},{"delete":{"status":404}}]}"#;
        assert_eq!(Vec::from_iter(parse(body, 2).unwrap().iter().map(|answer| answer.status)), [201, 404]);
        assert!(parse(body, 3).is_none());
        for body in ["", "{}", "<html>", r#"{"items":[{"index":{}}]}"#] {
            assert!(parse(body.as_bytes(), 1).is_none(), "{body}");
        }
    }
}
