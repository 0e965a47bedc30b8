//! `plugin new --transform`, `build` and `test`.

use keylane_harness::{Database, Pipeline, Project, Server};
use serde_json::{Value, json};

use super::{act, probe_wasm};
use crate::projects::scratch;
use crate::{BINARY, record, table};

/// A step's project whose build is the probe. Without its source, the project has nothing to build.
fn probe_project(database: &Database) -> Project {
    let project = Project::step(BINARY, "step", "c", database.folder());
    std::fs::remove_file(project.folder.join("plugin.c")).unwrap();
    project.write("plugin.wasm", probe_wasm());
    project
}

#[test]
fn plugin_test_fails_a_step_that_traps_changes_a_key_or_keeps_state() {
    let (database, _) = table(Server::Sqlite, "id INT");
    let project = probe_project(&database);
    let yaml =
        project.read("pipeline.yaml").replace("region: eu", "tag: t").replace("value.version", "value.v");
    project.write("pipeline.yaml", &yaml);
    let test = |second_line: Value| {
        project.write("events.jsonl", format!("{}\n{second_line}\n", record(1, 1)));
        project.keylane("plugin test")
    };
    let report = test(act(2, 1, "reject")).expect(0, "").stdout;
    assert!(
        report.contains(r#"line 1: {"id":1,"v":1,"x":"t"}"#) && report.contains("told to reject"),
        "{report}"
    );
    for word in ["panic", "key"] {
        test(act(2, 1, word)).expect(1, "line 2 is held, although the step did not reject it");
    }
    test(act(2, 1, "count")).expect(1, "the step is not a pure function");

    project.write("pipeline.yaml", yaml.replace("use: plugin.wasm", "use: other.wasm"));
    project.keylane("plugin test").expect(2, "needs `- use: plugin.wasm` under `transform`");
}

#[test]
fn a_step_gets_the_old_row_of_an_update_and_of_a_delete() {
    let (database, _) = table(Server::Sqlite, "id INT");
    let project = probe_project(&database);
    let yaml =
        project.read("pipeline.yaml").replace("region: eu", "tag: t").replace("value.version", "offset");
    project.write("pipeline.yaml", yaml.replace("source:", "source:\n  format: debezium"));
    let change = |op: &str, before: Value, after: Value| {
        let source = json!({ "connector": "postgresql", "db": "d", "table": "t", "lsn": 1 });
        format!("{}\n", json!({ "op": op, "before": before, "after": after, "source": source }))
    };
    let changes = [
        change("u", json!({ "id": 1 }), json!({ "id": 1 })),
        change("u", json!({ "id": 1, "act": "drop" }), json!({ "id": 1 })),
        change("d", json!({ "id": 1, "act": "describe" }), Value::Null),
    ];
    project.write("events.jsonl", changes.concat());
    let records = &project.keylane("plugin test --runs 1 --json").json()[0]["records"];
    let changed = json!(r#"{"id":1,"x":"t"}"#);
    assert_eq!([&records[0]["value"], &records[0]["before"]], [&changed, &changed]);
    assert_eq!([&records[1]["value"], &records[1]["before"]], [&changed, &Value::Null]);
    assert!(records[2]["before"].as_str().unwrap().contains(r#""x":"delete "#), "{records}");
}

/// These tests need compilers. Each compiles one component, since that takes long for Python and Go.
mod built {
    use super::*;

    /// A value that the template only passes on.
    const NESTED: &str = r#"{"a":[1.10,-0.0000001,1E+400,123456789012345678901234567890,{},[]],"b":"théière 🫖 \"<,]}\\","c":null}"#;

    /// Inserts `crash` before `anchor` in the template's `source`. `trap` is a part of the error that follows.
    fn check(language: &str, source: &str, [anchor, crash]: [&str; 2], trap: &str) {
        let project = Project::step(BINARY, &format!("step-{language}"), language, scratch());
        let template = project.read(source);
        assert_eq!(template.matches(anchor).count(), 1, "{anchor}");
        project.write(source, template.replace(anchor, &format!("{crash}{anchor}")));
        project.keylane("plugin build").expect(0, "");
        let report = project.keylane("plugin test --runs 10 --json").json().remove(0);
        let records = report["records"].as_array().unwrap();
        let outcomes: Vec<_> = records.iter().map(|record| record["outcome"].as_str().unwrap()).collect();
        assert_eq!(outcomes, ["kept", "ignored", "kept", "held", "kept"], "{report}");
        assert!(
            records[3]["error"].as_str().unwrap().ends_with("plugin.wasm: `email` must be text"),
            "{report}"
        );

        let columns = "id INT PRIMARY KEY, v INT, email TEXT, total TEXT, region TEXT, nested TEXT";
        let (database, pipeline) = table(Server::Sqlite, columns);
        let with_config = |pipeline: Pipeline, config: Value| {
            let file = project.folder.join("plugin.wasm");
            pipeline.set("transform", json!([{ "use": file, "config": config }]))
        };
        let pipeline = with_config(pipeline, json!({}));
        pipeline.command("validate {}").expect(2, "`region` is missing");

        let pipeline = with_config(pipeline, json!({ "region": "é\"\n" }));
        let lines = [
            r#"{"id":1,"v":1,"crash":true}"#.to_owned(),
            format!(
                r#"{{ "id": 2, "v": 1, "\u0065mail": "A\u00e9\ud83e\uded6@B", "total": 9007199254740993.10, "nested": {NESTED} }}"#
            ),
        ];
        assert_eq!(pipeline.feed(&lines), "1 applied, 1 held");
        pipeline.expect_held(&[("failed 1", trap)]);
        assert_eq!(
            database.rows("SELECT email, total, region, nested FROM t"),
            [format!("aé🫖@b|9007199254740993.10|é\"\n|{NESTED}")]
        );
    }

    #[test]
    fn rust() {
        let crash = r#"assert!(order.get::<bool>("crash")?.is_none(), "told to crash"); "#;
        check("rust", "src/lib.rs", ["Ok(order.into())", crash], "told to crash");
    }

    #[test]
    fn python() {
        let crash = "if 'crash' in order: return None\n        ";
        check("python", "plugin.py", ["return order", crash], "must return the new value");
    }

    #[test]
    fn typescript() {
        let crash = r#"if ("crash" in order) throw new Error("told to crash"); "#;
        check("js", "plugin.ts", ["if (order.test ===", crash], "told to crash");
    }

    #[test]
    fn go() {
        let crash = r#"if order["crash"] != nil { return nil, nil }; "#;
        check("go", "plugin.go", ["return order, nil", crash], "must return the new value");
    }

    #[test]
    fn c() {
        let crash = r#"if (keylane_field(order, "crash")) __builtin_trap(); "#;
        check("c", "plugin.c", ["return keylane_changed(", crash], "  in keylane_apply");
    }
}
