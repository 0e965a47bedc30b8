//! The commands that need only a store: `run --input`, `held`, `explain`, `guard` and `migrate`.

use crate::terminal::{Terminal, repository};

/// In mode `latest`, these leave one record held as `conflict`, one as `failed` and one as `invalid`.
const DISORDER: &[&str] = &[
    r#"{"id": "a", "version": 2, "total": 10}"#,
    r#"{"id": "a", "version": 2, "total": 99}"#,
    r#"{"id": "b", "version": 1, "total": -5}"#,
    r#"{"id": "c", "total": 1}"#,
    r#"{"id": "d", "version": 7, "total": 1}"#,
];

#[test]
fn run_on_a_file() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.run_with_input("run pipeline.yaml --input -", DISORDER[0]);
    terminal.run_with_input("run pipeline.yaml --input - --json", DISORDER[0]);
    terminal.run_with_input("run pipeline.yaml --input -", DISORDER[3]);
    terminal.run("run pipeline.yaml --input missing.jsonl");
    terminal.write("utf-16.jsonl", b"\xff\xfe{\0}\0");
    terminal.run("run pipeline.yaml --input utf-16.jsonl");

    std::fs::copy(terminal.path("pipeline.yaml"), terminal.path("second.yaml")).unwrap();
    terminal.edit("second.yaml", "name: orders", "name: second");
    terminal.run("run pipeline.yaml second.yaml --input -");

    terminal.note("The second pipeline's version is header.version.");
    terminal.edit("second.yaml", "value.version", "header.version");
    terminal.edit("second.yaml", "table: orders", "table: second");
    terminal.sql("CREATE TABLE second (id TEXT PRIMARY KEY)");
    terminal.run_with_input("run second.yaml --input -", DISORDER[0]);
    terminal.note("The table was dropped.");
    terminal.write_pipeline(&[]);
    terminal.sql("DROP TABLE orders");
    terminal.run("run pipeline.yaml --input -");
    terminal.assert_golden("run");
}

#[test]
fn held_in_mode_latest() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.run("held list pipeline.yaml");
    terminal.apply(DISORDER);
    terminal.run("held list pipeline.yaml");
    terminal.run("held list pipeline.yaml --key b --json");
    terminal.run("held show pipeline.yaml --row 2");
    terminal.run("held show pipeline.yaml --row 2 --json");
    terminal.run("held retry pipeline.yaml --all");
    terminal.run("held list pipeline.yaml --reason failed");
    terminal.run("held retry pipeline.yaml --reason conflict --force --json");
    terminal.run("held skip pipeline.yaml --reason invalid");
    terminal.run("held skip pipeline.yaml --key unknown --json");
    terminal.assert_golden("held-latest");
}

#[test]
fn held_in_bulk() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.apply(&[
        r#"{"id": "a", "version": "one", "total": 1}"#,
        r#"{"id": "b", "version": "two", "total": 1}"#,
        r#"{"id": "c", "total": 1}"#,
        r#"{"id": "d", "version": 1, "total": -5}"#,
    ]);
    terminal.run("held list pipeline.yaml --summary");
    terminal.run("held list pipeline.yaml --summary --reason failed --topic other");
    terminal.run("held skip pipeline.yaml --error CHECK");
    terminal.run("held show pipeline.yaml --row 99");
    terminal.assert_golden("held-bulk");
}

#[test]
fn held_in_mode_sequence() {
    let mut terminal = Terminal::with_pipeline(&["mode: sequence"]);
    terminal.apply(&[
        r#"{"id": "a", "version": 1, "total": 1}"#,
        r#"{"id": "a", "version": 3, "total": 1}"#,
        r#"{"id": "b", "version": 1, "total": -5}"#,
        r#"{"id": "b", "version": 2, "total": 1}"#,
    ]);
    terminal.run("held list pipeline.yaml");
    terminal.run("explain pipeline.yaml a b");
    terminal.run("held retry pipeline.yaml --key a");
    terminal.run("held skip pipeline.yaml --all --gap");
    terminal.run("held skip pipeline.yaml --key b");
    terminal.assert_golden("held-sequence");
}

