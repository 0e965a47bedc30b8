//! Many held records: counting, selecting and showing them, and advice that a shell can run.

use std::path::Path;
use std::process::Command;

use keylane_harness::{Database, Event, Pipeline, Process, Server, Topic, on_servers};
use serde_json::{Value, json};

use crate::{BINARY, COLUMNS, appended, appending, table};

/// Runs the command that follows `lead_in` in `advice`, as if it were pasted into `shell`. Returns its output.
#[track_caller]
fn follow(shell: &str, advice: &str, lead_in: &str) -> String {
    let (_, rest) = advice.split_once(lead_in).unwrap_or_else(|| panic!("no {lead_in:?} in {advice}"));
    let command = rest.lines().next().unwrap().split(". To skip").next().unwrap();
    let folder = Path::new(BINARY).parent().unwrap().display();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    Process::start(Command::new(shell).args(["-c", command]).env("PATH", path), "")
        .wait()
        .expect(0, "")
        .stdout
}

fn list(pipeline: &Pipeline, flags: &str) -> Vec<Value> {
    pipeline.command(format!("held list {{}} --json {flags}").trim_end()).json()
}

fn nothing() -> [Value; 0] {
    []
}

fn errors_that_differ_in_a_value_are_counted_together_and_can_be_selected(server: Server) {
    let columns =
        "id BIGINT PRIMARY KEY, v BIGINT, email VARCHAR(30) UNIQUE, n INT, CONSTRAINT positive CHECK (n > 0)";
    let (_database, pipeline) = table(server, columns);
    let row = |id: i64, email: &str, n: Value| json!({ "id": id, "v": 1, "email": email, "n": n });
    pipeline.feed(&[row(1, "ann", json!(1)), row(2, "o'brien", json!(1))]);
    let mut bad = vec![row(3, "ann", json!(1)), row(4, "o'brien", json!(1))];
    bad.extend((5..8).map(|id| row(id, &format!("user (no. {id})"), json!(-id))));
    bad.extend((8..12).map(|id| json!({ "id": id, "v": format!("version \"{id}\"") })));
    assert_eq!(pipeline.feed(&bad), "9 held");

    let groups = list(&pipeline, "--summary");
    let counts: Vec<Value> = groups.iter().map(|group| json!([group["reason"], group["count"]])).collect();
    assert_eq!(counts, [json!(["failed", 3]), json!(["failed", 2]), json!(["invalid", 4])], "{groups:#?}");
    for group in &groups {
        let retried = follow("sh", group["advice"].as_str().unwrap(), "After you fix the cause: ");
        assert!(retried.contains(&format!(" {} records to be tried", group["count"])), "{group}: {retried}");
    }
    assert_eq!(pipeline.command("held skip {} --error positive --json").json()[0]["skipped"], 3);
    assert_eq!(pipeline.held().len(), 6);
}

on_servers!(all: errors_that_differ_in_a_value_are_counted_together_and_can_be_selected);

#[test]
fn advice_for_many_failures_retries_all_that_were_listed() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.config("unknown_fields", "fail");
    // More than two pages of the store's list. The good records keep the pipeline from stopping.
    let value = |id: u64| match id % 100 {
        0 => json!({ "id": id, "v": 1 }),
        1 => json!({ "id": id, "v": 1, "other": 1 }),
        _ => json!({ "id": id, "v": 1, "x": format!("{id} is too long for this column") }),
    };
    assert_eq!(pipeline.feed(&(0..1_200).map(value).collect::<Vec<_>>()), "12 applied, 1188 held");
    let advice = |flags: &str| pipeline.command(&format!("held list {{}} {flags}")).expect(0, "").stdout;

    assert!(follow("sh", &advice("--error other"), "To skip them: ").contains("12 records skipped"));
    database.run("ALTER TABLE t DROP COLUMN x");
    database.run("ALTER TABLE t ADD COLUMN x TEXT");
    let listed = pipeline.command("held list {}").expect(0, "").stdout;
    assert!(listed.contains("the first 1000 of 1176 records"));
    assert!(follow("sh", &listed, "After you fix the cause: ").contains("1176 records to be tried"));
    assert_eq!(pipeline.feed(&nothing()), "1176 applied");
    assert_eq!(database.number("SELECT COUNT(x) FROM t"), 1_176);
}

