//! The engine: everything between reading a record and committing its offset, as one state machine.
//!
//! [`Engine`] does no I/O and reads no clock. A driver does both, and tells the engine what happened. The runtime,
//! the simulator and `keylane plugin test` are the three drivers. Each plays these roles:
//!
//! | role | asks | does | reports |
//! | --- | --- | --- | --- |
//! | source | | reads and decodes messages | [`Engine::push`] |
//! | held-row poller | | reads the held rows that are due | [`Engine::push_due_row`] |
//! | worker | [`Engine::poll_worker`] | runs one store transaction | [`Engine::committed`], [`Engine::rolled_back`] |
//! | caller | [`Engine::poll_caller`] | makes one call of an external plugin | [`Engine::answered`] |
//!
//! A task that is told to wait sleeps until its deadline, or until [`Engine::take_wakeups`] names it. Every `now` is
//! the time since a fixed moment of the driver's choosing.
//!
//! Inside, [`backlog`] has the unfinished records, in [`lanes`] by key, with their [`offsets`]. A worker takes some
//! lanes as a [`batch`]. The [`breaker`] holds back calls while the target is down. This file has what applies to all
//! tasks: pause, reload and stop.

pub mod backlog;
mod batch;
mod breaker;
mod call_linger;
mod caller;
mod consecutive_failures;
mod lanes;
mod linger;
mod offsets;
mod rate_limiter;
mod retry_state;
mod settings;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::VecDeque;
use std::time::Duration;

pub use backlog::Answer;
pub use batch::RetryAction;
pub use caller::{Call, CallerStep};
pub use settings::{Settings, UserLimits};
pub use worker::{Worker, WorkerStep};

use self::backlog::Backlog;
use self::call_linger::CallLinger;
use self::caller::WaitingClaim;
use self::linger::BatchLinger;
use crate::guard::AssignmentId;
use crate::guard::held::RowId;
use crate::{Failure, Offset, Record};

/// Names one load of the plugin. Each worker and caller belongs to one generation, and a reload starts the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GenerationId(u64);

#[derive(Debug)]
enum Phase {
    Running,
    /// No batch or call starts. Those under way finish.
    Paused,
    /// Like `Paused`, and each task exits when nothing is left for it to finish.
    Stopping,
    /// Like `Stopping`, because of this failure.
    Failed(Failure),
}

/// The sleeping tasks that the driver must wake. Waking more of them does no harm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wakeups {
    /// One of the workers that wait for work. That worker wakes the next, if it leaves work behind.
    pub one_worker: bool,
    /// This many of the callers that wait for claims.
    pub callers: usize,
    /// Every worker and caller, including workers that back off.
    pub all_tasks: bool,
    /// The source, which may be waiting for room in the buffer or for work to finish.
    pub source: bool,
    pub held_row_poller: bool,
}

#[derive(Debug)]
pub struct Engine {
    settings: Settings,
    generation: GenerationId,
    phase: Phase,
    backlog: Backlog,
    linger: BatchLinger,
    call_linger: CallLinger,
    /// Committed claims that no caller has taken yet, oldest first.
    waiting_claims: VecDeque<WaitingClaim>,
    wakeups: Wakeups,
    /// Spreads the retries of transactions that collided.
    random: fastrand::Rng,
}

