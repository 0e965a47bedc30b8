//! Shortcuts to the checker, for a history in which nothing is held and each version has one content.

use std::collections::BTreeSet;

use keylane_checker::{Event, History, Promise, Violation};

/// A key and a version.
pub type Effect = (String, u64);

fn check(promise: Promise, sent: &BTreeSet<Effect>, effects: &[Effect]) -> Vec<Violation> {
    let sent = sent.iter().map(|sent| (sent.clone().into(), 0)).collect();
    let effects = effects.iter().cloned().map(Event::from).collect();
    History { promise, sent, effects, ..History::default() }.check()
}

/// `effects` are in the order that they happened. Each key's versions must increase, and end at its highest
/// sent version.
pub fn check_latest(sent: &BTreeSet<Effect>, effects: &[Effect]) -> Vec<Violation> {
    check(Promise::Latest, sent, effects)
}

/// Like [`check_latest`], but no version may be missing.
pub fn check_every(sent: &BTreeSet<Effect>, effects: &[Effect]) -> Vec<Violation> {
    check(Promise::Every, sent, effects)
}

/// Parses rows of `key|version`.
pub fn parse(rows: Vec<String>) -> Vec<Effect> {
    let effect = |row: String| {
        row.rsplit_once('|').map(|(key, version)| (key.to_owned(), version.parse().unwrap())).unwrap()
    };
    rows.into_iter().map(effect).collect()
}
