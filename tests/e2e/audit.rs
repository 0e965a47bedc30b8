//! `keylane audit`, on topics in which each cause is planted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use keylane_harness::{Event, Pipeline, Server, Topic};
use rdkafka::Message;
use serde_json::{Value, json};

use crate::{COLUMNS, record, table};

static START: LazyLock<i64> = LazyLock::new(|| jiff::Timestamp::now().as_millisecond());

/// Runs `audit` with a store that can't be reached, because the command needs no store.
fn audit(pipeline: Pipeline, topic: &Topic) -> (Value, String) {
    let pipeline = pipeline.reading(topic).set("store/url", "${NOT_SET}");
    let report = pipeline.command("audit {} --json").json().remove(0);
    assert_eq!(topic.committed(), vec![0; topic.partitions() as usize]);
    (report, pipeline.command("audit {}").expect(0, "").stdout)
}

/// Events whose partition is chosen by librdkafka's version of Java's partitioner.
fn keyed(id: u64, version: u64) -> Event {
    Event::new(record(id, version)).key(id).on(-1).at(*START + version as i64)
}

fn clean() -> impl Iterator<Item = Event> {
    (1..=5).flat_map(|version| (0..200).map(move |id| keyed(id, version)))
}

#[test]
fn a_clean_topic_has_no_finding_though_it_ends_in_a_transactions_marker() {
    let topic = Topic::new(4);
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    topic.send_in_transaction(clean());
    let (report, text) = audit(pipeline, &topic);
    let summary = ["records", "keys", "sampled", "findings", "mode"].map(|name| report[name].clone());
    assert_eq!(summary, [json!(1_000), json!(200), json!(false), json!([]), json!("latest")]);
    assert!(text.contains("No problems were found") && text.contains("Recommended mode: `latest`"), "{text}");
}

#[test]
fn each_planted_cause_is_named_with_its_count() {
    let topic = Topic::new(4);
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    topic.send(clean());
    topic.send((0..7).map(|id| keyed(id, 2)));
    topic.send((10..13).map(|id| Event {
        value: Some(json!({ "id": id, "v": 5, "x": 1 }).to_string().into()),
        ..keyed(id, 5)
    }));
    topic.send((20..22).map(|id| keyed(id, 8)));
    topic
        .send((30..35).flat_map(|id| [keyed(id, 7), keyed(id, 6).at(*START + if id == 30 { 9 } else { 0 })]));
    topic.send((6..=500).map(|version| keyed(40, version)));
    topic.send([Event::new("{}")]);

    let (report, text) = audit(pipeline, &topic);
    let show = |finding: &Value| {
        format!("{} {}/{}", finding["cause"].as_str().unwrap(), finding["count"], finding["of"])
    };
    let findings: Vec<String> = report["findings"].as_array().unwrap().iter().map(show).collect();
    let expected = [
        "invalid 1/1518",
        "duplicates 7/1517",
        "conflicts 3/1517",
        "gaps 4/1511",
        "out_of_order 5/1517",
        "hot_keys 500/1518",
    ];
    assert_eq!(findings, expected);
    for part in [
        r#"key "20" has no version 6"#,
        "4 with an earlier timestamp",
        "1 without",
        r#"key "40" has 500"#,
        "enable.idempotence",
        "mode: `latest`",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn keys_in_several_partitions_are_traced_to_growth_only_where_that_explains_them() {
    let split = |moved: &dyn Fn(&Topic)| {
        let topic = Topic::new(6);
        let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
        topic.send(clean());
        moved(&topic);
        let mut places = BTreeMap::<_, BTreeSet<_>>::new();
        for message in topic.read(1_200) {
            places.entry(message.key().map(Vec::from)).or_default().insert(message.partition());
        }
        let (report, text) = audit(pipeline, &topic);
        let count = places.values().filter(|partitions| partitions.len() > 1).count();
        assert_eq!(
            (&report["findings"][0]["count"], &report["mode"]),
            (&json!(count), &json!("sequence")),
            "{text}"
        );
        (count, text)
    };
    let (count, text) = split(&|topic| {
        topic.grow_to(10);
        topic.send((0..200).map(|id| keyed(id, 6)));
    });
    assert!(text.contains(&format!("from 6 to 10 partitions explains {count} of them")), "{text}");
    let (_, text) = split(&|topic| topic.send((0..200).map(|id| keyed(id, 6).on(id as i32 % 6))));
    assert!(text.contains("no earlier partition count explains them"), "{text}");
}
