//! `Filter`, and Confluent's `TombstoneHandler`.

use super::Transform;
use super::predicates::{Predicate, Test};
use crate::draft::{Draft, Unwrap};
use crate::yaml::Map;

pub fn records(transform: &mut Transform<'_>) {
    match transform.predicate.take() {
        None => transform.settings.refuse("predicate", "with no predicate, a Filter drops every record"),
        Some(Predicate { test: Test::Tombstone | Test::Delete, is_negated: false }) => {
            drop_tombstones(transform.draft)
        }
        Some(Predicate { test, is_negated }) => {
            let kept = Predicate { test, is_negated: !is_negated };
            if let Some(topics) = &mut transform.draft.topics {
                topics.retain(|topic| kept.holds_for(topic) != Some(false));
            }
            transform.draft.steps.push(Map::of("filter", kept.condition()));
        }
    }
}

pub fn tombstones(transform: &mut Transform<'_>) {
    if transform.settings.choice("behavior", &[("warn", false), ("ignore", false), ("fail", true)]) {
        transform.settings.warn("behavior", "keylane skips a tombstone, and doesn't stop");
    }
    if transform.predicate.is_some() {
        transform.settings.refuse("predicate", "keylane ignores either all tombstones or none");
    }
    drop_tombstones(transform.draft);
}

fn drop_tombstones(draft: &mut Draft) {
    draft.drops_tombstones = true;
    draft.unwrap = draft.unwrap.map(|unwrap| match unwrap {
        Unwrap::Tombstone | Unwrap::Drop => Unwrap::Drop,
        Unwrap::Rewrite | Unwrap::RewriteThenTombstone => Unwrap::Rewrite,
    });
}
