//! The WASM host: grants, limits, and plugins that misbehave.

use std::process::Command;

use keylane_harness::{Process, Server, on_servers, until};
use serde_json::{Value, json};

use crate::outages::deadlock_winner;
use crate::{BINARY, COLUMNS, effects, probe, record, repository, table};

/// A record that triggers an action of the probe, between two good records.
fn around(act: &str) -> [Value; 3] {
    [record(1, 1), json!({ "id": 2, "v": 1, "act": act }), record(3, 1)]
}

#[test]
fn the_committed_plugins_are_built_from_their_sources() {
    Process::start(Command::new(repository("scripts/build-plugins")).arg("--check"), "").wait().expect(0, "");
}

fn a_failure_rolls_the_call_back_and_holds_only_its_record(server: Server) {
    for (act, error) in [
        ("reject", "the probe was told to reject"),
        ("panic", "the probe was told to panic\n  in keylane_probe::misbehave"),
        ("hoard", "it needs more than limits.plugin_memory, 16 MiB"),
        ("loop", "it ran for longer than limits.call_timeout, 2s"),
        ("swallow INSERT INTO strict_table VALUES (NULL)", "strict_column"),
    ] {
        let (database, pipeline) = probe(server);
        database.run("CREATE TABLE strict_table (strict_column INT NOT NULL)");
        let timeout = if act == "loop" { "2s" } else { "30s" };
        let pipeline = pipeline
            .set("errors/attempts", 2)
            .set("limits", json!({ "plugin_memory": "16MiB", "call_timeout": timeout }));
        assert_eq!(pipeline.feed(&around(act)), "2 applied, 1 held", "{act}");
        assert_eq!(effects(&database), ["1|1", "3|1"], "{act}");
        pipeline.expect_held(&[("failed 2", error)]);
    }
}

on_servers!(all: a_failure_rolls_the_call_back_and_holds_only_its_record);

