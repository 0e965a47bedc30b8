//! Runs each folder of `examples/` as its README says, and compares the table with what it shows.

use std::path::PathBuf;
use std::process::Command;

use keylane_harness::{Database, Endpoint, Finished, Process, Reply, Server, Topic};

use crate::{BINARY, repository};

struct Example {
    name: &'static str,
    database: Database,
    topic: Topic,
    url: String,
}

impl Example {
    fn new(name: &'static str) -> Self {
        let example =
            Self { name, database: Database::new(Server::Mysql), topic: Topic::new(3), url: String::new() };
        if example.folder().join("schema.sql").exists() {
            example.database.run(&example.read("schema.sql"));
        }
        example
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder().join(file)).unwrap()
    }

    fn folder(&self) -> PathBuf {
        repository(&format!("examples/{}", self.name))
    }

    fn keylane(&self, words: &str) -> Finished {
        let mut command = Command::new(BINARY);
        command.args(words.split(' ')).current_dir(self.folder()).env("WEBHOOK_URL", &self.url);
        Process::start(command.env("MYSQL_URL", &self.database.url).env("TOPIC", &self.topic.name), "")
            .wait()
            .expect(0, "")
    }

    fn run(&self) {
        self.keylane("produce pipeline.yaml events.jsonl");
        self.keylane("validate pipeline.yaml");
        self.keylane("run pipeline.yaml --until-caught-up");
    }

    /// The rows must be those of the README's table.
    fn expect_rows(&self, query: &str) {
        self.expect_shown(self.database.rows(query));
    }

    fn expect_shown(&self, rows: Vec<String>) {
        let readme = self.read("README.md");
        let shown = readme
            .lines()
            .filter(|line| line.starts_with('|'))
            .skip(2)
            .map(|line| line.trim_matches(['|', ' ']).replace(" | ", "|"));
        assert_eq!(rows, shown.collect::<Vec<_>>());
    }
}

#[test]
fn user_profiles() {
    let example = Example::new("user-profiles");
    example.run();
    example.expect_rows("SELECT user_id, version, name, city FROM user_profile ORDER BY user_id");
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("is not a date with the year first"));
}

#[test]
fn order_events() {
    let example = Example::new("order-events");
    example.run();
    example.expect_rows("SELECT order_id, seq, type FROM order_event ORDER BY order_id, n");
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("version 2 has not arrived"));
    example.keylane("held skip pipeline.yaml --gap --key B-2");
    example.keylane("run pipeline.yaml --until-caught-up");
    assert_eq!(
        example.database.rows("SELECT type FROM order_event WHERE order_id = 'B-2' ORDER BY n"),
        ["create", "ship"]
    );
}

#[test]
fn wallet() {
    let example = Example::new("wallet");
    for _ in 0..2 {
        example.run();
        example.expect_rows("SELECT id, balance FROM wallet ORDER BY id");
    }
}

#[test]
fn webhook() {
    let endpoint = Endpoint::new(|_| Reply::status(204));
    let example = Example { url: endpoint.url.clone(), ..Example::new("webhook") };
    example.run();
    let mut calls = endpoint.calls();
    calls.sort_by_key(|call| call.key.clone());
    example.expect_shown(calls.iter().map(|call| format!("{}|{}", call.key, call.version)).collect());
}
