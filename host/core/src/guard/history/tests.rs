//! Histories of one key, whose guard row the real guard has written.

use std::time::Duration;

use super::*;
use crate::contract::Mode;
use crate::fixtures::{contract, identify, message};
use crate::guard::OnConflict;
use crate::guard::held::Owner;
use crate::guard::memory::Store;

fn rules() -> Rules {
    Rules::new(&contract(&["key"], &["value.v"]), OnConflict::Hold, Owner(1), Duration::ZERO)
}

/// One entry for each word: `2ab` is version 2 with the fields `a` and `b`, and `-` is a tombstone.
fn entries(words: &str) -> Vec<Entry> {
    let contract = contract(&["key"], &["value.v"]);
    let entry = |(offset, word): (i64, &str)| {
        let (version, fields) = word.split_at(1);
        let fields: String = fields.chars().map(|name| format!(r#","{name}":{offset}"#)).collect();
        let value = (version != "-").then(|| format!(r#"{{"v":{version}{fields}}}"#));
        entry(identify(&contract, message(0, offset, 0, value.as_deref())))
    };
    (0..).zip(words.split(' ')).map(entry).collect()
}

fn store_after(entries: &[Entry]) -> Store {
    let mut store = Store::default();
    store.write(judge(entries, store.snapshot(entries, Mode::Latest), &rules()).writes);
    store
}

/// The offsets that make the row, with `?` after an uncertain one. The guard has judged the first `judged` records,
/// the group has passed the first `committed`, and retention has removed the first `removed`.
fn history(words: &str, judged: usize, committed: i64, removed: usize) -> String {
    let all = entries(words);
    let log =
        LogState { committed: Offset(committed), end: Offset(all.len() as i64), is_whole: removed == 0 };
    let evidence = Evidence {
        rules: &rules(),
        logs: &HashMap::from([(all[0].record.message.log.id, log)]),
        was_seeded: false,
        condensed: &HashSet::new(),
        includes_released: true,
    };
    let snapshot = store_after(&all[..judged]).snapshot(&all[removed..], Mode::Latest);
    let history = histories(&all[removed..], snapshot, evidence).0.remove(0);
    let show = |step: &Step<'_>| {
        format!("{}{}", step.admitted.record().message.offset.0, if step.is_certain { "" } else { "?" })
    };
    let mut parts = match &history.expectation {
        Expectation::Records(steps) => steps.iter().map(show).collect(),
        Expectation::Presence { exists, .. } => vec![format!("exists={exists}")],
        Expectation::Unknown => Vec::new(),
    };
    let flags = [(history.is_pending, "pending"), (history.is_held, "held"), (history.has_missed, "missed")];
    parts.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| (*name).to_owned()));
    parts.join(" ")
}

#[test]
fn a_row_is_made_of_the_applied_records_that_no_later_record_covers() {
    assert_eq!(history("1a 2a 3a", 3, 3, 0), "2");
    assert_eq!(history("1ab 3a 2c 4a", 4, 4, 0), "0 3");
    assert_eq!(history("1ab - 2a", 3, 3, 0), "1 2");
    assert_eq!(history("1a 1a", 2, 2, 0), "0 held");
}

#[test]
fn a_record_is_pending_until_the_group_has_passed_it_and_then_missed() {
    assert_eq!(history("1a 2a", 1, 1, 0), "0 pending");
    assert_eq!(history("1a 2a", 0, 0, 0), "pending");
    assert_eq!(history("1a 2a", 2, 0, 0), "1");
    assert_eq!(history("1a 2b", 1, 2, 0), "0 1 missed");
}

#[test]
fn a_removed_record_may_have_made_the_others_stale() {
    assert_eq!(history("5a 3b 6c", 3, 3, 1), "1? 2");
    assert_eq!(history("5a 3a", 2, 2, 1), "exists=true");
    assert_eq!(history("5a - 3a", 3, 3, 2), "exists=false");
}

#[test]
fn condensing_keeps_the_current_record_and_each_last_writer() {
    let mut all = entries("1ab 2a 3c 4a 5a 6c");
    let snapshot = store_after(&all[..2]).snapshot(&all, Mode::Latest);
    let offsets = |all: &[Entry]| all.iter().map(|entry| entry.record.message.offset.0).collect::<Vec<_>>();
    condense(&mut all, &snapshot, &rules(), usize::MAX);
    assert_eq!(offsets(&all), [0, 1, 4, 5]);
    condense(&mut all, &snapshot, &rules(), 0);
    assert_eq!(offsets(&all), [1, 5]);
}