#[test]
fn a_configuration_error_stops_the_pipeline_and_holds_nothing() {
    for (act, error) in [
        ("fatal", "the probe was told to stop"),
        ("blame a stranger", "a failure of record 4294967295"),
        ("describe secrets", r#"the table "secrets", which is not among its contract's needs"#),
        ("swallow COMMIT", "a plugin's SQL must start with one of SELECT"),
        (
            "execute SELECT nothing FROM effects",
            if Server::usual().speaks_mysql() { "Unknown column 'nothing'" } else { "error 42703" },
        ),
    ] {
        let (database, pipeline) = probe(Server::usual());
        pipeline.start_on(&around(act)[1..2]).wait().expect(1, error);
        assert_eq!((effects(&database), pipeline.held()), (vec![], vec![]), "{act}");
        assert_eq!(pipeline.feed(&[record(2, 1)]), "1 applied");
    }
}

#[test]
fn a_flood_of_logs_is_cut_and_forges_no_line() {
    let (_database, pipeline) = probe(Server::Sqlite);
    for (act, line) in [("flood", r"plugin: line 0\nforged"), ("print", "plugin: printed")] {
        let records = [json!({ "id": act, "v": 1, "act": act })];
        let run = pipeline.start_on(&records).wait().expect(0, "the rest are dropped");
        assert!(run.stderr.contains(line) && run.stderr.lines().count() < 5_000, "{}", run.stderr);
        assert_eq!(run.outcomes(), "1 applied");
    }
}

#[test]
fn a_plugin_that_cannot_start_is_refused() {
    for (setting, act, error) in [
        ("on_describe", "loop", "stopped in `describe`: it ran for longer"),
        ("on_describe", "describe effects", "not among its contract's needs"),
        ("on_open", "loop", "stopped in `open`: it ran for longer"),
        ("on_open", "hoard", "it needs more than limits.plugin_memory"),
        ("on_open", "panic", "the probe was told to panic"),
        ("on_open", "execute DELETE FROM effects", "the plugin writes in `open`"),
    ] {
        let (_database, pipeline) = probe(Server::Sqlite);
        pipeline
            .config(setting, act)
            .set("limits/call_timeout", "2s")
            .start_on(&[record(1, 1)])
            .wait()
            .expect(2, error);
    }
}

#[test]
fn a_table_that_the_plugin_needs_must_exist_at_the_start() {
    let (database, pipeline) = probe(Server::usual());
    database.run("DROP TABLE effects");
    pipeline.start_on(&[record(1, 1)]).wait().expect(2, "create it first");
}

#[test]
fn a_file_that_is_not_a_plugin_is_refused() {
    let (database, pipeline) = probe(Server::Sqlite);
    let pipeline = pipeline.set("plugin/use", "mine.wasm");
    pipeline.command("validate {}").expect(2, "Name a bundled plugin (table");
    let whole = std::fs::read(repository("tests/probe/probe.wasm")).unwrap();
    for (bytes, error) in [
        (b"#!/bin/sh".as_slice(), "it is not a WebAssembly binary"),
        (&whole[..whole.len() / 2], "truncated"),
        (b"\0asm\x01\0\0\0", "it doesn't implement the world keylane:sink"),
        (b"\0asm\x0d\0\x01\0", "it doesn't implement the world keylane:sink"),
    ] {
        std::fs::write(database.folder().join("mine.wasm"), bytes).unwrap();
        pipeline.command("validate {}").expect(2, error);
    }
}

#[test]
fn an_unknown_extension_is_refused_only_if_it_is_required() {
    let (_database, pipeline) = probe(Server::Sqlite);
    let pipeline = pipeline.config("extensions", json!({ "future": "1" }));
    pipeline.command("plugin inspect {}").expect(0, "");
    let pipeline = pipeline.config("extensions", json!({ "required:future": "1" }));
    pipeline.command("validate {}").expect(2, r#"it requires the extension "future", which this release"#);
}

#[test]
fn a_contract_with_no_key_or_no_version_is_refused() {
    for term in ["key", "version"] {
        let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
        pipeline
            .config(term, json!([]))
            .command("validate {}")
            .expect(2, &format!("the contract has no {term}"));
    }
}

fn a_deadlock_that_the_plugin_catches_still_commits_nothing_of_its_call(server: Server) {
    let (database, pipeline) = probe(server);
    database.run("CREATE TABLE locks (id INT PRIMARY KEY); INSERT INTO locks VALUES (0)");
    let mut deadlock_winner = deadlock_winner(&database);
    deadlock_winner.run("DELETE FROM locks WHERE id = 0");
    let instance = pipeline.start_on(&around("swallow DELETE FROM locks WHERE id = 0")[1..2]);
    until("the plugin waits for the row", || database.is_running("DELETE FROM locks%"));
    // This statement waits for the row that the plugin has inserted. The row is rolled back before the
    // statement returns.
    if server == Server::Postgres {
        deadlock_winner.run("LOCK TABLE effects");
    }
    assert_eq!(deadlock_winner.rows("SELECT k FROM effects FOR UPDATE"), [""; 0]);
    deadlock_winner.run("ROLLBACK");
    assert_eq!(instance.wait().outcomes(), "1 applied");
    assert_eq!(effects(&database), ["2|1"]);
}

on_servers!(remote: a_deadlock_that_the_plugin_catches_still_commits_nothing_of_its_call);

#[test]
fn a_compiled_plugin_is_cached_privately() {
    use std::os::unix::fs::PermissionsExt;

    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let mut command = Command::new(BINARY);
    command.arg("run").arg(&pipeline.file).args(["--input", "-"]).env("XDG_CACHE_HOME", database.folder());
    Process::start(&mut command, "").wait().expect(0, "");
    let cache = database.folder().join("keylane");
    assert_eq!(cache.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_ne!(cache.join("modules").read_dir().unwrap().count(), 0);
}
