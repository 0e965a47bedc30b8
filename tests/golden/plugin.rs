//! `keylane plugin`, as far as it needs no compiler.

use crate::terminal::{Terminal, repository};

const SCHEMA: &str =
    "CREATE TABLE orders (id TEXT PRIMARY KEY, version INTEGER, total INTEGER, written TEXT)";
const EVENTS: &str = r#"{"id": "a", "version": 1, "total": 1}
{"id": "a", "version": 2, "total": 2}
{"id": "b", "version": 1, "total": 1}
"#;

#[test]
fn new_and_build() {
    let mut terminal = Terminal::new();
    terminal.run("plugin new ledger --lang rust");
    terminal.run("plugin new ledger --lang python");
    terminal.run("plugin new counter --lang go --json");
    terminal.run("plugin inspect ledger");
    terminal.run("plugin build .");
    terminal.assert_golden("plugin-new");
}

#[test]
fn inspect() {
    let mut terminal = Terminal::with_pipeline(&["mode: sequence"]);
    terminal.run("plugin inspect pipeline.yaml");
    terminal.run("plugin inspect pipeline.yaml --json");
    terminal.run("plugin inspect pipeline.yaml --config {}");
    terminal.run("plugin inspect webhook");
    terminal.run(r#"plugin inspect table --config {"key":"value.id"}"#);
    terminal.run(r#"plugin inspect table --config {"table":"orders","key":"key","version":"offset"}"#);
    terminal.run("plugin inspect missing.wasm");
    terminal.write("text.wasm", "not WebAssembly");
    terminal.run("plugin inspect text.wasm");
    terminal.assert_golden("plugin-inspect");
}

#[test]
fn test_that_passes() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.run("plugin test");
    terminal.write("events.jsonl", "");
    terminal.note("events.jsonl is empty.");
    terminal.run("plugin test");
    terminal.write("events.jsonl", EVENTS);
    terminal.note("events.jsonl has three records.");
    terminal.run("plugin test");
    terminal.write("schema.sql", SCHEMA);
    terminal.note("schema.sql creates the table.");
    terminal.run("plugin test --runs 5");
    terminal.run("plugin test --runs 5 --json");
    terminal.assert_golden("plugin-test-passes");
}

/// The probe appends a row for each record in mode `latest`, so its result depends on which records are superseded.
#[test]
fn test_that_finds_a_fault() {
    let mut terminal = Terminal::new();
    std::fs::copy(repository("tests/probe/probe.wasm"), terminal.path("probe.wasm")).unwrap();
    terminal.write(
        "pipeline.yaml",
        "name: probe
plugin: { use: probe.wasm, config: { key: value.id, version: value.version } }
allow: { tables: effects, raw_sql: true }",
    );
    terminal.write("schema.sql", "CREATE TABLE effects (k TEXT, v TEXT)");
    terminal.write("events.jsonl", EVENTS);
    terminal.run("plugin test");
    terminal.run("plugin test --json");
    terminal.assert_golden("plugin-test-fails");
}

#[test]
fn step() {
    let mut terminal = Terminal::new();
    terminal.run("plugin new tidy --lang c --transform");
    std::fs::remove_file(terminal.path("tidy/plugin.c")).unwrap();
    std::fs::copy(repository("tests/step-probe/step_probe.wasm"), terminal.path("tidy/plugin.wasm")).unwrap();
    terminal.note("plugin.wasm is the step in tests/step-probe, which has no setting `region`.");
    terminal.run("plugin inspect tidy/plugin.wasm");
    terminal.run("plugin test tidy");
    let yaml = std::fs::read_to_string(terminal.path("tidy/pipeline.yaml")).unwrap();
    terminal.write("tidy/pipeline.yaml", yaml.replace("region: eu", "tag: seen"));
    let line = |act: &str| format!(r#"{{"id": 1, "version": 1, "total": 19.90, "act": "{act}"}}"#) + "\n";
    for acts in [["", "drop", "reject"], ["", "same", "key"]] {
        terminal.write("tidy/events.jsonl", acts.map(line).concat());
        terminal.note(&format!("The step has a `tag`, and the sample's acts are {acts:?}."));
        terminal.run("plugin test tidy");
    }
    terminal.run("plugin test tidy --json");
    terminal.assert_golden("plugin-step");
}
