//! A pipeline's file, and the commands that take it.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Database, Finished, Process, Topic, service};

pub struct Pipeline {
    binary: &'static str,
    pub file: PathBuf,
    /// Written as JSON, which is valid YAML.
    settings: Value,
    speedup: u32,
}

impl Pipeline {
    /// The `table` plugin on the table `t`, with the key in `id` and the version in `v`.
    pub fn new(binary: &'static str, database: &Database) -> Self {
        let settings = json!({
            "name": database.name,
            "source": { "brokers": service("KAFKA_BROKERS"), "topics": ["none"] },
            "store": { "url": database.url },
            "plugin": { "use": "table", "config": { "table": "t", "key": ["value.id"], "version": ["value.v"] } },
        });
        let file = database.folder().join(format!("{}.yaml", crate::unique_name()));
        Self { binary, file, settings, speedup: 1 }
            .set("source/kafka", json!({ "session.timeout.ms": 6_000, "heartbeat.interval.ms": 300 }))
    }

    pub fn name(&self) -> &str {
        self.settings["name"].as_str().unwrap()
    }

    /// Sets the value at a path such as `limits/buffer`. Null removes it.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        let (parents, key) = path.rsplit_once('/').unwrap_or(("", path));
        let parent =
            parents.split_terminator('/').fold(&mut self.settings, |settings, key| &mut settings[key]);
        match value.into() {
            Value::Null => drop(parent.as_object_mut().unwrap().remove(key)),
            value => parent[key] = value,
        }
        // A running instance must never see the file half written.
        let draft = self.file.with_extension("draft");
        std::fs::write(&draft, format!("{:#}", self.settings)).unwrap();
        std::fs::rename(draft, &self.file).unwrap();
        self
    }

    /// Sets a key of `plugin.config`.
    pub fn config(self, key: &str, value: impl Into<Value>) -> Self {
        self.set(&format!("plugin/config/{key}"), value)
    }

    /// The `webhook` plugin in place of `table`.
    pub fn calling(self, url: &str) -> Self {
        self.set("plugin/use", "webhook").config("table", Value::Null).config("url", url)
    }

    pub fn reading(self, topic: &Topic) -> Self {
        self.set("source/topics", [topic.name.as_str()]).set("source/group", topic.name.as_str())
    }

    /// Shortens two of keylane's waits to a tenth: for a changed file to stop changing, and before a gap is
    /// reported.
    pub fn with_short_waits(self) -> Self {
        Self { speedup: 10, ..self }
    }

    /// Starts a command in which `{}` stands for the file.
    pub fn spawn(&self, words: &str, stdin: &str) -> Process {
        self.launch(&mut Command::new(self.binary), words, stdin)
    }

    /// Runs a command that is killed if it exceeds these limits of memory and CPU time.
    #[track_caller]
    pub fn capped(&self, megabytes: u64, seconds: u64, words: &str) -> Finished {
        let script = format!(r#"ulimit -d {} && ulimit -t {seconds} && exec "$0" "$@""#, megabytes * 1_000);
        // Reserved memory counts too: each thread's stack, and the allocator's arenas, which default to 128
        // MiB or more.
        let reserves =
            [("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2"), ("MIMALLOC_ARENA_RESERVE", "32MiB")];
        self.launch(Command::new("sh").args(["-c", &script, self.binary]).envs(reserves), words, "").wait()
    }

    fn launch(&self, command: &mut Command, words: &str, stdin: &str) -> Process {
        let arguments =
            words.split(' ').map(|word| if word == "{}" { self.file.as_os_str() } else { word.as_ref() });
        command.env("KEYLANE_TEST_SPEEDUP", self.speedup.to_string());
        Process::start(command.args(arguments).current_dir(self.file.parent().unwrap()), stdin)
    }

    #[track_caller]
    pub fn command(&self, words: &str) -> Finished {
        self.spawn(words, "").wait()
    }

    pub fn start(&self) -> Process {
        self.spawn("run {} --json", "")
    }

    /// Runs the pipeline until it has caught up, and returns its outcomes.
    #[track_caller]
    pub fn catch_up(&self) -> String {
        self.command("run {} --until-caught-up --json").outcomes()
    }

    /// Starts the pipeline on a new file of JSON Lines.
    pub fn start_on(&self, lines: &[impl ToString]) -> Process {
        let name = format!("{}.jsonl", crate::unique_name());
        std::fs::write(
            self.file.with_file_name(&name),
            lines.iter().map(|line| line.to_string() + "\n").collect::<String>(),
        )
        .unwrap();
        self.spawn(&format!("run {{}} --json --input {name}"), "")
    }

    #[track_caller]
    pub fn feed(&self, lines: &[impl ToString]) -> String {
        self.start_on(lines).wait().outcomes()
    }

    /// Each open held record as `reason key: error`, sorted.
    #[track_caller]
    pub fn held(&self) -> Vec<String> {
        let show = |row: Value| {
            let [reason, key, error] =
                ["reason", "key", "error"].map(|field| row[field].as_str().unwrap_or("-"));
            format!("{reason} {key}: {error}")
        };
        let mut held: Vec<String> =
            self.command("held list {} --json").json().into_iter().map(show).collect();
        held.sort();
        held
    }

    /// Asserts the open held records. Each is given as its reason and key, and a part of its error.
    #[track_caller]
    pub fn expect_held(&self, expected: &[(&str, &str)]) {
        let held = self.held();
        let matches = |(row, (start, part)): (&String, &(&str, &str))| {
            row.starts_with(&format!("{start}: ")) && row.contains(part)
        };
        assert!(held.len() == expected.len() && held.iter().zip(expected).all(matches), "held: {held:#?}");
    }
}
