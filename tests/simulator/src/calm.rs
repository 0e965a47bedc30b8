//! The calm period after the faults, in which everything must recover by itself, and the checks of its result.

use std::collections::BTreeSet;
use std::time::Duration;

use keylane_checker::Violation;
use keylane_core::guard::held::{Reason, Request};
use keylane_core::guard::operator::RowChange;

use crate::caller::LEASE;
use crate::group::Ownership;
use crate::instance::Instance;
use crate::plan::Upserts;
use crate::schedule::Step;
use crate::world::World;

/// What each instance does in one round of the calm period.
const CALM_ROUND: &[Step] = {
    use Step::*;
    &[
        Resume,
        ResumeFleet,
        PollControl,
        Rejoin,
        Read,
        PollHeldRows,
        PollHeldRows,
        Worker,
        Worker,
        Worker,
        Worker,
        Caller,
        Caller,
        Caller,
        Commit,
        SaveOffsets,
    ]
};
const CALM_ROUND_TIME: Duration = Duration::from_millis(400);
const MAX_CALM_ROUNDS: usize = 5_000;

impl World {
    /// Ends the faults, and checks the history. It then does what the held records need of an operator, and checks again.
    pub fn calm_down(&mut self) -> Result<(), String> {
        self.trace.note("calm", String::new);
        if self.plan.is_quiet && !self.target.started.is_empty() {
            self.trace.count("calls with no fault");
        }
        self.is_calm = true;
        self.stop_replay();
        self.target.down.clear();
        self.instances.iter_mut().for_each(|instance| instance.frozen_until = Duration::ZERO);
        if self.may_forget_during_calls() && self.random.bool() {
            return self.forget_during_calls_and_check();
        }
        self.settle_and_check()?;
        if self.holds(Reason::Lost) {
            self.skip_lost();
            self.settle_and_check()?;
        }
        if self.holds(Reason::Failed) {
            self.step(Step::FixTarget, 0)?;
            self.target.refused.clear();
            self.store.change_rows(Reason::Failed, RowChange::SetRequest(Request::Retry));
            self.settle_and_check()?;
        }
        if self.may_have_busy_key() {
            self.check_busy_key()?;
            self.settle()?;
            self.check_history()?;
        }
        self.forget_and_check()?;
        if self.plan.is_fenced { self.check_replay_restores() } else { Ok(()) }
    }

    fn holds(&self, reason: Reason) -> bool {
        self.store.open().any(|row| row.columns.reason == reason)
    }

    /// Lets the instances finish, and checks the history. Then checks that reading the topic again changes nothing.
    fn settle_and_check(&mut self) -> Result<(), String> {
        self.settle()?;
        self.uncover_lost()?;
        if !self.missed.is_empty() {
            // The records that a reset has passed are new when they are read.
            self.check_history()?;
            self.read_again()?;
        }
        self.retry_partial_records()?;
        self.check_history()?;

        let before = self.history();
        let calls_before = self.target.started.len();
        self.read_again()?;
        first_of(before.check_replay(&self.history()))?;
        match self.target.started.get(calls_before) {
            Some((event, _)) => Err(format!("{event} is called again by a replay")),
            None => Ok(()),
        }
    }

    /// A partial record stays `failed` if it is retried before the record that it needs, or without that record.
    fn retry_partial_records(&mut self) -> Result<(), String> {
        while self.plan.upserts == Upserts::MergeMarked {
            let partial =
                self.store.open().filter(|row| self.target.marked_partial.contains(self.event_of(row)));
            let partial: Vec<_> = partial.map(|row| row.address.clone()).collect();
            let open_before = self.store.open().count();
            let retry = RowChange::SetRequest(Request::Retry);
            self.store.change_rows_where(Reason::Failed, |row| partial.contains(&row.address), retry);
            self.settle()?;
            if self.store.open().count() >= open_before {
                break;
            }
        }
        Ok(())
    }

    fn check_history(&self) -> Result<(), String> {
        first_of(self.history().check())?;
        first_of(self.history_of_calls().map(|calls| calls.check()).unwrap_or_default())
    }

    /// Only a missed record may still be pending, and only until a sweep or its key's next record finds it.
    fn uncover_lost(&mut self) -> Result<(), String> {
        let pending = |world: &Self| -> BTreeSet<_> {
            world.pending_records().map(|pending| world.event_of_pending(pending).clone()).collect()
        };
        for event in pending(self) {
            if !self.missed.contains(&event) {
                return Err(format!("{event} is pending for ever, although it can come again"));
            }
            self.store.now += LEASE.as_millis() as i64;
            self.save_offsets();
            if self.random.bool() { self.step(Step::Sweep, 0)? } else { drop(self.send_newest(&event.key)) }
        }
        self.settle()?;
        pending(self)
            .first()
            .map_or(Ok(()), |event| Err(format!("{event} is pending for ever, and not listed")))
    }

    /// New instances read the whole topic.
    pub fn read_again(&mut self) -> Result<(), String> {
        self.trace.note("replay", String::new);
        self.instances = (0..self.instances.len()).map(|_| self.new_instance()).collect();
        self.rewind();
        self.settle()
    }

    pub fn settle(&mut self) -> Result<(), String> {
        for _ in 0..MAX_CALM_ROUNDS {
            if self.is_finished() {
                (0..self.target.in_flight.len()).for_each(|_| self.receive_late_request());
                return self.violation.take().map_or(Ok(()), Err);
            }
            for at in 0..self.instances.len() {
                CALM_ROUND.iter().try_for_each(|step| self.step(*step, at))?;
            }
            self.store.now += CALM_ROUND_TIME.as_millis() as i64;
        }
        Err("the work is never finished, although the faults are over".to_owned())
    }

    fn is_finished(&self) -> bool {
        let is_idle = |Instance { engine, assignments, reset_number, .. }: &Instance| {
            *reset_number == self.resets.last
                && assignments.values().all(|assignment| assignment.ownership == Ownership::Owned)
                && !engine.is_stopping()
                && engine.backlog().bytes() == 0
                && engine.backlog().is_idle()
        };
        self.instances.iter().all(is_idle)
            && !self.store.is_paused
            && self
                .topic
                .partitions
                .iter()
                .enumerate()
                .all(|(index, partition)| self.start_of(index) == partition.end)
            && self.store.held.values().all(|row| row.columns.due_at.is_none())
    }
}

fn first_of(violations: Vec<Violation>) -> Result<(), String> {
    violations.first().map_or(Ok(()), |violation| Err(violation.to_string()))
}
