//! `plugin test`, on plugins that are wrong on purpose and on their correct counterparts.

use keylane_harness::{Database, Endpoint, Finished, Pipeline, Reply, Server};
use serde_json::{Value, json};

use crate::probe;

const SCHEMA: &str = "CREATE TABLE effects (n INTEGER PRIMARY KEY AUTOINCREMENT, k TEXT, v TEXT, at DEFAULT CURRENT_TIMESTAMP);
                      CREATE TABLE shared (last INT); INSERT INTO shared VALUES (0);";

/// The probe in `mode`, with a sample of four keys that each have five versions.
fn trial(mode: &str, act: impl Fn(u64, u64) -> String) -> (Database, Pipeline) {
    let (database, pipeline) = probe(Server::Sqlite);
    let line = |n: u64| format!("{}\n", json!({ "id": n % 4, "v": 1 + n / 4, "act": act(n % 4, 1 + n / 4) }));
    std::fs::write(database.folder().join("events.jsonl"), (0..20).map(line).collect::<String>()).unwrap();
    std::fs::write(database.folder().join("schema.sql"), SCHEMA).unwrap();
    (database, pipeline.config("mode", mode).set("store/url", "${UNSET}").set("source/brokers", "${UNSET}"))
}

fn quiet(_: u64, _: u64) -> String {
    String::new()
}

/// The batches of the smallest input, such as `2 records; 1 with a fault`, and the whole report.
#[track_caller]
fn finding(pipeline: &Pipeline) -> (String, String) {
    let report: Value =
        serde_json::from_str(&pipeline.command("plugin test {} --json").expect(1, "").stdout).unwrap();
    let shape = |batch: &Value| {
        format!(
            "{}{}",
            batch["lines"].as_array().unwrap().len(),
            if batch["fault"].is_null() { "" } else { " with a fault" }
        )
    };
    let shapes: Vec<String> = report["finding"]["batches"].as_array().unwrap().iter().map(shape).collect();
    (shapes.join(", "), pipeline.command("plugin test {}").stdout)
}

#[track_caller]
fn expect(pipeline: &Pipeline, batches: &str, words: &[&str]) {
    let (shapes, report) = finding(pipeline);
    assert!(shapes == batches && words.iter().all(|word| report.contains(word)), "{shapes}\n{report}");
}

#[track_caller]
fn passes(pipeline: &Pipeline, flags: &str) -> Finished {
    let run = pipeline.command(format!("plugin test {{}} --runs 25 {flags}").trim_end());
    assert!(
        run.code == Some(0) && run.stdout.contains("gave the same result"),
        "{}{}",
        run.stdout,
        run.stderr
    );
    run
}

#[test]
fn a_correct_plugin_passes_with_its_rejections_and_leaves_nothing() {
    for mode in ["sequence", "every"] {
        let (database, pipeline) =
            trial(
                mode,
                |key, version| if (key, version) == (1, 3) { "reject".into() } else { String::new() },
            );
        let files = database.folder().read_dir().unwrap().count();
        assert!(
            passes(&pipeline, "").stdout.contains("line 10 is held as failed: the probe was told to reject")
        );
        assert_eq!(database.folder().read_dir().unwrap().count(), files);
    }
}

