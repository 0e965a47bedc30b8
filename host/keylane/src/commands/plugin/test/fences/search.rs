//! Stands in for Elasticsearch and OpenSearch, whose answers to a bulk depend on the request. It stores nothing.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use keylane_wasm::Sent;
use serde_json::{Value, json};

pub fn is_bulk(sent: &Sent) -> bool {
    calls(sent, "/_bulk")
}

/// Whether the request only reads, though it may be a POST.
pub fn is_multi_get(sent: &Sent) -> bool {
    calls(sent, "/_mget")
}

fn calls(sent: &Sent, api: &str) -> bool {
    sent.url.split('?').next().is_some_and(|path| path.ends_with(api))
}

/// The answer of a server on which every document has the version `current`, or none exists if that is 0. `None` if
/// the request is not one that only such a server gets.
pub fn respond(request: &Request<Bytes>, current: u64) -> Option<Response<Bytes>> {
    let segments: Vec<&str> = request.uri().path().split('/').collect();
    let body = match segments[..] {
        [.., index, "_bulk"] => bulk(request.body(), index, current)?,
        [.., index, "_mget"] => documents(request.body(), index, current)?,
        _ => return None,
    };
    Response::builder().header(CONTENT_TYPE, "application/json").body(body.to_string().into()).ok()
}

fn bulk(body: &[u8], index: &str, current: u64) -> Option<Value> {
    let mut lines = body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    let mut items = Vec::new();
    let mut has_errors = false;
    while let Some(line) = lines.next() {
        let line: Value = serde_json::from_slice(line).ok()?;
        let (action, about) = line.as_object()?.iter().next()?;
        if action != "delete" {
            lines.next()?;
        }
        let version = about["version"].as_u64().unwrap_or_default();
        let conflict = match about["version_type"].as_str() {
            Some("external_gte") if version < current => Some("is higher than"),
            Some("external" | "external_gt") if version <= current => Some("is higher or equal to"),
            _ => None,
        };
        let mut item = name_of(about, index);
        if let Some(comparison) = conflict {
            let id = about["_id"].as_str().unwrap_or_default();
            let reason = format!(
                "[{id}]: version conflict, current version [{current}] {comparison} the one provided [{version}]"
            );
            item["status"] = 409.into();
            item["error"] = json!({ "type": "version_conflict_engine_exception", "reason": reason });
            has_errors = true;
        } else {
            item["status"] = 200.into();
            item["_version"] = version.into();
            item["result"] = if action == "delete" { "deleted" } else { "updated" }.into();
        }
        items.push(json!({ action: item }));
    }
    Some(json!({ "took": 0, "errors": has_errors, "items": items }))
}

fn documents(body: &[u8], index: &str, current: u64) -> Option<Value> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let by_id = body["ids"].as_array().into_iter().flatten().map(|id| json!({ "_id": id }));
    let wanted = body["docs"].as_array().into_iter().flatten().cloned().chain(by_id);
    let document = |about: Value| {
        let mut document = name_of(&about, index);
        document["found"] = (current > 0).into();
        if current > 0 {
            document["_version"] = current.into();
            document["_seq_no"] = 0.into();
            document["_primary_term"] = 1.into();
            document["_source"] = json!({});
        }
        document
    };
    Some(json!({ "docs": wanted.map(document).collect::<Value>() }))
}

/// `index` is the one in the URL.
fn name_of(about: &Value, index: &str) -> Value {
    json!({ "_index": about["_index"].as_str().unwrap_or(index), "_id": about["_id"] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bulk_compares_versions_as_their_type_says() {
        let line = |action: &str, kind: &str, version: u64| {
            let about = json!({ action: { "_id": "a", "version": version, "version_type": kind } });
            format!("{about}\n{}", if action == "delete" { "" } else { "{\"delete\": {}}\n" })
        };
        let body = [
            line("index", "external_gte", 4),
            line("index", "external_gte", 5),
            line("delete", "external_gte", 4),
            line("index", "external", 5),
            line("index", "internal", 4),
        ];
        let request = Request::post("http://a/users/_bulk?refresh").body(body.concat().into()).unwrap();
        let answer: Value = serde_json::from_slice(respond(&request, 5).unwrap().body()).unwrap();
        let items =
            answer["items"].as_array().unwrap().iter().flat_map(|item| item.as_object().unwrap().values());
        assert_eq!(
            items.map(|item| item["status"].clone()).collect::<Value>(),
            json!([409, 200, 409, 409, 200])
        );
    }
}
