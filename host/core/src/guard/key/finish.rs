//! Ends a key's part of a transaction: updates the head of its queue, and lists what the store must write.
//!
//! After every transaction, the head of a queue either has a due time or says what it waits for. So no record
//! stays held because nobody noticed that it could be applied: the poller of any instance finds it.

use std::time::Duration;

use super::KeyGuard;
use crate::contract::{Effect, Mode};
use crate::guard::case::RowRef;
use crate::guard::held::{HeldRecord, HeldStatus, QueuePosition, QueueSlot, Reason};
use crate::guard::{BEHIND, ClaimedRow, Disposition, GuardRow, Judgement, ObsoleteRows, Ticket};

/// How often the guard looks whether the pending record that a queue waits for can still come.
const RECHECK_PENDING_AFTER: Duration = Duration::from_secs(5);

impl KeyGuard<'_, '_> {
    pub fn finish(mut self) {
        self.update_head();
        self.note_unread_failed();
        let row = GuardRow {
            applied: self.applied.take(),
            pending: self.held.take_pending(),
            fence: self.fence,
            has_failed: self.held.has_failed(),
            has_lost: self.held.lost().next().is_some(),
            has_queue: self.held.queued_rows().next().is_some(),
            had_jump: self.had_jump,
            overwrites_target: self.overwrites_target,
        };
        self.issue_ticket(&row);
        let writes = &mut self.judgement.writes;
        match self.stored {
            None => writes.guard_inserts.push((self.key.clone(), row)),
            Some(stored) if stored != row => writes.guard_updates.push((self.key.clone(), row)),
            Some(_) => {}
        }
        self.held.write_changes(self.key, writes);
    }

    /// For a fenced claim that this transaction writes, and whose confirmation will change nothing but its guard `row`.
    fn issue_ticket(&mut self, row: &GuardRow) {
        let is_plain = self.rules.is_fenced && !row.has_queue && !row.has_failed;
        let Judgement { dispositions, writes, .. } = self.judgement;
        if let Some(entry) = self.pending_entry.filter(|_| is_plain && self.stored.as_ref() != Some(row))
            && let Disposition::Claimed(admission) = &mut dispositions[entry]
        {
            let ticket = Ticket { transaction: writes.transaction, index: writes.tickets.len() };
            admission.claimed_row = Some(Box::new(ClaimedRow { ticket, row: row.clone() }));
            writes.tickets.push(self.key.clone());
        }
    }

    /// Ends the second look at a key, whose snapshot has only its `failed` rows. See [`ObsoleteRows`].
    pub fn release_obsolete(mut self) {
        let Some(stored) = self.stored.take() else { return };
        if let Some(applied) = self.applied.take() {
            self.advance(applied);
        }
        let writes = &mut self.judgement.writes;
        if stored.has_failed && !self.held.has_failed() {
            writes.guard_updates.push((self.key.clone(), GuardRow { has_failed: false, ..stored }));
        }
        self.held.write_changes(self.key, writes);
    }

    fn note_unread_failed(&mut self) {
        if self.held.has_unread_failed
            && self.stored.as_ref().is_some_and(|stored| stored.applied != self.applied)
        {
            let none_yet = || ObsoleteRows {
                keys: Vec::new(),
                rules: *self.rules,
                forget_rules: self.forget_rules.clone(),
            };
            self.judgement.writes.obsolete_rows.get_or_insert_with(none_yet).keys.push(self.key.clone());
        }
    }

    /// The version that must arrive before a queued record can be applied, if there is one.
    pub(super) fn missing_version(&self, held: &HeldRecord) -> Option<i128> {
        (self.mode.missing_version)(held, &self.history(None))
    }

    fn update_head(&mut self) {
        if self.held.pending().is_some() {
            return self.watch_pending();
        }
        let Some((row, head)) = self.held.head().map(|(row, head)| (row, head.clone())) else { return };
        if head.is_blocked_on_operator() {
            self.relabel(Reason::Early, Reason::Waiting);
        } else if let Some(missing) = self.missing_version(&head) {
            self.wait_at_gap(row, &head, missing);
        } else if head.status.due_at().is_none() || self.was_watching(&head) {
            let now = self.now;
            self.held.update(row, |head| head.status.reschedule(Some(now)));
            self.judgement.made_rows_due = true;
        }
    }

    /// The poller can't find a pending record. So the first row behind it is due from time to time.
    fn watch_pending(&mut self) {
        let is_watching = |held: &HeldRecord| held.status.due_at().is_some_and(|due_at| due_at > self.now);
        let Some((row, _)) = self.held.queued_rows().next().filter(|(_, held)| !is_watching(held)) else {
            return;
        };
        let due_at = self.time_after(RECHECK_PENDING_AFTER);
        self.held.update(row, |held| held.status.reschedule(Some(due_at)));
    }

    /// A row that stayed due behind a `lost` one would make the poller read the queue again and again.
    pub(super) fn stop_watching_pending(&mut self) {
        let first = self.held.queued_rows().next().map(|(row, _)| row);
        if let Some(row) = first {
            self.held.update(row, |held| held.status.reschedule(None));
        }
    }

    /// Whether a row's due time is from [`Self::watch_pending`]. For an external plugin, only an unanswered call has
    /// another reason to be due later.
    fn was_watching(&self, head: &HeldRecord) -> bool {
        self.rules.effect == Effect::External
            && !head.status.has_unanswered_call()
            && head.status.due_at() > Some(self.now)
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
        let rows: Vec<RowRef> =
            self.labelled_rows().filter(|(_, held)| held.reason == from).map(|(row, _)| row).collect();
        if !rows.is_empty() || self.may_hide_its_label() {
            self.relabel_in_store(to);
        }
        for row in rows {
            self.held.update(row, |held| held.reason = to);
            self.held.set_error(row, BEHIND.to_owned());
        }
    }

    /// The loaded rows that are `early` or `waiting` in order. All such rows of one queue have the same reason.
    fn labelled_rows(&self) -> impl Iterator<Item = (RowRef, &HeldRecord)> {
        self.held.queue().filter(|(_, held)| {
            !held.reason.needs_operator()
                && matches!(
                    held.status,
                    HeldStatus::Queued(QueueSlot { position: QueuePosition::InOrder(_), .. })
                )
        })
    }

    /// Whether the queue may have `early` or `waiting` rows, although none of them is loaded to show which. A loaded
    /// front that ends before the queue does has at least two rows. Only a sequence has `early` rows.
    pub(super) fn may_hide_its_label(&self) -> bool {
        self.rules.mode == Mode::Sequence
            && self.held.queued_rows().nth(1).is_some()
            && self.labelled_rows().next().is_none()
    }

    /// Has the store relabel the rest of the queue, which was not loaded. It costs a pass over the whole queue.
    pub(super) fn relabel_in_store(&mut self, to: Reason) {
        let relabelled = &mut self.judgement.writes.relabelled;
        relabelled.pop_if(|(key, _)| key == self.key);
        relabelled.push((self.key.clone(), to));
    }
}
