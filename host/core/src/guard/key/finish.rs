//! Ends a key's part of a transaction: updates the head of its queue, and lists what the store must write.
//!
//! After every transaction, the head of a queue either has a due time or says what it waits for. So no record
//! stays held because nobody noticed that it could be applied: the poller of any instance finds it.

use super::KeyGuard;
use super::held_rows::RowRef;
use crate::guard::held::{HeldRecord, HeldStatus, QueuePosition, QueueSlot, Reason};
use crate::guard::{BEHIND, GuardRow};

impl KeyGuard<'_, '_> {
    pub fn finish(mut self) {
        self.update_head();
        let row = GuardRow {
            applied: self.applied,
            has_failed: self.held.has_failed(),
            has_queue: self.held.head().is_some(),
            overwrites_target: self.overwrites_target,
        };
        let writes = &mut self.judgement.writes;
        match self.stored {
            None => writes.guard_inserts.push((self.key.clone(), row)),
            Some(stored) if stored != row => writes.guard_updates.push((self.key.clone(), row)),
            Some(_) => {}
        }
        self.held.write_changes(self.key, writes);
    }

    /// The version that must arrive before a queued record can be applied, if there is one.
    pub(super) fn missing_version(&self, held: &HeldRecord) -> Option<i128> {
        (self.mode.missing_version)(held, &self.history(None))
    }

    fn update_head(&mut self) {
        let Some((row, head)) = self.held.head().map(|(row, head)| (row, head.clone())) else { return };
        if head.is_blocked_on_operator() {
            self.relabel(Reason::Early, Reason::Waiting);
        } else if let Some(missing) = self.missing_version(&head) {
            self.wait_at_gap(row, &head, missing);
        } else if head.status.due_at().is_none() {
            let now = self.now;
            self.held.update(row, |head| head.status.reschedule(Some(now)));
            self.judgement.made_rows_due = true;
        }
    }

    fn wait_at_gap(&mut self, row: RowRef, head: &HeldRecord, missing: i128) {
        self.relabel(Reason::Waiting, Reason::Early);
        self.held.update(row, |head| head.status.reschedule(None));
        // Setting the error costs a write, so it is set only if the stored error may be out of date.
        let key_has_moved = self.stored.as_ref().is_none_or(|stored| stored.applied != self.applied);
        let is_newly_early = matches!(row, RowRef::New(_)) || head.reason != Reason::Early;
        if head.status.is_open() && (key_has_moved || is_newly_early) {
            self.held.set_error(row, format!("version {missing} has not arrived"));
        }
    }

    /// Changes the reason of the queue's rows. They are `early` if the head waits at a gap, and `waiting` if the
    /// head has failed.
    fn relabel(&mut self, from: Reason, to: Reason) {
        let needs_label = |(_, held): &(RowRef, &HeldRecord)| {
            held.reason == from
                && matches!(
                    held.status,
                    HeldStatus::Queued(QueueSlot { position: QueuePosition::InOrder(_), .. })
                )
        };
        let rows: Vec<RowRef> = self.held.queue().filter(needs_label).map(|(row, _)| row).collect();
        // The store relabels the rest of the queue, which was not loaded. Skipped rows keep their reason, so they
        // don't show whether the rows behind them need a new one.
        let has_skipped =
            self.held.queue().any(|(_, held)| matches!(held.status, HeldStatus::SkippedInQueue(_)));
        if !rows.is_empty() || has_skipped {
            self.judgement.writes.relabelled.push((self.key.clone(), to));
        }
        for row in rows {
            self.held.update(row, |held| held.reason = to);
            self.held.set_error(row, BEHIND.to_owned());
        }
    }
}
