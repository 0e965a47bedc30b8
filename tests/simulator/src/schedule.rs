//! A schedule: random steps with faults, and then a [calm period](crate::calm).

use crate::group::Ownership;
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
    SaveOffsets,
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
    Retention,
    SkipAhead,
    Sweep,
    OtherWriter,
    Replay,
    ResetGuard,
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
    (Step::SaveOffsets, 3),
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
    (Step::Retention, 6),
    (Step::SkipAhead, 6),
    (Step::Sweep, 4),
    (Step::OtherWriter, 6),
    (Step::Replay, 24),
    (Step::ResetGuard, 2),
];

impl World {
    /// Takes `steps` random steps, and then goes through the calm period. The error describes the first violation.
    pub fn run(&mut self, steps: usize) -> Result<(), String> {
        for _ in 0..steps {
            let step = pick(&mut self.random, &self.plan.weighted_steps);
            let at = self.random.usize(..self.instances.len());
            self.step(step, at)?;
        }
        self.calm_down()
    }

    /// `at` is the index of the instance that takes the step, or that the fault happens to.
    pub fn step(&mut self, step: Step, at: usize) -> Result<(), String> {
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
            Step::SaveOffsets => self.save_offsets(),
            Step::Retention => self.remove_messages(),
            Step::SkipAhead => self.skip_ahead(),
            Step::OtherWriter => self.raise_number(),
            Step::Replay => self.step_replay(),
            Step::ResetGuard => self.reset_guard(),
            _ if is_frozen => {}
            Step::PollControl => self.poll_control(at),
            Step::Sweep => self.sweep(at),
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
        self.violation.take().map_or(Ok(()), Err)?;
        if is_frozen { Ok(()) } else { self.check_stop(at) }
    }
}
