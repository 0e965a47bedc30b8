//! Records that the guard admitted, and that the target kept out because its row has a higher version.
//!
//! That happens when another writer is ahead of keylane, as during a cutover or after `guard reset`.

use std::collections::{HashMap, HashSet};

use super::{AppliedChange, Disposition, Entry, GuardRow, Judgement, Writes};
use crate::{Key, Outcome};

impl Judgement<'_> {
    /// Makes the `kept_out` entries stale, and with them the entries that they superseded.
    ///
    /// Returns corrections to the judgement's guard rows, which say that those records were applied.
    pub fn keep_out(&mut self, entries: &[Entry], kept_out: &[usize]) -> Writes {
        let kept_out: HashSet<usize> = kept_out.iter().copied().collect();
        // For each key, whether its last record in order was kept out.
        let in_order = self.admitted.iter().filter(|admitted| !admitted.admission.forced);
        let ends_stale: HashMap<&Key, bool> =
            in_order.map(|admitted| (admitted.key(), kept_out.contains(&admitted.entry))).collect();
        let is_behind_target = |key: &Key| ends_stale.get(key) == Some(&true);

        for (index, (entry, disposition)) in entries.iter().zip(&mut self.dispositions).enumerate() {
            let is_superseded = *disposition == Disposition::Done(Outcome::Superseded);
            if kept_out.contains(&index)
                || (is_superseded && entry.record.lane().is_some_and(is_behind_target))
            {
                *disposition = Disposition::Done(Outcome::Stale);
                self.stale_updates.push(index);
            }
        }

        let written = self.writes.guard_inserts.iter().chain(&self.writes.guard_updates);
        let mut guard_updates: Vec<(Key, GuardRow)> =
            written.filter(|(key, _)| is_behind_target(key)).cloned().collect();
        guard_updates.sort_by(|(a, _), (b, _)| a.cmp(b));
        for applied in guard_updates.iter_mut().filter_map(|(_, row)| row.applied.as_mut()) {
            applied.change = AppliedChange::Seed;
        }
        Writes { now: self.writes.now, guard_updates, ..Writes::default() }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::fixtures::{contract, entries};
    use crate::guard::held::Owner;
    use crate::guard::{OnConflict, Rules, Snapshot, judge};

    #[test]
    fn a_record_that_is_kept_out_is_stale_and_so_are_those_that_it_superseded() {
        let values = [(1, 1), (1, 2), (2, 1), (2, 2)].map(|(id, v)| format!(r#"{{"id":{id},"v":{v}}}"#));
        let entries = entries(&values);
        let contract = contract(&["value.id"], &["value.v"]);
        let rules = Rules::new(&contract, OnConflict::Hold, Owner(1), Duration::ZERO);
        let mut judgement = judge(&entries, Snapshot::default(), &rules);

        let corrections = judgement.keep_out(&entries, &[1]).guard_updates;
        let outcomes = [Outcome::Stale, Outcome::Stale, Outcome::Superseded, Outcome::Applied];
        assert_eq!(judgement.dispositions, outcomes.map(Disposition::Done));
        let [(key, row)] = &corrections[..] else { panic!("{corrections:?}") };
        assert_eq!(*key, Key::new(&["1"]));
        assert!(row.applied.as_ref().unwrap().is_kept_out());
    }
}
