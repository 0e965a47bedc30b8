//! What `validate` says of a source's settings.

use keylane_harness::{Event, Topic};
use serde_json::json;

use super::{NONE, Stream, binlog, envelope, envelope_of, maxwell, row, wal};

#[track_caller]
fn expect_warnings(stream: &Stream, expected: &[&str]) {
    let finished = stream.pipeline.command("validate {} --json");
    assert!(expected.iter().all(|part| finished.stderr.contains(part)), "{}", finished.stderr);
    let report = finished.json().remove(0);
    assert_eq!(report["valid"], true);
    let warnings = report["warnings"].as_array().unwrap();
    let are_expected =
        expected.iter().all(|part| warnings.iter().any(|warning| warning.as_str().unwrap().contains(part)));
    assert!(warnings.len() == expected.len() && are_expected, "{warnings:#?}");
}

#[test]
fn validate_warns_of_what_the_last_messages_show() {
    let stream = Stream::new("debezium", "source.position");
    stream.topic.send([envelope_of("u", wal(1, 10, 100), NONE, row(1, "a"))]);
    expect_warnings(&stream, &[]);

    let stream = stream.set("source/filter", json!({ "value.x": "a" }));
    let moved = envelope(wal(2, 150, 200), NONE, row(2, "__debezium_unavailable_value"));
    stream.topic.send([moved, envelope(binlog(1, -41, 0, 1), NONE, row(3, "a"))]);
    expect_warnings(
        &stream,
        &["binlog_legacy_event_pos=ON", "gtid_mode=ON", "is held. Set REPLICA IDENTITY FULL", "TOASTed"],
    );

    let stream = Stream::new("maxwell", "source.position");
    stream.topic.send([maxwell("insert", "bin.000001:40", 1, row(1, "a"), NONE)]);
    expect_warnings(&stream, &["output_xoffset=true", "output_server_id=true"]);

    let stream = Stream::new("connect-json", "value.__lsn");
    let schema = json!({ "type": "struct", "fields": [{ "field": "x", "type": "string", "optional": true, "default": "a" }] });
    stream.topic.send([Event::new(json!({ "schema": schema, "payload": row(1, "a") }))]);
    expect_warnings(&stream, &["not commit order", "replace.null.with.default=false"]);
}

#[test]
fn validate_warns_of_a_topics_settings() {
    let topic =
        Topic::with_settings(1, &[("cleanup.policy", "compact"), ("unclean.leader.election.enable", "true")]);
    let stream = Stream::new("debezium", "source.position").set("source/topics", [topic.name.as_str()]);
    expect_warnings(&stream, &["min.compaction.lag.ms", "unclean.leader.election.enable"]);
    expect_warnings(
        &stream.set("source/format", "json").set("plugin/config/version", "offset"),
        &["unclean.leader.election.enable"],
    );
}
