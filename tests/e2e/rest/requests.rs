//! Selectors in the URL and the headers, deletes, and the meaning of statuses.

use keylane_harness::{Endpoint, Event, Reply, Server, Topic};
use serde_json::json;

use super::lines;
use crate::{calling, record, records};

#[test]
fn a_record_fills_the_url_and_the_headers_and_cannot_change_their_shape() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = pipeline
        .config("url", format!("{}/{{value.id}}/x?t={{value.t}}&{{id}}", endpoint.url))
        .config("headers", json!({ "X-T": "<{value.t}>", "X-Json": r#"{"key": 1}"# }))
        .config("basic_auth", json!({ "username": "user", "password": "p:w" }));
    let events = [
        json!({ "id": "../a?b#c@d", "v": 1, "t": "é\r\nX-Forged: 1" }),
        json!({ "id": 7.0, "v": 1, "t": "" }),
        json!({ "id": "..", "v": 1, "t": 1 }),
        json!({ "id": "lacking", "v": 1 }),
        json!({ "id": "null", "v": 1, "t": null }),
    ];
    assert_eq!(pipeline.feed(&events), "2 applied, 3 held");
    assert_eq!(
        lines(&endpoint),
        ["POST /hook/..%2Fa%3Fb%23c%40d/x?t=%C3%A9%0D%0AX-Forged%3A%201&{id}", "POST /hook/7/x?t=&{id}"]
    );
    let call = endpoint.calls().into_iter().find(|call| call.key != "7").unwrap();
    assert_eq!(
        ["x-t", "x-json", "authorization"].map(|name| call.headers[name].as_str()),
        ["<%C3%A9%0D%0AX-Forged: 1>", r#"{"key": 1}"#, "Basic dXNlcjpwOnc="]
    );
    pipeline.expect_held(&[
        ("failed ..", "the URL needs `value.id`, but it is `.` or `..`"),
        ("failed lacking", "the URL needs `value.t`, but the record doesn't have it"),
        ("failed null", "the URL needs `value.t`, but it is null"),
    ]);
}

#[test]
fn a_delete_has_its_own_request_and_is_done_if_the_resource_is_gone() {
    let endpoint =
        Endpoint::new(|call| Reply::status(if call.line.starts_with("DELETE") { 404 } else { 200 }));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).config("version", ["offset"]).config("method", "PUT"))
        .config("url", format!("{}/{{value.id}}?x={{value.x}}", endpoint.url))
        .config("statuses", json!({ "404": "hold" }))
        .config("delete", json!({}));
    topic.send([Event::new(json!({ "id": 1, "x": 2 })), Event::tombstone(json!({ "id": 1 }))]);
    assert_eq!(pipeline.catch_up(), "1 applied, 1 held");
    pipeline.expect_held(&[("failed 1", "Give deletes a `url` or `headers` of their own, under `delete`")]);

    let pipeline = pipeline.config("delete", json!({ "url": format!("{}/{{value.id}}", endpoint.url) }));
    pipeline.command("held retry {} --key 1").expect(0, "");
    assert_eq!(pipeline.catch_up(), "1 applied");
    assert_eq!(lines(&endpoint), ["DELETE /hook/1", "PUT /hook/1?x=2"]);
}

#[test]
fn a_delete_is_not_sent_to_a_url_that_has_a_made_up_value() {
    let endpoint = Endpoint::new(|_| Reply::status(404));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).set("source/format", "debezium").config("version", ["offset"]))
        .config("delete", json!({ "url": format!("{}/{{value.shop}}/{{value.id}}", endpoint.url) }));
    let source = json!({ "connector": "postgresql", "db": "d", "schema": "s", "table": "t", "lsn": 1 });
    let change = json!({ "op": "d", "before": { "id": 1, "shop": 0 }, "after": null, "source": source });
    topic.send([Event::new(change).key(json!({ "id": 1 }))]);
    assert_eq!(pipeline.catch_up(), "1 held");
    pipeline.expect_held(&[("failed 1", "needs `value.shop`, but the deleted row has only a placeholder")]);
    assert_eq!(endpoint.arrivals(), 0);
}

#[test]
fn each_status_means_what_the_pipeline_says() {
    let endpoint = Endpoint::new(|call| match (call.key.as_str(), call.repeats) {
        ("400", 2..) => Reply::status(200),
        (key, _) => Reply::with_body(key.parse().unwrap(), "why"),
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let statuses = json!({ "4XX": "hold", "400": "retry", "412": "done", "5xx": "stop", "202": "hold" });
    let pipeline = pipeline.config("statuses", statuses).set("errors/attempts", 2);
    assert_eq!(pipeline.feed(&[200, 202, 400, 403, 409, 412].map(|id| record(id, 1))), "3 applied, 3 held");
    pipeline.expect_held(&[
        ("failed 202", "202 Accepted: why"),
        ("failed 403", "why"),
        ("failed 409", "why"),
    ]);
    let calls = ["403", "409", "400"].map(|key| endpoint.count(|call| call.key == key));
    assert_eq!(calls, [1, 2, 3], "a 409 is tried `errors.attempts` times");

    pipeline.start_on(&[record(503, 1)]).wait().expect(1, "503 Service Unavailable, which is set to stop");
}

#[test]
fn wrong_settings_are_refused_together_and_no_secret_is_shown() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = pipeline
        .config("url", "http://{value.host}/hunter2")
        .config("delete", json!({ "metod": "PUT" }))
        .config("statuses", json!({ "404": "skip" }))
        .config("batch", json!({ "linger": "1h" }))
        .config("oauth", json!({ "client_secret": "hunter2" }))
        .config("basic_auth", json!({ "username": "u", "hunter2": null }))
        .set("http/proxy", "http://user:1/hunter2@127.0.0.1:1")
        .set("http/oauth", json!({ "token_url": "http://id:hunter2@127.0.0.1/", "client_id": "id" }));
    let run = pipeline.start_on(&records("a1")).wait().expect(2, "so that no record chooses the server");
    for words in [
        "in `delete`, unknown key `metod`; did you mean `method`?",
        "must be done, retry, hold or stop",
        "in `batch`, `linger` must be a time up to 60s",
        "move `oauth` to the pipeline's own section `http`",
        "expected http://host:port",
        "`http.oauth.token_url`",
        "`http.oauth.client_secret`",
    ] {
        assert!(run.stderr.contains(words), "{words} in {}", run.stderr);
    }
    assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
}
