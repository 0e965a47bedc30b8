//! What a transaction leaves of a key once its records are judged.
//!
//! Nothing stays held for want of being noticed: a queue's head that can go is always due, so any
//! instance's sweep finds it, and one that can't says what it waits for.

use super::key::{BEHIND, KeyGuard};
use super::ledger::Ledger;
use super::{GuardRow, order};
use crate::guard::held::{HeldStatus, QueuePosition, Reason, RowId, State};

impl KeyGuard<'_, '_> {
    pub fn settle(mut self) {
        if let Some((row, head)) = self.ledger.head().map(|(row, head)| (row, head.clone())) {
            if head.awaits_retry() {
                self.relabel(Reason::Early, Reason::Waiting);
            } else if head.mark.as_ref().is_some_and(|mark| self.is_gapped(mark, &head)) {
                self.await_gap(row, &head);
            } else if head.due.is_none() {
                let now = self.now;
                self.ledger.update(row, |head| head.due = Some(now));
                self.verdicts.woke = true;
            }
        }
        let (has_failed, has_queue) = (self.ledger.failed().next().is_some(), self.ledger.head().is_some());
        let (row, writes) =
            (GuardRow { applied: self.applied, has_failed, has_queue }, &mut self.verdicts.writes);
        match self.stored {
            None => writes.created.push((self.key.clone(), row)),
            Some(stored) if stored != row => writes.changed.push((self.key.clone(), row)),
            Some(_) => {}
        }
        self.ledger.finish(Some(self.key), writes);
    }

    fn await_gap(&mut self, row: RowId, head: &HeldStatus) {
        self.relabel(Reason::Waiting, Reason::Early);
        self.ledger.update(row, |head| head.due = None);
        let has_moved = self.stored.as_ref().is_none_or(|stored| stored.applied != self.applied);
        if head.state == State::Open && (has_moved || Ledger::is_new(row) || head.reason != Reason::Early) {
            let missing = order::next_number(self.applied.as_ref(), self.rules.first);
            self.ledger.explain(row, format!("version {missing} has not arrived"));
        }
    }

    /// The rows behind a head are `early` or `waiting` for what it waits for.
    fn relabel(&mut self, from: Reason, to: Reason) {
        let is_mislabelled = |(_, status): &(RowId, &HeldStatus)| {
            status.state == State::Open && status.reason == from && status.turn > Some(QueuePosition::FORCED)
        };
        let rows: Vec<RowId> = self.ledger.queue().filter(is_mislabelled).map(|(row, _)| row).collect();
        // Skipped rows say nothing of those behind them, which the ledger may not have.
        if !rows.is_empty() || self.ledger.queue().any(|(_, status)| status.state == State::Skipped) {
            self.verdicts.writes.relabelled.push((self.key.clone(), to));
        }
        for row in rows {
            self.ledger.update(row, |status| status.reason = to);
            self.ledger.explain(row, BEHIND.to_owned());
        }
    }
}
