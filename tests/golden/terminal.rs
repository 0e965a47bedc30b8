//! Runs commands in a new folder, and records what a user would see.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use keylane_harness::{Finished, Process};
use regex_lite::Regex;
use tempfile::TempDir;

/// The `table` plugin on SQLite. A test adds lines to `plugin.config` by appending to this text.
const PIPELINE: &str = "\
name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: ${TOPIC}
  group: ${TOPIC}
store:
  url: sqlite://shop.db
errors:
  attempts: 1
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
";

/// Text that differs between runs, and what replaces it.
const REDACTIONS: &[(&str, &str)] = &[
    (r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z +", ""),
    (r#"(timestamp |records from |"held_at":"|"timestamp":"|held at +|timestamp +)[\d:.T-]+Z"#, "${1}[time]"),
    (r#"("age_seconds":)[\d.]+"#, "${1}[age]"),
    (r"for \d+s\b", "for [age]"),
    (r"  \d+s +", "  [age]  "),
    (r"\b([0-9a-f]{64}|[0-9a-f]{12})\b", "[hash]"),
    (r"\btest_[0-9a-f]{12}\b", "[topic]"),
];

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

pub struct Terminal {
    folder: TempDir,
    variables: Vec<(String, String)>,
    transcript: String,
}

impl Terminal {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: Vec::new(), transcript: String::new() }
    }

    /// Adds `pipeline.yaml` with `settings` in its `plugin.config`, and the table `orders`.
    pub fn with_pipeline(settings: &[&str]) -> Self {
        let terminal = Self::new();
        terminal.write_pipeline(settings);
        terminal.sql(
            "CREATE TABLE orders (id TEXT PRIMARY KEY, version INTEGER, total INTEGER CHECK (total >= 0))",
        );
        terminal
    }

    pub fn write_pipeline(&self, settings: &[&str]) {
        let settings: String = settings.iter().map(|line| format!("    {line}\n")).collect();
        self.write("pipeline.yaml", format!("{PIPELINE}{settings}"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{name} has no {old:?}");
        self.write(name, text.replace(old, new));
    }

    pub fn sql(&self, statements: &str) {
        rusqlite::Connection::open(self.path("shop.db")).unwrap().execute_batch(statements).unwrap();
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    pub fn transcript(&self) -> &str {
        &self.transcript
    }

    /// Adds a comment to the transcript, to tell its reader what the test has changed.
    pub fn note(&mut self, text: &str) {
        writeln!(self.transcript, "# {text}").unwrap();
    }

    /// Runs a command that only prepares the test, and records nothing.
    #[track_caller]
    pub fn prepare(&self, arguments: &str, stdin: &str) -> Finished {
        self.execute(arguments, stdin).expect(0, "")
    }

    /// Runs the pipeline on each record in turn, so that the outcomes don't depend on how records are batched.
    /// A record's offset is its position in `records`, counted from 1.
    #[track_caller]
    pub fn apply(&mut self, records: &[&str]) {
        for (index, record) in records.iter().enumerate() {
            self.note(&format!("keylane has read {record}"));
            self.write("events.jsonl", "\n".repeat(index) + record);
            self.prepare("run pipeline.yaml --input events.jsonl", "");
        }
    }

    pub fn run(&mut self, arguments: &str) {
        self.run_with_input(arguments, "");
    }

    /// Records the command, its stderr, its stdout, and its exit code unless that is 0.
    pub fn run_with_input(&mut self, arguments: &str, stdin: &str) {
        let Finished { code, stdout, stderr, .. } = self.execute(arguments, stdin);
        let pipe = if stdin.is_empty() { String::new() } else { format!("echo '{stdin}' | ") };
        writeln!(self.transcript, "$ {pipe}keylane {arguments}").unwrap();
        for line in stderr.lines() {
            writeln!(self.transcript, "{}", format!("! {}", self.redact(line)).trim_end()).unwrap();
        }
        self.transcript += &self.redact(&stdout);
        match code.expect("keylane died of a signal") {
            0 => writeln!(self.transcript),
            code => writeln!(self.transcript, "[exit code {code}]\n"),
        }
        .unwrap();
    }

    /// Compares the transcript with the golden file `tests/golden/{path}.snap`.
    #[track_caller]
    pub fn assert_golden(self, path: &str) {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("snapshots", path));
        let mut settings = insta::Settings::new();
        settings.set_snapshot_path(repository("tests/golden").join(folder));
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.set_description("Lines that start with ! went to stderr.");
        settings.bind(|| insta::assert_snapshot!(name, self.transcript));
    }

    fn execute(&self, arguments: &str, stdin: &str) -> Finished {
        let mut command = Command::new(env!("CARGO_BIN_EXE_keylane"));
        command.args(arguments.split_whitespace()).current_dir(&self.folder);
        command.env_remove("KEYLANE_ADMIN_TOKEN").envs(self.variables.iter().cloned());
        Process::start(&mut command, stdin).wait()
    }

    fn redact(&self, output: &str) -> String {
        let output = output.replace(self.folder.path().to_str().unwrap(), "[folder]");
        REDACTIONS.iter().fold(output, |output, (pattern, replacement)| {
            Regex::new(pattern).unwrap().replace_all(&output, *replacement).into_owned()
        })
    }
}
