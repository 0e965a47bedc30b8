//! Each language's SDK, through its plugin in `tests/guests`.

use keylane_harness::{Endpoint, Redis, Reply, Server, Valkey};
use serde_json::{Value, json};

use crate::fenced_plugins::Target;
use crate::projects::template;
use crate::{repository, table};

/// `stack` is how the guest's function `explode` appears in a stack trace.
fn check(language: &str, source: &str, stack: &str) {
    let project = template(language, language);
    project.write(source, std::fs::read(repository("tests/guests").join(source)).unwrap());
    let (database, pipeline) =
        table(Server::usual(), "id INT PRIMARY KEY, x TEXT, n DECIMAL(30, 2), copy DECIMAL(30, 2)");
    std::fs::write(database.folder().join("guest.wasm"), project.build()).unwrap();
    let pipeline = (pipeline.set("plugin", json!({ "use": "guest.wasm", "config": { "bad": true } })))
        .set("allow", json!({ "tables": ["t"], "raw_sql": true, "hosts": ["127.0.0.1"] }))
        .set("errors/attempts", 1);
    pipeline.command("validate {}").expect(2, "`plugin.config`: it is bad");

    let pipeline = pipeline.config("bad", Value::Null);
    let run = pipeline.start_on(&[
        r#"{"id":1,"v":1,"x":"théière 🫖","n":9007199254740993.01}"#,
        r#"{"id":2,"v":1,"act":"reject"}"#,
        r#"{"id":3,"v":1,"act":"crash"}"#,
        r#"{"id":4,"v":1,"x":"","n":9007199254740993}"#,
        r#"{"id":5,"v":1}"#,
        r#"{"id":6,"v":1}"#,
    ]);
    assert_eq!(run.wait().expect(0, "plugin: matched 1").outcomes(), "4 applied, 2 held");
    assert_eq!(pipeline.feed(&[r#"{"id":6,"v":2,"act":"delete"}"#]), "1 applied");
    assert_eq!(
        database.rows("SELECT id, x, copy FROM t ORDER BY id"),
        ["1|théière 🫖|9007199254740993.01", "4||9007199254740993.00", "5|NULL|NULL"]
    );
    pipeline.expect_held(&[("failed 2", "told to reject"), ("failed 3", "told to crash")]);
    pipeline.expect_held(&[("failed 2", ""), ("failed 3", stack)]);
    pipeline.start_on(&[r#"{"id":7,"v":1,"act":"fatal"}"#]).wait().expect(1, "told to stop");

    let drawn = [8, 9].map(|id| {
        let log = pipeline.start_on(&[crate::record(id, 1)]).wait().stderr;
        log.split_once("matched 1 ").unwrap().1.lines().next().unwrap().to_owned()
    });
    assert_ne!(drawn[0], drawn[1], "two processes draw the same random number");
    if ["python", "js"].contains(&language) {
        pipeline.start_on(&[r#"{"id":7,"v":1,"act":"async"}"#]).wait().expect(1, "can't be async");
    }
    let pipeline = pipeline.config("careless", true);
    if language != "c" {
        pipeline.start_on(&[r#"{"id":7,"v":1,"act":"reject"}"#]).wait().expect(1, "must return the");
    }
    let pipeline = pipeline.config("careless", Value::Null).config("evolves", true).set("allow/ddl", true);
    let outcomes = pipeline.feed(&[
        r#"{"id":10,"v":1,"added":1}"#,
        r#"{"$message":{"key":{"id":10},"value":null}}"#,
        r#"{"id":4,"v":2,"act":"update","x":"updated"}"#,
        r#"{"id":5,"v":2,"act":"mark","x":"marked"}"#,
    ]);
    assert_eq!(outcomes, "4 applied", "with soft deletes, a tombstone supersedes nothing");
    assert_eq!(database.rows("SELECT x FROM t WHERE id IN (4, 5) ORDER BY id"), ["updated", "marked"]);
    assert_eq!(database.number("SELECT COUNT(added) FROM t"), 0);
    let pipeline = pipeline.config("evolves", Value::Null);

    let endpoint = Endpoint::new(|call| match (call.line.as_str(), call.repeats) {
        ("POST /hook/bad", _) => Reply::with_body(422, "no such order"),
        ("POST /hook/wrong", _) => Reply::status(401),
        (_, 0) => Reply::with_header(503, "Retry-After", "0.01"),
        (_, 1) => Reply::HangUp,
        _ => Reply::status(200),
    });
    let record =
        |id: u64, path: &str| json!({ "id": id, "v": 1, "x": format!("{}/{path}", endpoint.url), "y": "é" });
    let pipeline = pipeline.set("name", "external").config("external", true).set("limits/concurrency", 2);
    assert_eq!(pipeline.feed(&[record(1, "good"), record(2, "bad")]), "1 applied, 1 held");
    pipeline.expect_held(&[("failed 2", "no such order")]);
    let accepted: Vec<_> = endpoint.calls().into_iter().filter(|call| call.status == Some(200)).collect();
    assert_eq!((accepted.len(), accepted[0].repeats, accepted[0].token.len()), (1, 2, 64));
    assert_eq!(serde_json::from_slice::<Value>(&accepted[0].body).unwrap(), record(1, "good"));
    pipeline.start_on(&[record(3, "wrong")]).wait().expect(1, "check the credentials");

    let target = Target::new();
    let ahead = target.run_ahead("2");
    let pipeline = (pipeline.set("name", "fenced").config("fenced", target.endpoint.url.as_str()))
        .set("limits/call_timeout", "45s");
    let run = pipeline.start_on(&[1, 2, 3].map(|id| crate::record(id, 1))).wait();
    assert_eq!(run.expect(0, "the window is 90000 ms").outcomes(), "3 applied");
    assert!(target.fence_of("1") > 1_700_000_000_000_000 && target.fence_of("2") > ahead);
    assert_eq!(target.endpoint.count(|call| call.line == "GET /hook"), 1);
    assert_eq!(target.endpoint.count(|call| call.status == Some(412)), 1);

    let server = Valkey::start(&["--requirepass", "hunter2"]);
    let url = server.url.replace("//", "//:hunter2@");
    let client = Redis::at(&url);
    client.run(&["SET", "text", "a"]);
    let pipeline = (pipeline.set("name", "redis").set("plugin/config", json!({ "redis": url })))
        .set("allow/redis", ["127.0.0.1"]);
    assert_eq!(pipeline.feed(&crate::records("a1list b1text")), "1 applied, 1 held");
    assert_eq!(
        client.run(&["LRANGE", "list", "0", "-1"]),
        json!(["7", "é", "\u{fffd}", format!("{}/0", server.url)])
    );
    assert_eq!(client.run(&["LPOS", "list", "\u{fffd}"]), Value::Null, "the byte was not turned into text");
    pipeline.expect_held(&[("failed b", "WRONGTYPE")]);
    pipeline.start_on(&[r#"{"id":7,"v":1,"act":"FLUSHALL"}"#]).wait().expect(1, "the command \"FLUSHALL\"");
    assert_eq!(client.string("text").unwrap(), "a");
}

#[test]
fn python() {
    check("python", "plugin.py", "in explode");
}

#[test]
fn typescript() {
    check("js", "plugin.ts", "at explode");
}

#[test]
fn go() {
    check("go", "plugin.go", "main.explode");
}

#[test]
fn c() {
    check("c", "plugin.c", "  in explode");
}
