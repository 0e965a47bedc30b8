//! Edge cases of an audit. `tests/e2e/audit.rs` covers each cause with a real topic.

use keylane_core::contract::Mode;
use keylane_core::fixtures::{contract, identify, message};

use super::*;

/// Each record is a key and a version.
fn audit(limits: Limits, records: impl IntoIterator<Item = (u64, u64)>) -> Report {
    let contract = contract(&["value.id"], &["value.v"]);
    let mut audit = Audit::new(contract.clone(), limits);
    for (offset, (id, v)) in (0..).zip(records) {
        audit.add(&identify(
            &contract,
            message(0, offset, offset, Some(&format!(r#"{{"id":{id},"v":{v}}}"#))),
        ));
        assert!(audit.key_bytes <= limits.key_bytes && audit.events.len() <= limits.events);
    }
    audit.report(&[("events".to_owned(), 1)].into(), true)
}

fn counts(report: &Report) -> Vec<(Cause, u64, u64)> {
    report.findings.iter().map(|finding| (finding.cause, finding.count, finding.of)).collect()
}

#[test]
fn versions_that_are_times_have_no_gaps() {
    let report = audit(Limits::default(), (0..100).map(|n| (n % 10, 1_700_000_000 + 7 * n)));
    assert_eq!((counts(&report), report.mode), (vec![], Mode::Latest));
}

#[test]
fn a_repeat_of_an_old_version_is_a_duplicate_and_not_disorder() {
    let report = audit(Limits::default(), [(1, 1), (1, 3), (1, 1), (1, 2)]);
    assert_eq!(
        (counts(&report), report.mode),
        (vec![(Cause::Duplicates, 1, 4), (Cause::OutOfOrder, 1, 4)], Mode::Sequence)
    );
}

#[test]
fn a_sample_keeps_the_rates_and_still_finds_a_truncated_key_hot() {
    let limits = Limits { key_bytes: 100_000, events: 2_000, events_per_key: 100 };
    let keys = (1..=5_000).flat_map(|id| [(id, 1), (id, 2), (id, 2), (id, 3)]);
    let report = audit(limits, keys.chain((1..=5_000).map(|v| (0, v))));
    let [(Cause::Duplicates, duplicates, examined), (Cause::HotKeys, 4_975..=5_000, 25_000)] =
        counts(&report)[..]
    else {
        panic!("{report:?}")
    };
    assert!(report.sample >= 16 && (4 * duplicates..=4 * duplicates + 100).contains(&examined), "{report:?}");
}
