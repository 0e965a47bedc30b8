//! `plugin test`, on fenced plugins and targets that are right, and on those that are wrong on purpose.

use keylane_harness::{Database, Pipeline};
use serde_json::{Value, json};

use super::{Target, fenced};
use crate::record;

const REFUSAL: &str = r#"{"fence": 5000, "status": 412, "body": "5000"}"#;
const VERDICT: &str = "the plugin declares a fence, but does not honour it";

/// The sample has three keys. Its last line deletes the first.
fn trial(target: &Target, answers: &str) -> (Database, Pipeline) {
    let (database, pipeline) = fenced(&target.endpoint.url);
    let delete = json!({ "$message": { "key": { "id": 1 }, "value": null } });
    let lines = [record(1, 1), record(2, 1), record(1, 2), record(3, 1)].map(|line| format!("{line}\n"));
    std::fs::write(database.folder().join("events.jsonl"), format!("{}{delete}\n", lines.concat())).unwrap();
    std::fs::write(database.folder().join("answers.jsonl"), answers).unwrap();
    (database, pipeline)
}

/// The JSON report on the fences.
#[track_caller]
fn passes(pipeline: &Pipeline, flags: &str) -> Value {
    let run = pipeline.command(format!("plugin test {{}} --runs 10 --json {flags}").trim_end());
    assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
    run.json().remove(0)["fences"].take()
}

#[track_caller]
fn fails(pipeline: &Pipeline, flags: &str, flaw: &str) {
    let report = pipeline.command(format!("plugin test {{}} {flags}").trim_end()).expect(1, VERDICT).stdout;
    assert!(report.contains(flaw), "{report}");
}

#[test]
fn a_plugin_that_honours_its_fence_passes_and_reaches_no_server() {
    let target = Target::new();
    let (database, pipeline) = trial(&target, "");
    assert_eq!(passes(&pipeline, ""), json!({ "flaws": [], "refused_by": null }));
    std::fs::write(database.folder().join("answers.jsonl"), REFUSAL).unwrap();
    assert_eq!(passes(&pipeline, ""), json!({ "flaws": [], "refused_by": "stand-in" }));
    assert_eq!(passes(&pipeline.config("flaw", "hex"), "")["refused_by"], "stand-in");
    assert_eq!(target.endpoint.arrivals(), 0);
}

#[test]
fn a_plugin_that_ignores_its_fence_fails_with_no_answers() {
    let target = Target::new();
    let (_database, mut pipeline) = trial(&target, "");
    for (flaw, expected) in [
        ("no fence", "line 1: its requests don't have its fence"),
        ("version for fence", "line 1: its requests don't have its fence"),
        ("no fence in a delete", "server:\n  line 5: its requests don't have its fence"),
        ("refusal is done", "line 1: it is reported as done, though the server refused it with 412"),
    ] {
        pipeline = pipeline.config("flaw", flaw);
        fails(&pipeline, "--write-to-target", expected);
    }
    assert_eq!(target.endpoint.arrivals(), 0, "a plugin with a flaw is kept from the target");
}

#[test]
fn a_plugin_that_misreports_a_scripted_refusal_fails() {
    let target = Target::new();
    let (database, mut pipeline) = trial(&target, REFUSAL);
    for (flaw, expected) in [
        ("refusal is done", "line 1: a late request with a lower fence is reported as done"),
        ("refusal is a failure", "line 1: a late request with a lower fence is reported as failed"),
        ("refuses the first", "in a batch of 3, a late request with a lower fence is reported as failed"),
    ] {
        pipeline = pipeline.config("flaw", flaw);
        fails(&pipeline, "", expected);
    }
    std::fs::write(database.folder().join("answers.jsonl"), r#"{"fence": 5, "method": "POST"}"#).unwrap();
    fails(&pipeline, "", "none of its requests matches an answer that has a `fence`");
}

#[test]
fn a_real_target_must_refuse_a_lower_fence_and_no_other() {
    let target = Target::new();
    let ahead = target.run_ahead("2");
    let (_database, pipeline) = trial(&target, "");
    assert_eq!(passes(&pipeline, "--write-to-target"), json!({ "flaws": [], "refused_by": "target" }));
    assert!(target.fence_of("2") > ahead);

    let accepts_all = Target::refusing(|_, _, _| false);
    let refuses_equal = Target::refusing(|_, fence, kept| fence <= kept);
    let revives_deleted = Target::refusing(|call, fence, kept| fence < kept && call.repeats < 3);
    let mut pipeline = pipeline;
    for (target, expected) in [
        (accepts_all, "line 1: a late request with a lower fence is reported as done"),
        (refuses_equal, "line 1: it fails with an equal fence"),
        (revives_deleted, "target:\n  line 5: a late request with a lower fence is reported as done"),
    ] {
        pipeline = pipeline.config("fenced", target.endpoint.url.as_str());
        fails(&pipeline, "--write-to-target", expected);
    }

    let unfenced = pipeline.config("fenced", Value::Null);
    unfenced.command("plugin test {} --write-to-target").expect(2, "this plugin is not fenced");
}

#[test]
fn the_bundled_plugins_pass_with_no_server() {
    let target = Target::new();
    let (_database, mut pipeline) = trial(&target, "");
    let server = target.endpoint.url.trim_start_matches("http://").trim_end_matches("/hook");
    let nodes = [format!("http://{server}"), format!("http://{}", server.replace("127.0.0.1", "localhost"))];
    for (name, mut config, refused_by) in [
        ("elasticsearch", json!({ "url": nodes, "index": "users" }), json!("stand-in")),
        ("opensearch", json!({ "url": nodes[0], "index": "u-{topic}", "write": "merge" }), json!("stand-in")),
        ("redis", json!({ "url": format!("redis://{server}"), "name": "user:{value.id}" }), Value::Null),
    ] {
        config["key"] = json!(["value.id"]);
        config["version"] = json!(["value.v"]);
        pipeline = pipeline.set("plugin", json!({ "use": name, "config": config }));
        assert_eq!(passes(&pipeline, ""), json!({ "flaws": [], "refused_by": refused_by }), "{name}");
    }
    assert_eq!(target.endpoint.connections(), 0);
}