/// Pause, reload and stop.
impl Engine {
    /// The same `seed` and the same calls give the same results.
    pub fn new(settings: Settings, seed: u64) -> Self {
        Self {
            settings,
            generation: GenerationId::default(),
            phase: Phase::Running,
            backlog: Backlog::new(settings.backlog),
            linger: BatchLinger::default(),
            call_linger: CallLinger::default(),
            waiting_claims: VecDeque::new(),
            wakeups: Wakeups::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// The generation that new workers and callers belong to.
    pub fn generation(&self) -> GenerationId {
        self.generation
    }

    /// Starts the next generation. The driver then starts that generation's workers and callers.
    ///
    /// The old tasks finish the batches and calls that they have, and exit. A lane is never in two batches or calls,
    /// so the two generations can run side by side without changing any key's order.
    pub fn reload(&mut self, settings: Settings) -> GenerationId {
        self.generation.0 += 1;
        self.settings = settings;
        self.backlog.set_policy(settings.backlog);
        self.call_linger.release_all(&self.backlog);
        // The leases of these claims were sized for the old plugin's time limit.
        self.return_waiting_claims();
        self.wakeups.all_tasks = true;
        self.generation
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.phase = match self.phase {
            Phase::Running if paused => Phase::Paused,
            Phase::Paused if !paused => Phase::Running,
            _ => return,
        };
        self.wakeups.all_tasks = true;
    }

    /// No more work starts. Running batches and calls finish, and the answers of those calls are confirmed.
    pub fn stop(&mut self) {
        if !self.is_stopping() {
            self.phase = Phase::Stopping;
            self.return_waiting_claims();
            self.wakeups.all_tasks = true;
        }
    }

    /// Stops because of `failure`. Only the first failure is kept.
    pub fn fail(&mut self, failure: Failure) {
        self.stop();
        if self.failure().is_none() {
            self.phase = Phase::Failed(failure);
        }
    }

    /// Like [`Engine::fail`], but a plugin that has been replaced can't stop the pipeline.
    pub fn fail_from(&mut self, generation: GenerationId, failure: Failure) {
        if !self.is_replaced(generation) {
            self.fail(failure);
        }
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Stopping | Phase::Failed(_))
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.phase {
            Phase::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    /// Which tasks to wake, for all that has happened since this was last called.
    pub fn take_wakeups(&mut self) -> Wakeups {
        std::mem::take(&mut self.wakeups)
    }

    /// For reading offsets, counts and the use of the buffer.
    pub fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running)
    }

    fn is_replaced(&self, generation: GenerationId) -> bool {
        generation != self.generation
    }
}

/// What the source and the held-row poller report.
impl Engine {
    /// Starts to track a partition that is read from `start`.
    pub fn assign(&mut self, start: Offset) -> AssignmentId {
        let assignment_id = self.backlog.assign();
        self.backlog.skip_to(assignment_id, start);
        assignment_id
    }

    /// Takes in the records of the message at `offset`.
    pub fn push(&mut self, assignment_id: AssignmentId, offset: Offset, records: Vec<Record>) {
        self.backlog.push(assignment_id, offset, records);
        self.wakeups.one_worker |= self.backlog.next_ready().is_some();
    }

    /// The partition has no more messages below `offset`.
    pub fn skip_to(&mut self, assignment_id: AssignmentId, offset: Offset) {
        self.backlog.skip_to(assignment_id, offset);
    }

    /// The source has far more messages than have been read, so fuller batches are worth waiting for.
    pub fn note_high_lag(&mut self, now: Duration) {
        self.linger.note_high_lag(now);
    }

    /// The source has no more messages, so no record need wait for others.
    pub fn note_end_of_source(&mut self) {
        self.call_linger.release_all(&self.backlog);
        self.wakeups.one_worker |= self.backlog.linger().is_some();
    }

    /// The first step of a revoke: drops the records of these assignments that are in no batch yet.
    pub fn drop_queued(&mut self, assignment_ids: &[AssignmentId]) {
        self.backlog.drop_queued(assignment_ids);
    }

    /// Ends these assignments. A batch that still has their records moves no offset.
    pub fn revoke(&mut self, assignment_ids: &[AssignmentId]) {
        self.backlog.revoke(assignment_ids);
    }

    /// Takes in the record of a held row that is due, unless that row is in the backlog already.
    pub fn push_due_row(&mut self, row: RowId, record: Record) {
        self.backlog.push_due_row(row, record);
        self.wakeups.one_worker = true;
    }
}
