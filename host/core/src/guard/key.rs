//! The guard of one key, for one transaction.
//!
//! Records are judged one by one, so that the guard row and the held records never depend on where
//! batches begin and end. A record from Kafka, a held one, a repeated call and a call's answer all
//! take this one path.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::HashSet;
use std::time::Duration;

use super::ledger::Ledger;
use super::order::{self, Verdict};
use super::{
    Admission, Admitted, AppliedVersion, Disposition, GuardRow, IssuedReceipt, OnConflict, Receipt, Rules,
    Verdicts, source_order,
};
use crate::contract::{Effect, Mode};
use crate::guard::held::{HeldStatus, QueuePosition, Reason, Request, RowId, State};
use crate::guard::{Entry, LastAttempt};
use crate::record::{Body, Change};
use crate::{Key, Outcome};

/// The error of a row that is in a queue only because others are before it.
pub const BEHIND: &str = "it is behind an earlier record of its key";
const UNREAD: &str = "it no longer decodes to the key that it was held under";

pub(super) struct KeyGuard<'a, 's> {
    pub key: &'a Key,
    pub rules: &'s Rules,
    /// On the store's clock.
    pub now: i64,
    pub stored: Option<GuardRow>,
    pub applied: Option<AppliedVersion>,
    pub ledger: Ledger<'a>,
    pub receipts: &'s mut HashSet<Receipt>,
    pub pruned: Option<AppliedVersion>,
    pub verdicts: &'s mut Verdicts<'a>,
}

/// A record under judgement.
pub(super) struct Case<'a> {
    /// Its place among the entries.
    place: usize,
    pub entry: &'a Entry,
    pub change: &'a Change,
    row: Option<RowId>,
    /// Its row's standing, or the one that it would start with.
    pub status: HeldStatus,
    pub mark: AppliedVersion,
    /// Where it belongs in the queue while no call of it is under way.
    turn: QueuePosition,
}

impl Case<'_> {
    pub fn is_forced(&self) -> bool {
        self.status.request == Some(Request::Force)
    }

    /// Its standing in the queue. A forced record keeps its reason, and so its row.
    fn queued(&self, reason: Reason, turn: QueuePosition) -> HeldStatus {
        let reason = if self.is_forced() { self.status.reason } else { reason };
        let HeldStatus { request, receipt, .. } = self.status;
        HeldStatus {
            turn: Some(turn),
            request,
            receipt,
            mark: Some(self.mark.clone()),
            ..HeldStatus::open(reason)
        }
    }
}

