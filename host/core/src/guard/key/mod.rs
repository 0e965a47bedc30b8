//! The path of one record through the guard of its key.
//!
//! Records are judged one at a time, each against the state that the previous record left. So the guard
//! row and the held rows never depend on where batches begin and end.

mod attempt;
mod decide;
mod finish;
mod held_rows;
mod skipped;

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::HashSet;

use self::held_rows::{HeldRows, RowRef};
use super::case::{Case, HeldAs};
use super::held::{HeldRecord, HeldStatus, QueuePosition, QueueSlot, Reason, RowId, StoredHeldRow};
use super::mode::{ModeRules, ReceiptUse};
use super::verdict::Verdict;
use super::{
    AppliedVersion, BEHIND, Disposition, Entry, GuardRow, IssuedReceipt, OnConflict, Receipt, Rules,
    Snapshot, Verdicts, deletes,
};
use crate::record::{Body, Change};
use crate::{Key, Outcome};

const KEY_CHANGED: &str = "it no longer decodes to the key that it was held under";

/// The state of one key during one transaction.
pub(super) struct KeyGuard<'a, 's> {
    key: &'a Key,
    rules: &'s Rules,
    mode: &'static ModeRules,
    /// The store's clock, in milliseconds.
    now: i64,
    /// The guard row before this transaction.
    stored: Option<GuardRow>,
    /// The applied version, including the records that this transaction has applied so far.
    applied: Option<AppliedVersion>,
    held: HeldRows<'a>,
    receipts: &'s mut HashSet<Receipt>,
    /// The version of the key's newest pruned receipt.
    pruned: Option<AppliedVersion>,
    verdicts: &'s mut Verdicts<'a>,
}

