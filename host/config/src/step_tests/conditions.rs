//! Filters, `when` and routes.

use keylane_core::record::message::Header;

use super::*;

#[test]
fn comparisons_and_patterns_mean_the_same_in_the_filter_and_in_a_step() {
    for (source, wanted, unwanted) in [
        ("filter: { value.a: { gt: 9007199254740992 } }", "9007199254740993", "9007199254740992"),
        ("filter: { value.a: { gte: 9, lt: 10.5 } }", r#""10""#, "10.50"),
        ("filter: { value.a: { lte: 0 } }", "-0.1", "null"),
        (
            "filter: { value.a: { gte: 2026-03-01 } }",
            r#""2026-02-28T23:00:00-01:00""#,
            r#""2026-03-01T00:30:00+01:00""#,
        ),
        ("filter: { value.a: { lt: m } }", r#""abc""#, r#""m""#),
        ("filter: { value.a: { matches: ['eu-.*', us] } }", r#""us""#, r#""xeu-1""#),
        ("filter: { value.a: { not: { matches: '.*@test' } } }", "null", r#""a@test""#),
        ("filter: { value.a: { in: [1, 2], not: 2 } }", "1.0", "2"),
        ("filter: { value.a.b: { exists: true } }", r#"{"b":null}"#, "null"),
    ] {
        for (value, is_wanted) in [(wanted, true), (unwanted, false)] {
            let value = format!(r#"{{"a":{value}}}"#);
            for record in [Setup { source, ..PLAIN }.record("", &value), PLAIN.record(source, &value)] {
                assert_eq!(!record.filtered, is_wanted, "{source} on {value}");
            }
        }
    }
}

#[test]
fn the_filter_sees_what_was_sent_and_a_step_sees_the_earlier_steps() {
    let filtering = Setup { source: "filter: { value.a: 1, topic: events }", ..PLAIN };
    let steps = "{ rename: { a: b } }, { route: { match: 'ev(.*)', to: $1 } }, { filter: { value.b: 1, topic: ents } }";
    assert_eq!(result(&filtering.record(steps, r#"{"a":1}"#)), r#"{"b":1}"#);
    assert_eq!(result(&filtering.record("cast: { a: integer }", r#"{"a":"x"}"#)), "ignored");
    expect(&[("{ cast: { a: integer } }, { filter: { value.a: 1 } }", r#"{"a":"x"}"#, "!is not a number")]);
}

#[test]
fn when_chooses_the_records_of_a_step() {
    let steps = "{ set: { a: 1 }, when: { header.h: { exists: true } } }, { set: { b: 2 }, when: { topic: { matches: 'x.*' } } }";
    assert_eq!(result(&PLAIN.record(steps, "{}")), "{}");
    let with_header = Message { headers: vec![Header { name: "h".into(), value: None }], ..sent("{}") };
    assert_eq!(result(&PLAIN.decode(steps, with_header)), r#"{"a":1}"#);
    assert_eq!(result(&PLAIN.decode("filter: { tombstone: false }", tombstone("k"))), "ignored");
    assert_eq!(result(&PLAIN.decode("filter: { value.a: 1 }", tombstone("k"))), "delete");
}

#[test]
fn a_dropped_record_takes_its_number_in_a_sequence() {
    let record = Setup { mode: Mode::Sequence, ..BY_ID }
        .record("{ filter: { value.a: 1 } }, { rename: { n: v } }", r#"{"id":7,"n":2}"#);
    assert!(record.filtered && record.lane().is_some());
}

#[test]
fn routes_change_the_topic_in_order() {
    for (steps, topic) in [
        ("route: { match: 'e(?<rest>.*)s', to: '$1_$rest$$' }", "vent_vent$"),
        ("route: { match: event, to: x }", "events"),
        ("{ route: { match: '.*', to: a.$0 } }, { route: { match: 'a\\.(.)(.*)', to: $2$1 } }", "ventse"),
        ("route: { match: '.*', to: $0-$timestamp, timestamp: yyyyMMdd }", "events-19700101"),
    ] {
        let decoder = Setup { key: &["topic"], ..PLAIN }.load(steps).unwrap();
        for _ in 0..2 {
            let record = decoder.decode(sent("{}")).remove(0);
            assert_eq!((record.topic(), key(&record).as_str()), (topic, topic));
        }
    }
}

#[test]
fn merged_topics_keep_their_own_places() {
    let decoder = Setup { key: &["topic", "partition", "offset"], ..PLAIN }
        .load("route: { match: '.*', to: all }")
        .unwrap();
    let record = decoder.decode(sent("{}")).remove(0);
    assert_eq!((record.topic(), key(&record).as_str()), ("all", r#"["events","3","9"]"#));
    assert!(decoder.stored_contract().transform.is_empty());
}
