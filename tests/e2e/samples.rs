//! The sample form in `run --input`, `produce` and `plugin test`, and the stand-in server of `plugin test`.

use keylane_harness::{Database, Endpoint, Finished, Pipeline, Reply, Server, Topic};
use rdkafka::Message;
use rdkafka::message::Headers;
use serde_json::{Value, json};

use crate::{BINARY, COLUMNS, probe, table};

fn write_lines(database: &Database, name: &str, lines: &[Value]) {
    std::fs::write(
        database.folder().join(name),
        lines.iter().map(|line| format!("{line}\n")).collect::<String>(),
    )
    .unwrap();
}

/// The key is the Kafka key, and the version is a header.
fn keyed() -> (Database, Pipeline, Vec<Value>) {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let columns = json!({ "id": "key", "v": "header.v" });
    let pipeline = pipeline.config("key", ["key"]).config("version", ["header.v"]).config("columns", columns);
    let upsert = |id: u64, v: u64| json!({ "$message": { "key": id, "headers": { "v": v }, "value": { "x": format!("x{v}") }, "partition": 0, "timestamp": 1_000 } });
    let tombstone = json!({ "$message": { "key": "2", "value": null } });
    (database, pipeline, vec![upsert(1, 2), upsert(1, 1), upsert(2, 1), tombstone, upsert(3, 1)])
}

