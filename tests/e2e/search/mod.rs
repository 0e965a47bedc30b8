//! The `elasticsearch` plugin, on real OpenSearch and Elasticsearch.

/// Runs each test on both servers.
macro_rules! on_search_servers {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn opensearch() {
                super::$test(keylane_harness::SearchServer::OpenSearch);
            }

            #[test]
            fn elasticsearch() {
                super::$test(keylane_harness::SearchServer::Elasticsearch);
            }
        }
    )+};
}

mod checks;
mod credentials;
mod documents;
mod example;
mod indexes;
mod merges;
mod outages;

use keylane_harness::{Call, Database, Index, Pipeline, Reply, Response, Server, request};
use serde_json::{Value, json};

use crate::BINARY;

/// A new store, and a pipeline that writes to `index`, with the key in `id` and the version in `v`.
fn indexing(index: &Index) -> (Database, Pipeline) {
    let database = Database::new(Server::usual());
    let pipeline = Pipeline::new(BINARY, &database).calling(&index.url).set("plugin/use", "elasticsearch");
    (database, pipeline.config("index", index.name.as_str()))
}

/// A line of input that deletes the key with these `fields`.
fn tombstone(fields: Value) -> Value {
    json!({ "$message": { "key": fields, "value": null } })
}

/// A Debezium event at a position of the binary log.
fn change(op: &str, position: u32, before: Value, after: Value) -> Value {
    let source = json!({ "db": "shop", "table": "t", "server_id": 1, "ts_ms": 1_000,
        "file": "bin.000001", "pos": position, "row": 0 });
    json!({ "op": op, "before": before, "after": after, "source": source, "ts_ms": 1_500 })
}

fn captured(pipeline: Pipeline) -> Pipeline {
    pipeline.set("source/format", "debezium").config("version", "source.position")
}

/// Each document as `id:v`, in the order of the ids.
fn versions(index: &Index) -> String {
    Vec::from_iter(index.documents().iter().map(|(id, document)| format!("{id}:{}", document["v"]))).join(" ")
}

/// Sends a call that an `Endpoint` has received to the real server at `url`.
fn forward(url: &str, call: &Call) -> Response {
    let headers =
        Vec::from_iter(call.headers.get("content-type").map(|value| ("Content-Type", value.as_str())));
    let body = str::from_utf8(&call.body).unwrap();
    request(url.trim_start_matches("http://"), &call.line.replacen("/hook", "", 1), &headers, body)
}

/// The real server's answer to a call.
fn passed_on(url: &str, call: &Call) -> Reply {
    let response = forward(url, call);
    Reply::with_body(response.status, response.body)
}

/// Whether the call is a bulk of records, and not the check's.
fn is_write(call: &Call) -> bool {
    str::from_utf8(&call.body).unwrap().contains("external_gte")
}

fn error(kind: &str, reason: &str) -> Value {
    json!({ "error": { "type": kind, "reason": reason } })
}