#[test]
fn records_are_selected_by_topic_and_by_the_time_that_they_were_held() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    pipeline.feed(&[json!({ "id": 1 }), json!({ "id": 2 })]);
    database.run("UPDATE keylane_held SET held_at = 1700000000000");
    pipeline.feed(&[json!({ "id": 3 })]);
    let keys = |flags: &str| -> String {
        list(&pipeline, flags).iter().map(|row| row["key"].as_str().unwrap()).collect()
    };
    let old_topic = list(&pipeline, "")[0]["topic"].as_str().unwrap().to_owned();
    assert_eq!(keys(&format!("--topic {old_topic}")), "12");
    assert_eq!(keys("--since 2023-11-14T22:13:20Z"), "123");
    assert_eq!(keys("--until 2023-11-14T22:13:20Z"), "");
    assert_eq!(keys("--since 1h"), "3");
    assert_eq!(keys("--until 1h --key 2"), "2");
    assert_eq!(keys("--error %"), "");

    pipeline.command("held skip {} --since 1h --until 2h").expect(2, "--since must be earlier");
    pipeline.command("held skip {} --since yesterday").expect(2, "such as 90m");
    pipeline.command("held skip {} --error=").expect(2, "--error");
    pipeline.command("held skip {} --all --topic t").expect(2, "cannot be used with");
    assert_eq!(pipeline.command("held retry {} --since 1h --json").json()[0]["retried"], 1);
    let advice = pipeline.command("held list {} --until 1h").expect(0, "").stdout;
    follow("sh", &advice, "To skip them: ");
    assert_eq!(keys(""), "3");
}

#[test]
fn advice_for_an_awkward_key_works_in_a_shell() {
    let long = "k".repeat(300);
    let keys = ["it's $HOME `id` \"*\" \\", "--all", "--", "two\nlines\n", "a\u{200b}b", " ", "ключ", &long];
    let database = Database::new(Server::Sqlite);
    database.run("CREATE TABLE t (n INTEGER PRIMARY KEY, region TEXT, id TEXT, v BIGINT)");
    for parts in [json!(["value.id"]), json!(["value.region", "value.id"])] {
        let name = format!("parts-{}", parts.as_array().unwrap().len());
        let pipeline = Pipeline::new(BINARY, &database).set("name", name).config("key", parts);
        let pipeline = pipeline.config("write", "append").config("mode", "sequence");
        let versions = |v: u64| keys.map(|id| json!({ "region": "e'u", "id": id, "v": v }));
        assert_eq!(pipeline.feed(&[versions(2), versions(3)].concat()), "16 held");

        let rows = list(&pipeline, "");
        let firsts = rows.iter().filter(|row| row["offset"].as_u64().unwrap() <= 8);
        for (row, shell) in firsts.zip(["sh", "bash"].into_iter().cycle()) {
            follow(shell, row["advice"].as_str().unwrap(), "missing versions: ");
            assert_eq!(pipeline.feed(&nothing()), "2 applied", "{row}");
        }
        pipeline.expect_held(&[]);
    }
}

#[test]
fn advice_for_one_of_a_keys_records_skips_only_that_record() {
    let (database, pipeline) = appending(Server::usual(), "every");
    assert_eq!(pipeline.feed(&crate::records("a5 a3 a4")), "1 applied, 2 held");
    let explained = pipeline.command("explain {} a").expect(0, "").stdout;
    assert!(follow("sh", &explained, "To skip it: ").contains("1 record skipped"));
    follow("sh", &pipeline.command("held list {}").expect(0, "").stdout, "out of order: ");
    pipeline.feed(&nothing());
    assert_eq!(appended(&database), "a5 a4");
}

fn show_prints_the_whole_message(server: Server) {
    let (database, pipeline) = appending(server, "every");
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    let value =
        json!({ "id": 1, "v": 1, "n": "x".repeat(100_000), "x": "too long for the column x" }).to_string();
    topic.send([Event::new(&value).key("k\u{1b}[2J").header("trace", "abc"), Event::new("\0\u{1}binary")]);
    assert_eq!(pipeline.catch_up(), "2 held");
    let rows: Vec<Value> = list(&pipeline, "").iter().map(|row| row["row"].clone()).collect();
    let show = |row: &Value, flags: &str| pipeline.command(&format!("held show {{}} --row {row}{flags}"));

    let shown = show(&rows[0], " --json").json().remove(0);
    assert_eq!((&shown["reason"], &shown["key"]), (&json!("failed"), &json!("1")));
    assert_eq!(shown["message"]["value"], value);
    assert_eq!(shown["message"]["headers"], json!([{ "name": "trace", "value": "abc" }]));
    assert_eq!(show(&rows[1], " --json").json()[0]["message"]["value_base64"], "AAFiaW5hcnk=");
    let text = show(&rows[0], "").expect(0, "").stdout;
    assert!(text.contains(&value) && text.contains("trace: abc") && text.contains("k\\u{1b}[2J"));

    let other = Pipeline::new(BINARY, &database).set("name", "other");
    other.command(&format!("held show {{}} --row {}", rows[0])).expect(2, "no open held record");
    follow("sh", &text, "To skip it: ");
    let refusal = show(&rows[0], "").expect(2, "no open held record").stderr;
    assert!(follow("sh", &refusal, "To list the rows: ").contains("1 invalid"));
}

on_servers!(all: show_prints_the_whole_message);