#[test]
fn held_in_mode_every() {
    let mut terminal = Terminal::with_pipeline(&["mode: every"]);
    terminal.apply(&[
        r#"{"id": "a", "version": 5, "total": 1}"#,
        r#"{"id": "a", "version": 4, "total": 1}"#,
        r#"{"id": "b", "version": 1, "total": -5}"#,
        r#"{"id": "b", "version": 2, "total": 1}"#,
    ]);
    terminal.run("held list pipeline.yaml");
    terminal.run("explain pipeline.yaml a b");
    terminal.run("held retry pipeline.yaml --reason late");
    terminal.run("held skip pipeline.yaml --all");
    terminal.assert_golden("held-every");
}

#[test]
fn explain() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.run("explain pipeline.yaml a");
    terminal.apply(DISORDER);
    terminal.run("explain pipeline.yaml a b d unknown");
    terminal.run("explain pipeline.yaml a --json");
    terminal.assert_golden("explain");
}

#[test]
fn a_key_of_several_parts() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.edit("pipeline.yaml", "key: value.id", "key: [value.region, value.id]");
    terminal.sql("DROP TABLE orders; CREATE TABLE orders (region TEXT, id TEXT, version INTEGER, PRIMARY KEY (region, id))");
    terminal.apply(&[r#"{"region": "eu", "id": "a", "version": 1}"#]);
    terminal.run("explain pipeline.yaml eu a");
    terminal.run("explain pipeline.yaml eu");
    terminal.run("held list pipeline.yaml --key eu");
    terminal.run("guard seed pipeline.yaml --key id");
    terminal.assert_golden("key-of-several-parts");
}

#[test]
fn guard_reset() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.apply(&DISORDER[..3]);
    terminal.note("The version is now `value.version as text`.");
    terminal.edit("pipeline.yaml", "value.version", "value.version as text");
    terminal.run("run pipeline.yaml --input -");
    terminal.run_with_input("guard reset pipeline.yaml", "no");
    terminal.run_with_input("guard reset pipeline.yaml", "yes");
    terminal.run("guard reset pipeline.yaml --yes --json");
    terminal.run("held list pipeline.yaml");
    terminal.run("held retry pipeline.yaml --all");
    terminal.assert_golden("guard-reset");
}

#[test]
fn guard_seed() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.sql("INSERT INTO orders VALUES ('a', 5, 1), ('b', 1, 1)");
    terminal.run("guard seed pipeline.yaml --version missing");
    terminal.run("guard seed pipeline.yaml --version id");
    terminal.run("guard seed pipeline.yaml");
    terminal.run("guard seed pipeline.yaml --json");
    terminal.run("explain pipeline.yaml a");
    terminal.note("The version is now the offset.");
    terminal.edit("pipeline.yaml", "value.version", "offset");
    terminal.run("guard seed pipeline.yaml");
    terminal.note("The contract now has an id.");
    terminal.write_pipeline(&["mode: every", "id: value.event"]);
    terminal.run("guard seed pipeline.yaml");
    terminal.assert_golden("guard-seed");
}

#[test]
fn migrate() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.note("The store has no keylane tables.");
    terminal.run_with_input("migrate pipeline.yaml", "no");

    terminal.note("The store has format 1.");
    terminal.sql(&std::fs::read_to_string(repository("tests/compatibility/1/sqlite.sql")).unwrap());
    terminal.run("migrate pipeline.yaml --print");
    terminal.run_with_input("migrate pipeline.yaml", "yes");
    terminal.run("migrate pipeline.yaml");
    terminal.run("migrate pipeline.yaml --print");
    terminal.run("migrate pipeline.yaml --json");

    terminal.note("The store has the format of a later release.");
    terminal.sql("INSERT INTO keylane_schema VALUES (1000)");
    terminal.run("migrate pipeline.yaml");
    terminal.assert_golden("migrate");
}
