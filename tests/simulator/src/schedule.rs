//! A schedule: random steps with faults, and then a calm period, in which everything must recover by itself.

use std::time::Duration;

use keylane_checker::Violation;
use keylane_core::Offset;
use keylane_core::guard::held::{Reason, Request};
use keylane_core::guard::operator::RowChange;

use crate::group::Ownership;
use crate::instance::Instance;
use crate::plan::pick;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Produce,
    Rejoin,
    Read,
    PollHeldRows,
    Worker,
    Caller,
    Commit,
    Wait,
    LateRequest,
    Resume,
    ResumeFleet,
    PollControl,
    // The faults.
    LongWait,
    Crash,
    Freeze,
    Revoke,
    Expel,
    MoveKey,
    Outage,
    FixTarget,
    Operate,
    Prune,
    Reload,
    Pause,
    PauseFleet,
    ResetOffsets,
    Stop,
}

impl Step {
    pub fn is_fault(self) -> bool {
        self >= Self::LongWait
    }
}

/// Each step with its weight.
pub const STEPS: &[(Step, usize)] = &[
    (Step::Produce, 12),
    (Step::Rejoin, 8),
    (Step::Read, 16),
    (Step::PollHeldRows, 16),
    (Step::Worker, 120),
    (Step::Caller, 48),
    (Step::Commit, 6),
    (Step::Wait, 12),
    (Step::LateRequest, 1),
    (Step::Resume, 4),
    (Step::ResumeFleet, 6),
    (Step::PollControl, 6),
    (Step::LongWait, 4),
    (Step::Crash, 2),
    (Step::Freeze, 1),
    (Step::Revoke, 2),
    (Step::Expel, 3),
    (Step::MoveKey, 4),
    (Step::Outage, 2),
    (Step::FixTarget, 1),
    (Step::Operate, 8),
    (Step::Prune, 2),
    (Step::Reload, 2),
    (Step::Pause, 1),
    (Step::PauseFleet, 2),
    (Step::ResetOffsets, 3),
    (Step::Stop, 2),
];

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
    ]
};
const CALM_ROUND_TIME: Duration = Duration::from_millis(400);
const MAX_CALM_ROUNDS: usize = 5_000;

impl World {
    /// Takes `steps` random steps, and checks the history. If records are held as `failed`, it then fixes the target,
    /// retries them, and checks again. The error describes the first violation.
    pub fn run(&mut self, steps: usize) -> Result<(), String> {
        for _ in 0..steps {
            let step = pick(&mut self.random, &self.plan.weighted_steps);
            let at = self.random.usize(..self.instances.len());
            self.step(step, at)?;
        }
        self.trace.note("calm", String::new);
        self.is_calm = true;
        self.target.down.clear();
        self.instances.iter_mut().for_each(|instance| instance.frozen_until = Duration::ZERO);
        self.settle_and_check()?;
        if self.store.open().any(|row| row.columns.reason == Reason::Failed) {
            self.step(Step::FixTarget, 0)?;
            self.target.refused.clear();
            self.store.change_rows(Reason::Failed, RowChange::SetRequest(Request::Retry));
            self.settle_and_check()?;
        }
        self.forget_and_check()
    }

    /// `at` is the index of the instance that takes the step, or that the fault happens to.
    fn step(&mut self, step: Step, at: usize) -> Result<(), String> {
        let is_frozen = self.now() < self.instances[at].frozen_until;
        match step {
            Step::Produce => self.produce(),
            Step::Wait => self.store.now += self.random.i64(1..400),
            Step::LongWait => self.store.now += self.random.i64(1_000..25_000),
            Step::LateRequest => self.receive_late_request(),
            Step::Crash => self.crash(at),
            Step::Expel => self.take_partition(at, Ownership::Lost),
            Step::MoveKey => self.move_key(),
            Step::Outage => self.toggle_outage(),
            Step::FixTarget if self.is_calm || self.random.u8(..4) == 0 => {
                self.trace.note("target fixed", String::new);
                self.target.is_fixed = true;
            }
            Step::FixTarget => {}
            Step::Operate => self.operate(),
            Step::Prune => self.prune(),
            Step::PauseFleet => self.set_fleet_paused(true),
            Step::ResumeFleet => self.set_fleet_paused(false),
            Step::ResetOffsets => self.reset_offsets(),
            _ if is_frozen => {}
            Step::PollControl => self.poll_control(at),
            Step::Rejoin => self.rejoin(at),
            Step::Read => self.read(at),
            Step::PollHeldRows => self.poll_held_rows(at),
            Step::Worker => self.step_worker_checking_pause(at)?,
            Step::Caller => self.step_caller(at),
            Step::Commit => self.commit_all(at),
            Step::Freeze => self.freeze(at),
            Step::Revoke => self.take_partition(at, Ownership::Revoked),
            Step::Reload => self.reload(at),
            Step::Pause => self.set_paused(at, true),
            Step::Resume => self.set_paused(at, false),
            Step::Stop => self.stop(at),
        }
        self.wake_tasks(at);
        if is_frozen { Ok(()) } else { self.check_stop(at) }
    }

    /// Lets the instances finish, and checks the history. Then checks that reading the topic again changes nothing.
    fn settle_and_check(&mut self) -> Result<(), String> {
        self.settle()?;
        let before = self.history();
        first_of(before.check())?;
        first_of(self.history_of_calls().map(|calls| calls.check()).unwrap_or_default())?;

        let calls_before = self.target.started.len();
        self.read_again()?;
        first_of(before.check_replay(&self.history()))?;
        match self.target.started.get(calls_before) {
            Some((event, _)) => Err(format!("{event} is called again by a replay")),
            None => Ok(()),
        }
    }

    /// New instances read the whole topic.
    pub fn read_again(&mut self) -> Result<(), String> {
        self.trace.note("replay", String::new);
        self.instances = (0..self.instances.len()).map(|_| self.new_instance()).collect();
        for partition in &mut self.topic.partitions {
            partition.committed = Offset(0);
            partition.committed_under = self.resets.last;
        }
        self.settle()
    }

    fn settle(&mut self) -> Result<(), String> {
        for _ in 0..MAX_CALM_ROUNDS {
            if self.is_finished() {
                (0..self.target.in_flight.len()).for_each(|_| self.receive_late_request());
                return Ok(());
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
