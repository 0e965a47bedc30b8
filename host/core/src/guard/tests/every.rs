//! Rare cases of mode `every`, judged one record at a time without an engine.

use std::time::Duration;

use crate::Outcome::{Applied, Duplicate, Held, Ignored, Stale};
use crate::contract::{Declaration, Mode};
use crate::fixtures::{entry, identify, message};
use crate::guard::held::{Owner, Reason, Request};
use crate::guard::memory::Store;
use crate::guard::operator::RowChange;
use crate::guard::{Disposition, Entry, LastAttempt, OnConflict, Origin, Rules, judge};
use crate::record::{Body, Change};
use crate::{Contract, Message, Outcome, Record};

fn contract() -> Contract {
    Contract::new(Declaration { mode: Mode::Every, ..Declaration::new(&["key"], &["value.v"]) }).unwrap()
}

/// A value that has a `delete` field is a delete with a version.
fn decode(message: Message) -> Record {
    let is_delete = String::from_utf8_lossy(message.value.as_ref().unwrap()).contains("delete");
    let mut record = identify(&contract(), message);
    if is_delete && let Body::Valid { change, .. } = &mut record.body {
        *change = Change::Delete { version: change.version().cloned(), flagged_row: None };
    }
    record
}

fn read(offset: i64, value: &str) -> Entry {
    entry(decode(message(0, offset, offset, Some(value))))
}

/// Returns the outcome, and the versions of the receipts that were saved.
fn run(store: &mut Store, entry: Entry) -> (Outcome, Vec<String>) {
    let entries = [entry];
    let rules = Rules::new(&contract(), OnConflict::Hold, Owner(1), Duration::ZERO);
    let judgement = judge(&entries, store.snapshot(&entries, Mode::Every), &rules);
    let [Disposition::Done(outcome)] = judgement.dispositions[..] else { panic!("{judgement:?}") };
    let receipts = judgement.writes.receipts.iter();
    let versions = receipts.map(|receipt| receipt.applied.as_ref().unwrap().version.to_string()).collect();
    store.write(judgement.writes);
    (outcome, versions)
}

fn run_first_due(store: &mut Store) -> (Outcome, Vec<String>) {
    let due = store.due_rows(false).remove(0);
    let origin = Origin::Held(due.row);
    run(store, Entry::new(due.into_record(|message| vec![decode(message)]), origin))
}

#[test]
fn a_delete_of_the_same_version_does_not_replace_a_skipped_upsert() {
    let store = &mut Store::default();
    let last_attempt = Some(Box::new(LastAttempt::Rejected("bad".into())));
    assert_eq!(run(store, Entry { last_attempt, ..read(0, r#"{"v":2}"#) }).0, Held(Reason::Failed));
    assert_eq!(run(store, read(1, r#"{"v":2,"delete":1}"#)).0, Held(Reason::Waiting));
    store.change_rows(Reason::Failed, RowChange::Skip);
    assert_eq!(run_first_due(store), (Ignored, vec!["2".into()]));
    assert_eq!(run_first_due(store).0, Applied);
    assert_eq!(run(store, read(2, r#"{"v":2}"#)).0, Duplicate);
}

#[test]
fn the_receipt_of_a_forced_record_is_pruned_at_the_keys_version() {
    let store = &mut Store::default();
    assert_eq!(run(store, read(0, r#"{"v":5}"#)).0, Applied);
    assert_eq!(run(store, read(1, r#"{"v":3}"#)).0, Held(Reason::Late));
    store.change_rows(Reason::Late, RowChange::SetRequest(Request::Force));
    assert_eq!(run_first_due(store), (Applied, vec!["5".into()]));
    store.prune();
    assert_eq!(run(store, read(2, r#"{"v":3}"#)).0, Stale);
    assert_eq!(run(store, read(3, r#"{"v":4}"#)).0, Stale);
}