impl<'a, 's> KeyGuard<'a, 's> {
    /// Takes the key's state out of `snapshot`. `own_rows` are the held rows of the entries to be judged.
    pub fn new<'r>(
        key: &'a Key,
        rules: &'s Rules,
        own_rows: impl Iterator<Item = &'r StoredHeldRow>,
        snapshot: &'s mut Snapshot,
        verdicts: &'s mut Verdicts<'a>,
    ) -> Self {
        let mut held = HeldRows::default();
        snapshot.queued.remove(key).iter().flatten().for_each(|row| held.load(row));
        own_rows.for_each(|row| held.load(row));
        let stored = snapshot.rows.remove(key);
        Self {
            key,
            rules,
            mode: ModeRules::of(rules.mode),
            now: snapshot.now,
            applied: stored.as_ref().and_then(|row| row.applied.clone()),
            stored,
            held,
            pruned: snapshot.pruned.remove(key),
            receipts: &mut snapshot.receipts,
            verdicts,
        }
    }

    /// Judges the key's next entry, which has `index` in its batch and may have a held `row`.
    pub fn judge(&mut self, index: usize, entry: &'a Entry, row: Option<RowId>) -> &Disposition {
        let held = row.and_then(|row| self.if_ready(row));
        let is_claim = held.is_some_and(|held| matches!(held.status, HeldStatus::Claimed { .. }));
        let is_polled = entry.held_row().is_some();
        self.verdicts.dispositions[index] = match row {
            None if is_polled => Disposition::Dropped,
            Some(row) if is_polled && held.is_none() => self.keep_waiting(row),
            // Kafka has redelivered a held record. That may continue a claim. Any other row is left to the poller.
            Some(_) if !is_polled && !is_claim => Disposition::Done(Outcome::Duplicate),
            _ => self.judge_ready(index, entry, held),
        };
        &self.verdicts.dispositions[index]
    }

    /// How a row is held, if its record may be judged now.
    fn if_ready(&self, row: RowId) -> Option<HeldAs> {
        let held = self.held.get(row.into())?;
        let is_due = held.status.due_at().is_none_or(|due_at| due_at <= self.now);
        let is_head = self.held.head().is_some_and(|(head, _)| head == row.into());
        let is_ready = match held.status {
            HeldStatus::Unqueued(request) => request.is_some(),
            HeldStatus::Queued(_) => is_head && is_due && !held.awaits_retry(),
            HeldStatus::Claimed { owner, .. } => is_due || owner == self.rules.owner,
            HeldStatus::SkippedInQueue(_) => is_head,
            HeldStatus::Skipped { .. } | HeldStatus::Released => false,
        };
        is_ready.then_some(HeldAs { row, status: held.status, reason: held.reason })
    }

    /// Judges a record that is new, or whose held row is ready.
    fn judge_ready(&mut self, index: usize, entry: &'a Entry, held: Option<HeldAs>) -> Disposition {
        if let Some(HeldAs { row, status: HeldStatus::SkippedInQueue(_), .. }) = held {
            return self.remove_skipped(row);
        }
        let Body::Valid { change, .. } = &entry.record.body else {
            return self.hold(
                entry,
                held.map(|held| held.row),
                HeldRecord::invalid(),
                KEY_CHANGED.to_owned(),
            );
        };
        let mut case = self.open_case(index, entry, change, held);
        // A copy of an event that has an ID may have a different version, so look for a held copy first.
        if self.rules.has_ids && self.is_copy_of_held(&mut case) {
            return Disposition::Done(Outcome::Duplicate);
        }
        match self.decide(&case) {
            Verdict::Skip(outcome) => self.skip(&case, outcome),
            Verdict::Hold(reason, error) => self.hold_for_operator(case, reason, error),
            Verdict::Early => self.enqueue(case, Reason::Early),
            Verdict::Apply if self.held.is_first(case.position, case.row()) => self.attempt(case),
            Verdict::Apply => self.enqueue(case, Reason::Waiting),
        }
    }

    fn open_case(
        &self,
        index: usize,
        entry: &'a Entry,
        change: &'a Change,
        held: Option<HeldAs>,
    ) -> Case<'a> {
        let record = &entry.record;
        let saved = held.and_then(|held| self.held.get(held.row.into()));
        // A tombstone that has been attempted, or held for an operator, keeps the version that it counted as then.
        let fixed_version = saved
            .filter(|saved| saved.status.queue_position() != Some(QueuePosition::BY_ARRIVAL))
            .and_then(|saved| saved.version.as_ref());
        let version = match (change, fixed_version) {
            (Change::Upsert { version, content, .. }, _) => {
                AppliedVersion::upsert(record, version.clone(), *content)
            }
            (Change::Delete { version: Some(version), .. }, _) => {
                AppliedVersion::delete(record, version.clone())
            }
            (Change::Delete { version: None, .. }, Some(fixed)) => {
                AppliedVersion::versionless_delete(record, fixed.version.clone())
            }
            (Change::Delete { version: None, .. }, None) => {
                let failed = self.held.failed().map(|(_, version)| version);
                deletes::tombstone_version(record, self.applied.as_ref(), failed)
            }
        };
        let receipt = (self.mode.receipts == ReceiptUse::AllRecords).then(|| Receipt::of(record)).flatten();
        Case {
            index,
            entry,
            change,
            held,
            version,
            is_ordered_by_offset: change.version().is_none() && fixed_version.is_none(),
            receipt: receipt.or(saved.and_then(|saved| saved.receipt)),
            position: self.mode.position_of(record, held.and_then(|held| held.status.request())),
        }
    }

    /// Skips a record that is stale, a duplicate or ignored.
    fn skip(&mut self, case: &Case<'_>, outcome: Outcome) -> Disposition {
        if outcome == Outcome::Stale && case.entry.overtaken {
            return self.complete(case, Outcome::Superseded);
        }
        if let Some(applied) = &self.applied {
            if outcome == Outcome::Stale && applied.is_delete() && !case.version.is_delete() {
                self.verdicts.stale_after_delete += 1;
            }
            if let Some(extended) = (self.mode.after_skip)(&case.version, applied) {
                self.advance(extended);
            }
        }
        self.complete(case, outcome)
    }

    /// Holds a record outside the queue, where it blocks no other record.
    fn hold_for_operator(&mut self, mut case: Case<'a>, reason: Reason, error: String) -> Disposition {
        let skips_conflict = self.rules.on_conflict == OnConflict::Skip || case.record().filtered;
        if reason == Reason::Conflict && skips_conflict {
            return self.complete(&case, Outcome::Duplicate);
        }
        if self.mode.receipts == ReceiptUse::RecordsHeldForOperator {
            case.receipt = Receipt::of(case.record());
        }
        if self.is_copy_of_held(&mut case) {
            return self.complete(&case, Outcome::Duplicate);
        }
        self.hold(case.entry, case.row(), case.to_held(HeldStatus::Unqueued(None), reason), error)
    }

    /// Puts a record in the key's queue. `own_reason` is the reason that it would have if it were the head.
    fn enqueue(&mut self, mut case: Case<'a>, own_reason: Reason) -> Disposition {
        if let Some(held) = case.held.filter(|held| held.status.queue_position().is_some()) {
            return self.keep_waiting(held.row);
        }
        if self.is_copy_of_held(&mut case) {
            return Disposition::Done(Outcome::Duplicate);
        }
        // All waiting rows of a queue have one reason, so the front of the queue shows whether any must be relabelled.
        let reason = if self.held.has_early() {
            Reason::Early
        } else if self.held.is_first(case.position, case.row()) {
            own_reason
        } else {
            Reason::Waiting
        };
        let slot = QueueSlot { position: case.position, due_at: None, request: case.request() };
        let held = case.to_held(HeldStatus::Queued(slot), case.reason_unless_forced(reason));
        self.hold(case.entry, case.row(), held, BEHIND.to_owned())
    }

    /// Leaves a row that can't be applied yet. Clearing a past due time keeps the poller from reading the row
    /// again and again. [`Self::finish`] makes the row due when it can be applied.
    fn keep_waiting(&mut self, row: RowId) -> Disposition {
        let now = self.now;
        self.held.update(row.into(), |held| {
            held.status.reschedule(held.status.due_at().filter(|due_at| *due_at > now));
        });
        Disposition::Dropped
    }

    /// Whether a record that is about to be held is a copy of a record that is held already. If so, the existing
    /// row stands for both, whatever happens to that row later.
    fn is_copy_of_held(&self, case: &mut Case<'_>) -> bool {
        self.prepare_to_hold(case);
        // A record that has a row was checked when it got the row, unless it had no receipt then.
        if case.held.is_some() && self.mode.receipts != ReceiptUse::RecordsHeldForOperator {
            return false;
        }
        let own_row = case.row().map(RowRef::from);
        case.receipt.into_iter().flat_map(|receipt| self.held.with_receipt(receipt)).any(|(row, other)| {
            Some(row) != own_row && (self.rules.has_ids || other.has_same_content(&case.version))
        })
    }

    /// Gives a record its receipt, in a mode that makes receipts only for held records.
    fn prepare_to_hold(&self, case: &mut Case<'_>) {
        if self.mode.receipts == ReceiptUse::HeldRecords {
            case.receipt = Receipt::of(case.record());
        }
    }

    /// Saves a record in its held `row`, or in a new row.
    fn hold(&mut self, entry: &'a Entry, row: Option<RowId>, held: HeldRecord, error: String) -> Disposition {
        let disposition = self.verdicts.report_held(entry, Some(self.key), held.reason, &error);
        let row = self.held.save(row, &entry.record, held);
        self.held.set_error(row, error);
        disposition
    }

    /// Gives a record its final outcome, and closes its held row if it has one.
    fn complete(&mut self, case: &Case<'_>, outcome: Outcome) -> Disposition {
        if let Some(row) = case.row() {
            self.held.release(row.into());
        }
        Disposition::Done(if case.record().filtered { Outcome::Ignored } else { outcome })
    }

    /// Moves the key to `version`, and releases the failed records that are older than it or copies of it.
    fn advance(&mut self, mut version: AppliedVersion) {
        version.timestamp =
            version.timestamp.max(self.applied.as_ref().and_then(|applied| applied.timestamp));
        let is_obsolete = |(_, failed): &(RowRef, &AppliedVersion)| match failed.compare(&version) {
            Some(Less) => true,
            Some(Equal) => failed.has_same_content(&version),
            Some(Greater) | None => false,
        };
        let obsolete: Vec<RowRef> = self.held.failed().filter(is_obsolete).map(|(row, _)| row).collect();
        obsolete.into_iter().for_each(|row| self.held.release(row));
        self.applied = Some(version);
    }

    /// Saves the receipt of a record that was applied or skipped by an operator, in a mode that saves receipts.
    fn save_receipt(&mut self, receipt: Option<Receipt>) {
        if let Some(receipt) = receipt
            && self.mode.receipts == ReceiptUse::AllRecords
            && self.receipts.insert(receipt)
        {
            // This is the key's version and not the record's. A forced record is older than the key's version, and
            // pruning its receipt must not move the key's pruned version back.
            let applied = self.applied.clone().filter(|_| !self.rules.has_ids);
            self.verdicts.writes.receipts.push(IssuedReceipt { key: self.key.clone(), receipt, applied });
        }
    }
}
