//! Runs each folder of `examples/` as its README says, and compares the table with what it shows.

use std::process::Command;

use keylane_harness::{Database, Finished, Process, Server, Topic};

use crate::{BINARY, repository};

struct Example {
    name: &'static str,
    database: Database,
    topic: Topic,
}

impl Example {
    fn new(name: &'static str) -> Self {
        let example = Self { name, database: Database::new(Server::Mysql), topic: Topic::new(3) };
        example.database.run(&example.read("schema.sql"));
        example
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(repository(&format!("examples/{}/{file}", self.name))).unwrap()
    }

    fn keylane(&self, words: &str) -> Finished {
        let mut command = Command::new(BINARY);
        command.args(words.split(' ')).current_dir(repository(&format!("examples/{}", self.name)));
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
        let readme = self.read("README.md");
        let shown = readme
            .lines()
            .filter(|line| line.starts_with('|'))
            .skip(2)
            .map(|line| line.trim_matches(['|', ' ']).replace(" | ", "|"));
        assert_eq!(self.database.rows(query), shown.collect::<Vec<_>>());
    }
}

#[test]
fn user_profiles() {
    let example = Example::new("user-profiles");
    example.run();
    example.expect_rows("SELECT user_id, version, name, city FROM user_profile ORDER BY user_id");
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("is not a date with the year first"));
}
