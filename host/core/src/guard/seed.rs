//! `keylane guard seed`: starts guard rows at the versions that a table already has.

use std::cmp::Ordering::Greater;
use std::collections::{BTreeMap, HashMap};

use super::{AppliedVersion, GuardRow, Writes};
use crate::{Key, Version};

/// Raises each key's guard row to the given version. A row that is at that version or higher is not changed.
pub fn seed(versions: &BTreeMap<Key, Version>, mut rows: HashMap<Key, GuardRow>) -> Writes {
    let mut writes = Writes::default();
    for (key, version) in versions {
        let applied = Some(AppliedVersion::seed(version.clone()));
        let is_lower = |old: &AppliedVersion| version.compare(&old.version) == Some(Greater);
        match rows.remove(key) {
            None => writes.guard_inserts.push((key.clone(), GuardRow { applied, ..GuardRow::default() })),
            Some(row) if row.applied.as_ref().is_none_or(is_lower) => {
                writes.guard_updates.push((key.clone(), GuardRow { applied, ..row }));
            }
            Some(_) => {}
        }
    }
    writes
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Outcome::{self, Applied, Stale};
    use crate::contract::Mode;
    use crate::fixtures::{contract, entry, identify, message};
    use crate::guard::held::Owner;
    use crate::guard::memory::Store;
    use crate::guard::{Disposition, OnConflict, Rules, judge};
    use crate::record::version::Part;
    use crate::record::{Body, Change};

    fn version(number: i128) -> Version {
        Version::from_iter([Part::Integer(number)])
    }

    #[test]
    fn a_seed_never_lowers_a_row() {
        let row = |number| GuardRow {
            applied: Some(AppliedVersion::seed(version(number))),
            has_queue: true,
            ..GuardRow::default()
        };
        let rows =
            [("lower", 4), ("equal", 5), ("higher", 6)].map(|(key, number)| (Key::new(&[key]), row(number)));
        let versions = ["lower", "equal", "higher", "new"].map(|key| (Key::new(&[key]), version(5)));
        let writes = seed(&versions.into(), rows.into());
        assert_eq!(writes.guard_updates, [(Key::new(&["lower"]), row(5))]);
        assert_eq!(writes.guard_inserts.len(), 1);
    }

    enum Event {
        Upsert(i128),
        Delete(i128),
        Tombstone,
    }

    /// Judges `events` one at a time, for a key that is seeded at version 5, and expects each outcome.
    #[track_caller]
    fn expect_after_seed(mode: Mode, events: &[(Event, Outcome)]) {
        let contract = contract(&["key"], &["value.v"]);
        let rules = Rules { mode, ..Rules::new(&contract, OnConflict::Hold, Owner(1), Duration::ZERO) };
        let mut store = Store::default();
        store.write(seed(&[(Key::new(&["k"]), version(5))].into(), HashMap::new()));
        for (offset, (event, outcome)) in (0..).zip(events) {
            let value =
                if let Event::Upsert(number) = event { Some(format!(r#"{{"v":{number}}}"#)) } else { None };
            let mut record = identify(&contract, message(0, offset, 0, value.as_deref()));
            if let (Event::Delete(number), Body::Valid { change, .. }) = (event, &mut record.body) {
                *change = Change::Delete { version: Some(version(*number)), flagged_row: None };
            }
            let entries = [entry(record)];
            let judgement = judge(&entries, store.snapshot(&entries, mode), &rules);
            assert_eq!(judgement.dispositions, [Disposition::Done(*outcome)], "at offset {offset}");
            store.write(judgement.writes);
        }
    }

    #[test]
    fn the_seeded_version_is_stale_but_can_be_deleted() {
        expect_after_seed(Mode::Latest, &[(Event::Upsert(5), Stale), (Event::Delete(5), Applied)]);
        expect_after_seed(Mode::Every, &[(Event::Upsert(5), Stale)]);
        expect_after_seed(Mode::Sequence, &[(Event::Upsert(2), Stale)]);
    }

    /// The seeded version may have created the row again after the tombstone.
    #[test]
    fn a_tombstone_does_not_count_as_a_delete_of_the_seeded_version() {
        expect_after_seed(Mode::Latest, &[(Event::Tombstone, Applied), (Event::Upsert(5), Applied)]);
    }
}