#[test]
fn the_bundled_table_plugin_passes_in_latest() {
    let (database, pipeline) = trial("latest", |key, version| format!("{key} {version}"));
    std::fs::write(
        database.folder().join("schema.sqlite.sql"),
        "\u{feff}CREATE TABLE t (id INT PRIMARY KEY, v INT, act TEXT)\r\n",
    )
    .unwrap();
    assert!(
        passes(&pipeline.set("plugin/use", "table").config("table", "t"), "")
            .stdout
            .contains(r#"t: id = 3, v = 5, act = "3 5""#)
    );
}

#[test]
fn state_in_memory_is_found() {
    let (_database, pipeline) = trial("sequence", quiet);
    expect(
        &pipeline.config("flaw", "counts"),
        "1 with a fault",
        &["extra   effects: k = \"0\", v = \"2\"", "Keep no state in memory"],
    );
}

#[test]
fn a_plugin_that_drops_part_of_a_batch_is_found() {
    let (_database, pipeline) = trial("every", quiet);
    expect(
        &pipeline.config("flaw", "first only"),
        "2",
        &["missing effects: ", "A batch must have the effect"],
    );
}

#[test]
fn appending_in_latest_is_found() {
    let (_database, pipeline) = trial("latest", quiet);
    let (_, report) = finding(&pipeline);
    assert!(
        report.contains("use `sequence` or `every`") && report.matches("\n  line ").count() == 2,
        "{report}"
    );
}

#[test]
fn a_key_that_is_too_narrow_is_found() {
    let (_database, pipeline) = trial("every", |key, _| format!("execute UPDATE shared SET last = {key}"));
    let (_, report) = finding(&pipeline);
    assert!(
        report.contains("missing shared: last = ") && report.matches("\n  line ").count() == 2,
        "{report}"
    );
}

#[test]
fn randomness_is_found_unless_its_column_is_ignored() {
    let (_database, pipeline) = trial("sequence", quiet);
    let pipeline = pipeline.config("flaw", "random");
    expect(&pipeline, "1", &["--ignore NAME"]);
    passes(&pipeline, "--ignore V");
}

#[test]
fn a_crash_is_shown_with_its_stack_and_the_one_line_that_causes_it() {
    let (_database, pipeline) =
        trial("every", |key, version| if (key, version) == (2, 4) { "panic".into() } else { String::new() });
    expect(&pipeline, "1", &["  line 15: ", "the probe was told to panic\n  in keylane_probe::misbehave"]);
}

#[test]
fn a_request_without_its_token_is_found_and_no_request_is_sent() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = trial("sequence", |_, _| format!("post {}", endpoint.url));
    let pipeline = pipeline.config("hosts", ["127.0.0.1"]).set("allow/hosts", ["127.0.0.1"]);
    passes(&pipeline, "");
    let pipeline = pipeline.config("flaw", "no token");
    expect(&pipeline, "1 with a fault", &["repeated without its token"]);
    let pipeline = pipeline.config("flaw", "careless");
    expect(&pipeline, "1 with a fault", &["it is reported as done, though the server answered 503"]);
    let pipeline = pipeline.config("flaw", "first only");
    expect(&pipeline, "2", &["no request of its batch has it"]);
    let pipeline = pipeline.config("flaw", "random");
    expect(&pipeline, "1", &["its header `keylane-version` differs"]);
    passes(&pipeline, "--ignore Keylane-Version");
    assert_eq!(endpoint.connections(), 0);
}

#[test]
fn a_record_that_no_request_has_is_found_without_tokens_and_beside_a_rejection() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) =
        trial("latest", |key, _| if key == 1 { "reject".into() } else { format!("put {}", endpoint.url) });
    let pipeline =
        pipeline.config("hosts", ["127.0.0.1"]).set("allow/hosts", ["127.0.0.1"]).config("flaw", "no token");
    passes(&pipeline, "");
    let pipeline = pipeline.config("flaw", "gives up");
    expect(&pipeline, "2", &["no request of its batch has it"]);
    let (_database, pipeline) = trial("every", |_, _| format!("put {}", endpoint.url));
    let pipeline = pipeline.config("hosts", ["127.0.0.1"]).set("allow/hosts", ["127.0.0.1"]);
    expect(&pipeline.config("flaw", "first only, no token"), "2", &["no request of its batch has it"]);
}

#[test]
fn a_batch_that_is_appended_backward_is_found() {
    let (_database, pipeline) = trial("sequence", quiet);
    expect(&pipeline.config("flaw", "backward"), "2", &["late    effects: ", "in its order"]);
}

#[test]
fn a_seed_gives_the_same_report_again() {
    let (_database, pipeline) = trial("latest", quiet);
    let report = |seed| pipeline.command(&format!("plugin test {{}} --json --seed {seed}")).stdout;
    assert_eq!(report(7), report(7));
}

#[test]
fn a_test_that_could_show_nothing_does_not_pass() {
    let (_database, idle) = trial("sequence", quiet);
    idle.config("hosts", ["127.0.0.1"])
        .set("allow/hosts", ["127.0.0.1"])
        .command("plugin test {}")
        .expect(1, "had no effect");

    let (database, pipeline) = trial("sequence", quiet);
    let write = |file: &str, text: &str| std::fs::write(database.folder().join(file), text).unwrap();
    write("events.jsonl", "{\"id\":1,\"v\":2}\nnot JSON\n");
    let report = pipeline.command("plugin test {}").expect(1, "had no effect").stdout;
    assert!(
        report.contains("line 1 is held as early") && report.contains("line 2 is held as invalid"),
        "{report}"
    );
    write("events.jsonl", "\n");
    pipeline.command("plugin test {}").expect(2, "it has no records");
    write("events.jsonl", &"{\"id\":1,\"v\":1}\n".repeat(10_001));
    pipeline.command("plugin test {}").expect(2, "at most 10000 records");
    write("events.jsonl", "{\"id\":1,\"v\":1}");
    write("schema.sql", "CREATE TABLE effects (k TEXT) ENGINE = InnoDB");
    pipeline.command("plugin test {}").expect(2, "schema.sqlite.sql");
}
