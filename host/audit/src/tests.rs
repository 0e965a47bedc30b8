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

/// The example and the evidence of the finding, for `records` that follow five ordinary versions of ten keys.
fn too_high(first_version: u64, step: u64, records: &[(u64, u64)]) -> Option<String> {
    let ordinary = (0..50).map(|n| (n % 10, first_version + step * (n / 10)));
    let report = audit(Limits::default(), ordinary.chain(records.iter().copied()));
    let finding = report.findings.into_iter().find(|finding| finding.cause == Cause::TooHighVersions)?;
    Some(format!("{}: {}; {}", finding.count, finding.example, finding.evidence?))
}

#[test]
fn a_far_too_high_version_is_found_wherever_it_is_in_its_key() {
    let found = |records| too_high(1, 1, records).unwrap();
    assert_eq!(
        found(&[(3, 99_999), (3, 6), (3, 7)]),
        r#"1: key "3" has version 99999; ordinary versions go up to 7"#
    );
    assert_eq!(
        found(&[(20, 99_999), (20, 1)]),
        r#"1: key "20" has version 99999; ordinary versions go up to 5"#
    );
    assert_eq!(
        found(&[(3, 1_700_000_000), (3, 1_700_000_001), (20, 1_800_000_000)]),
        r#"2: key "3" has version 1700000000; ordinary versions go up to 5"#
    );
    // Microseconds in place of milliseconds.
    assert!(too_high(1_700_000_000_000, 60_000, &[(3, 1_700_000_300_000_000)]).is_some());
}

#[test]
fn hot_keys_idle_keys_and_late_records_have_no_too_high_version() {
    let hot_with_a_late_record: Vec<_> = (7..20_000).chain([6]).map(|version| (3, version)).collect();
    assert_eq!(too_high(1, 1, &hot_with_a_late_record), None);
    assert_eq!(too_high(1, 1, &[(20, 100_000), (20, 200_000)]), None);
    assert_eq!(too_high(1_700_000_000_000, 60_000, &[(3, 1_730_000_000_000)]), None);
}