#[test]
fn one_file_gives_the_same_rows_through_input_produce_and_plugin_test() {
    let expected = ["1|2|x2", "3|1|x1"];
    let (database, pipeline, lines) = keyed();
    pipeline.feed(&lines);
    assert_eq!(database.rows("SELECT * FROM t ORDER BY id"), expected);

    let (database, pipeline, lines) = keyed();
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    write_lines(&database, "events.jsonl", &lines);
    assert_eq!(pipeline.command("produce {} events.jsonl --json").json()[0]["produced"], 5);
    let sent = topic.read(5);
    assert_eq!((sent[0].timestamp().to_millis(), sent[0].headers().unwrap().count()), (Some(1_000), 1));
    assert_eq!((sent[3].key(), sent[3].payload()), (Some(&b"2"[..]), None));
    pipeline.catch_up();
    assert_eq!(database.rows("SELECT * FROM t ORDER BY id"), expected);

    std::fs::write(database.folder().join("schema.sql"), format!("CREATE TABLE t ({COLUMNS})")).unwrap();
    let report = pipeline.command("plugin test {} --runs 25").expect(0, "").stdout;
    assert!(report.contains(r#"t: id = 1, v = 2, x = "x2""#) && !report.contains("id = 2"), "{report}");
}

#[test]
fn a_line_with_fields_named_key_and_value_is_a_value_and_a_near_miss_gets_advice_that_works() {
    let (database, pipeline) = table(Server::Sqlite, "`key` TEXT PRIMARY KEY, value INT");
    let pipeline = pipeline.config("key", ["value.key"]).config("version", ["offset"]);
    let run = pipeline.start_on(&[json!({ "key": "a", "value": 1 })]).wait();
    assert!(!run.stderr.contains("looks like"), "{}", run.stderr);
    assert_eq!(database.rows("SELECT * FROM t"), ["a|1"]);

    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let kcat = json!({ "topic": "t", "partition": 3, "offset": 70, "tstype": "create", "ts": 5, "broker": 1, "key": null, "payload": r#"{"id":1,"v":1}"# });
    write_lines(&database, "dump.jsonl", std::slice::from_ref(&kcat));
    assert_eq!(
        pipeline
            .command("run {} --json --input dump.jsonl")
            .expect(0, "use `--input-format messages`")
            .outcomes(),
        "1 held"
    );
    assert_eq!(
        pipeline.command("run {} --json --input dump.jsonl --input-format messages").outcomes(),
        "1 applied"
    );
    write_lines(&database, "dump.jsonl", &[kcat.clone(), kcat]);
    pipeline
        .command("run {} --input dump.jsonl --input-format messages")
        .expect(1, "dump.jsonl:2: offsets must rise");
}

#[test]
fn produce_sends_each_line_to_its_own_topic_or_sends_nothing() {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let topics = [Topic::new(1), Topic::new(1)];
    let pipeline = pipeline.set("source/topics", topics.each_ref().map(|topic| topic.name.as_str()));
    let line = |topic: &str| json!({ "$message": { "topic": topic, "value": { "id": 7, "v": 1 } } });
    write_lines(&database, "wrong.jsonl", &[line(&topics[0].name), line("other")]);
    pipeline.command("produce {} wrong.jsonl").expect(2, "wrong.jsonl:2: use --topic");
    pipeline.spawn("produce {} -", r#"{"id": 1, "v": 1}"#).wait().expect(2, "standard input:1: use --topic");
    write_lines(&database, "right.jsonl", &[line(&topics[0].name), line(&topics[1].name)]);
    assert_eq!(pipeline.command("produce {} right.jsonl --json").json().len(), 2);
    pipeline.command(&format!("produce {{}} wrong.jsonl --topic {}", topics[1].name)).expect(0, "");
    assert_eq!(topics.each_ref().map(Topic::ends), [[1], [3]]);
    assert_eq!(topics[0].read(1)[0].key(), Some(&b"7"[..]));
}

#[test]
fn plugin_test_applies_the_steps_and_compares_the_tables_and_columns_that_the_plugin_adds() {
    let database = Database::new(Server::Sqlite);
    let pipeline = Pipeline::new(BINARY, &database).config("schema", "evolve").config("table", "{topic}");
    let pipeline = pipeline.set("transform", json!([{ "rename": { "town": "city" } }]));
    std::fs::write(database.folder().join("schema.sql"), "CREATE TABLE old (id INT PRIMARY KEY, v INT)")
        .unwrap();
    let line =
        |topic| json!({ "$message": { "topic": topic, "value": { "id": 1, "v": 1, "town": "Oslo" } } });
    write_lines(&database, "events.jsonl", &["old", "new"].map(line));
    let report = pipeline.command("plugin test {} --runs 5").expect(0, "").stdout;
    assert_eq!(report.matches(r#"city = "Oslo""#).count(), 2, "{report}");
}

/// Three keys with two versions each. Every record has `act`.
fn write_events(database: &Database, act: &str) {
    let events: Vec<_> = (0..6).map(|n| json!({ "id": n % 3, "v": 1 + n / 3, "act": act })).collect();
    write_lines(database, "events.jsonl", &events);
}

fn test_with(database: &Database, pipeline: &Pipeline, answers: &[Value]) -> Finished {
    write_lines(database, "answers.jsonl", answers);
    pipeline.command("plugin test {} --runs 15")
}

#[test]
fn scripted_answers_are_given_in_sequence_and_oauth_needs_no_secret_and_no_server() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let database = Database::new(Server::Sqlite);
    let oauth = json!({ "token_url": endpoint.url, "client_id": "a", "client_secret": "${UNSET}" });
    let pipeline = Pipeline::new(BINARY, &database).calling(&endpoint.url).set("http/oauth", oauth);
    write_events(&database, "");
    let answers = [
        json!({ "method": "POST", "path": "/hook", "times": 2, "status": 429, "headers": { "Retry-After": 60 } }),
        json!({ "contains": r#""id":1,"v":2"#, "status": 422, "body": "no such user" }),
        json!({ "path": "/typo" }),
    ];
    let report = test_with(&database, &pipeline, &answers).expect(0, "matches the answer on line 3").stdout;
    assert_eq!(report.matches("answered 429").count(), 2, "{report}");
    assert!(
        report.contains("applied 5 of 6")
            && report.contains("line 5 is held as failed")
            && report.contains("no such user"),
        "{report}"
    );
    let report =
        test_with(&database, &pipeline, &[json!({ "status": 503 })]).expect(1, "can't process").stdout;
    assert!(report.contains("the plugin asks to wait"), "{report}");
    assert_eq!(endpoint.connections(), 0);
}

#[test]
fn a_plugin_that_caches_a_token_passes_and_its_faults_are_still_found() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (database, pipeline) = probe(Server::Sqlite);
    let pipeline =
        pipeline.config("hosts", ["127.0.0.1"]).set("allow/hosts", ["127.0.0.1"]).config("mode", "every");
    let pipeline = pipeline.config("login", format!("{}/login", endpoint.url));
    write_events(&database, &format!("post {}", endpoint.url));
    let login = json!({ "path": "*/login", "body": "secret" });
    test_with(&database, &pipeline, std::slice::from_ref(&login)).expect(0, "");
    test_with(&database, &pipeline, &[]).expect(0, "");

    let pipeline = pipeline.config("flaw", "no token");
    let report = test_with(&database, &pipeline, std::slice::from_ref(&login)).expect(1, "").stdout;
    assert!(report.contains("repeated without its token"), "{report}");
    let pipeline = pipeline.config("flaw", "careless");
    let report = test_with(&database, &pipeline, &[login, json!({ "times": 1, "status": 500 })])
        .expect(1, "loses a record")
        .stdout;
    assert!(report.contains("reported as done, though the server answered 500"), "{report}");
    assert_eq!(endpoint.connections(), 0);
}