impl<'a> KeyGuard<'a, '_> {
    /// Judges the key's next record, which is at `place` among the entries and may have a `row`.
    pub fn judge(&mut self, place: usize, entry: &'a Entry, row: Option<RowId>) -> Disposition {
        let status = row.and_then(|row| self.ledger.get(row)).cloned();
        let is_ready = row.zip(status.as_ref()).is_some_and(|(row, status)| self.is_ready(row, status));
        match (entry.held_row(), row) {
            (Some(_), Some(row)) if !is_ready => return self.leave(row),
            (Some(_), None) => return Disposition::Dropped,
            // Only a claim is taken over by a redelivery. Any other row is a sweep's business.
            (None, Some(_))
                if !is_ready || status.as_ref().is_none_or(|held| held.state != State::Claimed) =>
            {
                return Disposition::Done(Outcome::Duplicate);
            }
            _ => {}
        }
        let status = status.unwrap_or_else(|| HeldStatus::open(Reason::Waiting));
        match (&entry.record.body, row) {
            (_, Some(row)) if status.state == State::Skipped => self.pass_over(row, &status),
            (Body::Valid { change, .. }, _) => {
                let (mark, verdict) = self.place(entry, change, &status, row);
                let receipt = (self.rules.mode == Mode::Every).then(|| Receipt::of(&entry.record)).flatten();
                let turn = self.rules.turn(entry, Some(&status));
                let status = HeldStatus { receipt: receipt.or(status.receipt), ..status };
                self.decide(Case { place, entry, change, row, status, mark, turn }, verdict)
            }
            _ => self.hold(entry, row, HeldStatus::open(Reason::Invalid), UNREAD.to_owned()),
        }
    }

    fn is_ready(&self, row: RowId, status: &HeldStatus) -> bool {
        let is_due = status.due.is_none_or(|due| due <= self.now);
        let is_head = self.ledger.head().is_some_and(|(head, _)| head == row);
        match (status.state, status.turn) {
            (State::Released, _) => false,
            (State::Claimed, _) => is_due || status.owner == Some(self.rules.owner),
            (State::Skipped, _) => is_head,
            (State::Open, None) => status.request.is_some(),
            (State::Open, Some(_)) => is_head && is_due && !status.awaits_retry(),
        }
    }

    /// Keeps sweeps from finding again a row that can't go yet. It is woken when it can.
    fn leave(&mut self, row: RowId) -> Disposition {
        let now = self.now;
        self.ledger.update(row, |status| status.due = status.due.filter(|due| *due > now));
        Disposition::Dropped
    }

    /// What the record would leave in the guard row, and for a tombstone without a version its verdict.
    fn place(
        &self,
        entry: &Entry,
        change: &Change,
        held: &HeldStatus,
        row: Option<RowId>,
    ) -> (AppliedVersion, Option<Verdict>) {
        let record = &entry.record;
        match (change, &held.mark) {
            (Change::Upsert { version, content, .. }, _) => {
                (AppliedVersion::new(record, version.clone(), Some(*content)), None)
            }
            (Change::Delete { version: Some(version), .. }, _) => {
                (AppliedVersion::new(record, version.clone(), None), None)
            }
            // Once it has been tried or referred, it keeps the version that it then counted as.
            (_, Some(mark)) if held.turn != Some(QueuePosition::ARRIVAL) => {
                (AppliedVersion::versionless(record, mark.version.clone()), None)
            }
            _ => {
                let (failed, queued) =
                    (self.ledger.failed(), !self.ledger.is_first(QueuePosition::ARRIVAL, row));
                let (mark, verdict) =
                    order::tombstone(record, self.applied.as_ref(), failed.map(|(_, mark)| mark), queued);
                (mark, Some(verdict))
            }
        }
    }

    /// A record that a tombstone with no version makes needless still counts for it. A second such tombstone moves
    /// its offset on, and an upsert from before it raises its version. So no copy of that upsert brings the row back.
    fn extend_tombstone(&mut self, mark: &AppliedVersion) {
        let Some(applied) = self.applied.as_ref().filter(|applied| applied.content.is_none()) else { return };
        if mark.by_offset && mark.compare_arrival(applied) == Some(Greater) {
            self.advance(mark.clone());
        } else if self.rules.mode == Mode::Latest
            && self.is_above_applied(mark)
            && mark.version.source_position().is_none()
        {
            self.advance(AppliedVersion {
                version: mark.version.clone(),
                by_offset: true,
                ..applied.clone()
            });
        }
    }

    fn decide(&mut self, mut case: Case<'a>, verdict: Option<Verdict>) -> Disposition {
        if self.rules.has_ids && self.has_twin(&mut case) {
            return Disposition::Done(Outcome::Duplicate);
        }
        let verdict = match verdict.unwrap_or_else(|| self.verdict(&case)) {
            Verdict::Apply => self.objection(&case).unwrap_or(Verdict::Apply),
            verdict => verdict,
        };
        match verdict {
            Verdict::Skip(Outcome::Stale) if case.entry.overtaken => {
                self.finish_case(&case, Outcome::Superseded)
            }
            Verdict::Skip(outcome) => {
                let is_deleted = self.applied.as_ref().is_some_and(|applied| applied.content.is_none());
                self.verdicts.stale_after_delete +=
                    u64::from(outcome == Outcome::Stale && is_deleted && case.mark.content.is_some());
                self.extend_tombstone(&case.mark);
                self.finish_case(&case, outcome)
            }
            Verdict::Refer(Reason::Conflict, _)
                if self.rules.on_conflict == OnConflict::Skip || case.entry.record.filtered =>
            {
                self.finish_case(&case, Outcome::Duplicate)
            }
            Verdict::Refer(reason, why) => {
                if self.rules.mode == Mode::Latest {
                    case.status.receipt = Receipt::of(&case.entry.record);
                }
                if self.has_twin(&mut case) {
                    return self.finish_case(&case, Outcome::Duplicate);
                }
                let (mark, receipt) = (Some(case.mark), case.status.receipt);
                self.hold(case.entry, case.row, HeldStatus { mark, receipt, ..HeldStatus::open(reason) }, why)
            }
            Verdict::Apply if self.ledger.is_first(case.turn, case.row) => self.go(case),
            verdict => self.enqueue(case, verdict == Verdict::Early),
        }
    }

    fn enqueue(&mut self, mut case: Case<'a>, early: bool) -> Disposition {
        if let (Some(row), Some(_)) = (case.row, case.status.turn) {
            return self.leave(row);
        }
        if self.has_twin(&mut case) {
            return Disposition::Done(Outcome::Duplicate);
        }
        // A queue's rows share one reason, so that its front tells whether any of them needs another.
        let is_early = self.ledger.has_early() || (early && self.ledger.is_first(case.turn, case.row));
        let status = case.queued(if is_early { Reason::Early } else { Reason::Waiting }, case.turn);
        self.hold(case.entry, case.row, status, BEHIND.to_owned())
    }

    /// Whether a record that is about to get a row is a copy of one that has a row. That row then
    /// answers for both, in a replay too, whatever becomes of it. In `latest` only a conflict has a
    /// receipt, so its copy may have a row already, in which it has waited.
    fn has_twin(&self, case: &mut Case<'_>) -> bool {
        self.name(case);
        let mut twins = case.status.receipt.into_iter().flat_map(|receipt| self.ledger.twins(receipt));
        let is_copy = |(row, twin): (RowId, &AppliedVersion)| {
            Some(row) != case.row && (self.rules.has_ids || twin.content == case.mark.content)
        };
        (case.row.is_none() || self.rules.mode == Mode::Latest) && twins.any(is_copy)
    }

    /// A sequence needs receipts only to find twins, so it makes them only for what gets a row.
    fn name(&self, case: &mut Case<'_>) {
        if self.rules.mode == Mode::Sequence {
            case.status.receipt = Receipt::of(&case.entry.record);
        }
    }

    /// It is the record's turn.
    fn go(&mut self, mut case: Case<'a>) -> Disposition {
        let was_called = case.status.turn == Some(QueuePosition::CALLED);
        // An answer counts only while the claim that it was made under is still this instance's.
        let is_ours = case.status.state == State::Claimed && case.status.owner == Some(self.rules.owner);
        let is_external = self.rules.effect == Effect::External;
        match case.entry.last_attempt.as_deref().filter(|_| is_ours || !is_external) {
            Some(LastAttempt::Done) => self.apply(&case),
            Some(LastAttempt::Rejected(why)) => {
                self.name(&mut case);
                let blocks = self.rules.mode != Mode::Latest && !case.is_forced();
                let failed = case.queued(Reason::Failed, case.turn);
                let status = HeldStatus { turn: failed.turn.filter(|_| blocks), request: None, ..failed };
                self.hold(case.entry, case.row, status, why.clone())
            }
            Some(LastAttempt::Parked { why, delay }) => {
                self.name(&mut case);
                let waiting =
                    case.queued(Reason::Waiting, if was_called { QueuePosition::CALLED } else { case.turn });
                let request = waiting.request.or(Some(Request::Retry));
                self.hold(
                    case.entry,
                    case.row,
                    HeldStatus { due: Some(self.after(*delay)), request, ..waiting },
                    why.clone(),
                )
            }
            _ if case.entry.record.filtered && !was_called => self.apply(&case),
            _ if is_external => {
                self.name(&mut case);
                let row = case.row.unwrap_or_else(|| self.ledger.add(&case.entry.record));
                let (due, owner) = (Some(self.after(self.rules.lease)), Some(self.rules.owner));
                let claim = case.queued(case.status.reason, QueuePosition::CALLED);
                self.ledger.put(row, Some(HeldStatus { state: State::Claimed, due, owner, ..claim }));
                Disposition::Claimed(Box::new(self.pass(&case)))
            }
            _ => {
                self.admit(&case);
                self.apply(&case)
            }
        }
    }

    fn after(&self, delay: Duration) -> i64 {
        self.now.saturating_add(delay.as_millis().try_into().unwrap_or(i64::MAX))
    }

    fn pass(&self, case: &Case<'_>) -> Admission {
        Admission {
            key: self.key.clone(),
            version: case.mark.version.clone(),
            operation: case.change.operation(),
            forced: case.is_forced(),
            shares_version: case.is_forced()
                || source_order::may_share_version(
                    &case.entry.record,
                    &case.mark.version,
                    self.applied.as_ref(),
                ),
            // Under a claim of this instance's, a record that has no news was never at fault.
            repeat: case.status.turn == Some(QueuePosition::CALLED)
                && (case.entry.last_attempt.is_some() || !case.entry.claimed),
        }
    }

    /// Superseding spares the plugin work whose result a later record overwrites. Only the last
    /// admitted record is dropped, again and again: an earlier one may create the row that a partial
    /// update after it needs.
    fn admit(&mut self, case: &Case<'a>) {
        let pass = self.pass(case);
        let Verdicts { admitted, dispositions, .. } = self.verdicts;
        let is_overwritten = |older: &mut Admitted<'_>| {
            let in_order = self.rules.mode == Mode::Latest && !pass.forced && !older.pass.forced;
            in_order && older.key() == self.key && case.change.supersedes(older.record)
        };
        while let Some(older) = admitted.pop_if(is_overwritten) {
            dispositions[older.entry] = Disposition::Done(Outcome::Superseded);
        }
        admitted.push(Admitted { entry: case.place, record: &case.entry.record, pass });
    }

    fn apply(&mut self, case: &Case<'a>) -> Disposition {
        if !case.is_forced() {
            self.advance(case.mark.clone());
        }
        self.issue(case.status.receipt);
        self.finish_case(case, Outcome::Applied)
    }

    /// A row that an operator has skipped moves its key on as if it had been applied.
    fn pass_over(&mut self, row: RowId, status: &HeldStatus) -> Disposition {
        if let Some(mark) = status.mark.as_ref().filter(|_| self.rules.mode != Mode::Latest) {
            if self.is_gapped(mark, status) {
                return self.leave(row);
            }
            // A corrected copy takes the turn in its place. Only in a sequence can a delete be that for an upsert.
            let is_rival = |other: &AppliedVersion| {
                other.version.compare(&mark.version) == Some(Equal)
                    && (self.rules.mode == Mode::Sequence || other.operation() == mark.operation())
            };
            if !self.ledger.queue().nth(1).and_then(|(_, next)| next.mark.as_ref()).is_some_and(is_rival) {
                let applied = self.applied.as_ref();
                if !applied.is_some_and(is_rival) && order::latest(mark, applied) == Verdict::Apply {
                    self.advance(mark.clone());
                }
                self.issue(status.receipt);
            }
        }
        self.ledger.put(row, Some(status.closed(State::Skipped)));
        Disposition::Done(Outcome::Ignored)
    }

    /// Moves the key to `mark`, and releases the failed records that it has thereby passed or done.
    fn advance(&mut self, mut mark: AppliedVersion) {
        mark.timestamp = mark.timestamp.max(self.applied.as_ref().and_then(|applied| applied.timestamp));
        let is_passed = |(_, failed): &(RowId, &AppliedVersion)| match failed.compare(&mark) {
            Some(Less) => true,
            Some(Equal) => failed.content == mark.content,
            Some(Greater) | None => false,
        };
        let passed: Vec<RowId> = self.ledger.failed().filter(is_passed).map(|(row, _)| row).collect();
        passed.into_iter().for_each(|row| self.ledger.resolve(row));
        self.applied = Some(mark);
    }

    fn issue(&mut self, receipt: Option<Receipt>) {
        if let Some(receipt) =
            receipt.filter(|receipt| self.rules.mode == Mode::Every && self.receipts.insert(*receipt))
        {
            // Where the key stands, not the record: pruning a forced one must not move its key's horizon back.
            let mark = self.applied.clone().filter(|_| !self.rules.has_ids);
            self.verdicts.writes.receipts.push(IssuedReceipt { key: self.key.clone(), receipt, mark });
        }
    }

    fn finish_case(&mut self, case: &Case<'_>, outcome: Outcome) -> Disposition {
        if let Some(row) = case.row {
            self.ledger.resolve(row);
        }
        Disposition::Done(if case.entry.record.filtered { Outcome::Ignored } else { outcome })
    }

    fn hold(
        &mut self,
        entry: &'a Entry,
        row: Option<RowId>,
        status: HeldStatus,
        error: String,
    ) -> Disposition {
        let (row, reason) = (row.unwrap_or_else(|| self.ledger.add(&entry.record)), status.reason);
        let disposition = self.verdicts.held(entry, Some(self.key), reason, &error);
        self.ledger.put(row, Some(status));
        self.ledger.explain(row, error);
        disposition
    }
}
