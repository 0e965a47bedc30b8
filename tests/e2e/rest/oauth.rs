//! `http.oauth`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use keylane_harness::{AdminInstance, Call, Endpoint, Event, Reply, Server, Topic, until};
use serde_json::{Value, json};

use super::server;
use crate::{calling, probe, record};

/// Issues `token-number-1`, `token-number-2` and so on, unless `refuse` gives another reply.
fn issuer(expires_in: Value, refuse: impl Fn(&Call) -> Option<Reply> + Send + Sync + 'static) -> Endpoint {
    let issued = AtomicUsize::new(0);
    Endpoint::new(move |call| {
        refuse(call).unwrap_or_else(|| {
            let token = format!("token-number-{}", issued.fetch_add(1, Ordering::Relaxed) + 1);
            Reply::with_body(200, json!({ "access_token": token, "expires_in": expires_in }))
        })
    })
}

fn oauth(issuer: &Endpoint) -> Value {
    json!({ "token_url": issuer.url, "client_id": "my id", "client_secret": "hunter2&" })
}

fn token_of(call: &Call) -> &str {
    call.headers.get("authorization").map_or("", String::as_str)
}

#[test]
fn all_calls_share_one_token_and_one_refresh_after_a_401() {
    let issuer = issuer(Value::Null, |_| None);
    let endpoint = Endpoint::new(|call| match (token_of(call), call.key.as_str()) {
        ("Bearer token-number-2", "0") => Reply::with_body(422, format!("you sent {}", token_of(call))),
        ("Bearer token-number-2", _) => Reply::status(200),
        _ => Reply::status(401),
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = (pipeline.set("http/oauth", oauth(&issuer)).set("limits/concurrency", 8))
        .set("http/oauth/scope", ["read", "write"])
        .set("http/oauth/audience", "https://api")
        .set("http/oauth/parameters", json!({ "resource": "a&b" }));
    let run = pipeline.start_on(&Vec::from_iter((0..40).map(|id| record(id, 1)))).wait();
    assert!(!run.stderr.contains("token-number") && !run.stderr.contains("hunter2"), "{}", run.stderr);
    assert_eq!(run.outcomes(), "39 applied, 1 held");
    pipeline.expect_held(&[("failed 0", "you sent Bearer **************")]);
    assert!(endpoint.calls().iter().all(|call| !call.body.is_empty()));

    let [first, _] = &issuer.calls()[..] else { panic!("{} tokens", issuer.arrivals()) };
    assert_eq!(token_of(first), "Basic bXklMjBpZDpodW50ZXIyJTI2");
    assert_eq!(
        String::from_utf8_lossy(&first.body),
        "grant_type=client_credentials&resource=a%26b&scope=read%20write&audience=https%3A%2F%2Fapi"
    );
}

#[test]
fn a_second_401_does_not_stop_the_pipeline_while_the_token_is_working_for_another_call() {
    let issuer = issuer(Value::Null, |_| None);
    let [slow_has_started, has_refused, fast_is_done] = [(); 3].map(|()| AtomicBool::new(false));
    let endpoint = Endpoint::new(move |call| {
        if token_of(call) == "Bearer token-number-1" {
            return Reply::status(401);
        }
        if call.key == "slow" {
            slow_has_started.store(true, Ordering::Relaxed);
            until("the other key is done", || fast_is_done.load(Ordering::Relaxed));
        } else if has_refused.swap(true, Ordering::Relaxed) {
            fast_is_done.store(true, Ordering::Relaxed);
        } else {
            until("the slow call has the new token", || slow_has_started.load(Ordering::Relaxed));
            return Reply::status(401);
        }
        Reply::status(200)
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = pipeline.set("http/oauth", oauth(&issuer)).set("limits/concurrency", 2);
    assert_eq!(pipeline.feed(&["slow", "fast"].map(|id| record(id, 1))), "2 applied");
}

#[test]
fn a_token_is_replaced_when_its_time_is_up_with_no_401() {
    let issuer = issuer(json!(1), |_| None);
    let endpoint =
        Endpoint::new(|call| Reply::status(if token_of(call).ends_with("-1") { 503 } else { 200 }));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    assert_eq!(pipeline.set("http/oauth", oauth(&issuer)).feed(&[record(1, 1)]), "1 applied");
}

#[test]
fn a_wrong_secret_stops_the_pipeline_and_so_does_a_token_that_never_works() {
    let issuer = issuer(json!(3_600), |call| {
        let is_right =
            call.body.ends_with(b"&client_id=my%20id&client_secret=hunter2%26") && token_of(call).is_empty();
        let error = json!({ "error": "invalid_client", "error_description": "hunter2 is wrong" });
        (!is_right).then(|| Reply::with_body(401, error))
    });
    let endpoint = Endpoint::new(|_| Reply::status(401));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("http/oauth", oauth(&issuer));
    for command in ["validate {}", "run {} --verbose"] {
        let run =
            pipeline.command(command).expect(2, "answered 401 Unauthorized: invalid_client; check the URL");
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
    let pipeline = pipeline.set("http/oauth/credentials", "body");
    pipeline.start_on(&[record(1, 1)]).wait().expect(1, "401 Unauthorized; check the credentials");
    assert_eq!(endpoint.arrivals(), 2);
}

#[test]
fn a_token_endpoint_that_is_down_is_waited_for_and_only_the_named_server_gets_the_token() {
    let is_down = Arc::new(AtomicBool::new(true));
    let state = Arc::clone(&is_down);
    let issuer = issuer(Value::Null, move |_| state.load(Ordering::Relaxed).then(|| Reply::status(503)));
    let [api, other] = [(); 2].map(|()| Endpoint::new(|_| Reply::status(200)));
    let (_database, pipeline) = probe(Server::usual());
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).config("hosts", [server(&api), server(&other)]))
        .set("allow/hosts", ["127.0.0.1"])
        .set("limits/concurrency", 1)
        .set("http/oauth", oauth(&issuer));
    pipeline.command("validate {}").expect(2, "list in `http.oauth.hosts` those that get the token");

    let pipeline = pipeline.set("http/oauth/hosts", [server(&api)]);
    let event = |id: u64, verb: &str, endpoint: &Endpoint| {
        Event::new(json!({ "id": id, "v": 1, "act": format!("{verb} {}", endpoint.url) }))
    };
    // The probe ignores the errors of `wasi:http`, so only the host can keep this record from being lost.
    topic.send([event(1, "wasi", &api)]);
    let instance = AdminInstance::start(&pipeline);
    instance.await_waiting(&format!("the token endpoint {} answered 503", server(&issuer)));
    is_down.store(false, Ordering::Relaxed);
    topic.send([event(2, "post", &api), event(3, "wasi", &other), event(4, "post", &other)]);
    topic.await_committed();
    until("every record is sent", || api.arrivals() >= 2 && other.arrivals() >= 2);
    instance.await_ready();
    assert_eq!(instance.process.terminate().outcomes(), "4 applied");
    assert!(api.calls().iter().all(|call| token_of(call) == "Bearer token-number-1"));
    assert!(other.calls().iter().all(|call| token_of(call).is_empty()));
}
