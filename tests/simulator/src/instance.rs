//! One keylane process: the real engine, and the state of each task that drives it.

use std::collections::BTreeMap;
use std::time::Duration;

use keylane_core::Cause;
use keylane_core::contract::{Effect, Mode};
use keylane_core::control::ResetNumber;
use keylane_core::engine::backlog::{BatchLimits, CallPolicy, Linger, Policy};
use keylane_core::engine::{Engine, Settings, UserLimits};
use keylane_core::guard::held::{DueRow, Owner};
use keylane_core::guard::{CLAIM_FRESH_FOR, Rules};

use crate::caller::{CallerTask, LEASE};
use crate::group::Assignment;
use crate::plan::{CALL_TIMEOUT, pick};
use crate::producer::decode;
use crate::worker::WorkerTask;
use crate::world::World;

const MAX_ATTEMPTS: u32 = 3;

/// Limits that no schedule reaches.
pub const DEFAULT_LIMITS: UserLimits = UserLimits {
    buffer: 64 << 20,
    concurrency: None,
    interval: None,
    call_timeout: CALL_TIMEOUT,
    max_attempts: MAX_ATTEMPTS,
    limits_jumps: false,
    max_writers: 4,
};

pub struct Instance {
    pub engine: Engine,
    pub rules: Rules,
    /// By partition.
    pub assignments: BTreeMap<usize, Assignment>,
    /// The tasks that have not exited, of all generations.
    pub workers: Vec<WorkerTask>,
    pub callers: Vec<CallerTask>,
    /// The rows that the poller has read from the store, and not yet pushed into the engine.
    pub due_rows: Vec<DueRow>,
    pub frozen_until: Duration,
    pub is_paused: bool,
    pub knows_fleet_is_paused: bool,
    /// The last reset of the offsets before the instance started.
    pub reset_number: ResetNumber,
}

impl Instance {
    fn start_tasks(&mut self, settings: Settings) {
        let generation = self.engine.generation();
        self.workers.extend((0..settings.workers).map(|_| WorkerTask::new(generation)));
        self.callers.extend((0..settings.callers).map(|_| CallerTask::new(generation)));
    }
}

impl World {
    pub fn new_instance(&mut self) -> Instance {
        let settings = self.random_settings();
        self.instance_with(settings)
    }

    pub fn instance_with(&mut self, settings: Settings) -> Instance {
        let mut instance = Instance {
            engine: Engine::new(settings, self.random.u64(..)),
            rules: Rules {
                max_version_jump: self.plan.max_version_jump,
                ..Rules::new(&self.plan.contract(), self.plan.on_conflict, Owner(self.random.i64(..)), LEASE)
            },
            assignments: BTreeMap::new(),
            workers: Vec::new(),
            callers: Vec::new(),
            due_rows: Vec::new(),
            frozen_until: Duration::ZERO,
            is_paused: false,
            knows_fleet_is_paused: false,
            reset_number: self.resets.last,
        };
        instance.start_tasks(settings);
        instance
    }

    /// The limits are tiny, so that a few records reach them.
    fn random_settings(&mut self) -> Settings {
        let random = &mut self.random;
        let is_external = self.plan.effect == Effect::External;
        let calls = CallPolicy {
            max_claims: random.usize(1..=4),
            newest_first: self.plan.mode == Mode::Latest,
            max_attempts: MAX_ATTEMPTS,
        };
        let mut settings = Settings {
            workers: random.usize(1..=3),
            callers: if is_external { random.usize(1..=3) } else { 0 },
            records_per_call: random.usize(1..=3),
            claim_fresh_for: CLAIM_FRESH_FOR,
            max_attempts: MAX_ATTEMPTS,
            max_bad_records_in_a_row: u64::MAX,
            batch: BatchLimits { lanes: random.usize(1..=4), bytes: pick(random, &[1, 2_500, 1 << 20]) },
            backlog: Policy {
                buffer: pick(random, &[5_000, 12_000, 1 << 20, 1 << 20]),
                interval: Duration::from_millis(pick(random, &[0, 0, 0, 0, 20])),
                calls: is_external.then_some(calls),
                linger: None,
            },
        };
        if is_external {
            let time =
                pick(random, &[None, None, None, Some(0), Some(30), Some(1_000)]).map(Duration::from_millis);
            settings.backlog.linger =
                time.map(|time| Linger { time, records_per_call: settings.records_per_call });
        }
        settings
    }

    /// Wakes exactly the tasks that the engine names. So a wakeup that the engine forgets makes the schedule hang.
    pub fn wake_tasks(&mut self, at: usize) {
        let Instance { engine, workers, callers, .. } = &mut self.instances[at];
        let wakeups = engine.take_wakeups();
        if wakeups.all_tasks {
            workers.iter_mut().for_each(WorkerTask::wake);
            callers.iter_mut().for_each(CallerTask::wake);
        }
        if wakeups.one_worker {
            let waiting: Vec<_> = workers.iter_mut().filter(|worker| worker.waits_for_work()).collect();
            self.random.choice(waiting).into_iter().for_each(WorkerTask::wake);
        }
        callers
            .iter_mut()
            .filter(|caller| caller.is_asleep())
            .take(wakeups.callers)
            .for_each(CallerTask::wake);
    }

    /// SIGKILL, at whatever step each task has reached. Open transactions roll back, and requests may still arrive.
    pub fn crash(&mut self, at: usize) {
        self.trace.note("crash", || format!("#{at}"));
        let successor = self.new_instance();
        let dead = std::mem::replace(&mut self.instances[at], successor);
        let unanswered = dead.callers.into_iter().flat_map(CallerTask::into_requests);
        self.target.in_flight.extend(unanswered.filter(|_| self.random.bool()));
    }

    pub fn freeze(&mut self, at: usize) {
        let time = CALL_TIMEOUT.mul_f64(pick(&mut self.random, &[0.1, 1.0, 2.2, 5.0]));
        self.trace.note("freeze", || format!("#{at} for {time:?}"));
        self.instances[at].frozen_until = self.now() + time;
    }

    pub fn reload(&mut self, at: usize) {
        if self.instances[at].engine.is_stopping() {
            return;
        }
        self.trace.note("reload", || format!("#{at}"));
        let settings = self.random_settings();
        self.instances[at].engine.reload(settings);
        self.instances[at].start_tasks(settings);
    }

    pub fn set_paused(&mut self, at: usize, paused: bool) {
        if std::mem::replace(&mut self.instances[at].is_paused, paused) != paused {
            self.trace.note(if paused { "pause" } else { "resume" }, || format!("#{at}"));
            let instance = &mut self.instances[at];
            instance.engine.set_paused(paused || instance.knows_fleet_is_paused);
        }
    }

    /// SIGTERM.
    pub fn stop(&mut self, at: usize) {
        self.trace.note("stop", || format!("#{at}"));
        self.instances[at].engine.stop();
    }

    /// Ends a stop once all tasks have exited, and starts a new instance. Fails if the stop can never end.
    pub fn check_stop(&mut self, at: usize) -> Result<(), String> {
        let Instance { engine, workers, callers, rules, .. } = &self.instances[at];
        if let Some(failure) = engine.failure().filter(|failure| failure.cause != Cause::OffsetsReset) {
            return Err(format!("instance #{at} is failed: {failure}"));
        }
        let can_go_on = workers.iter().any(|worker| !worker.sleeps_indefinitely())
            || callers.iter().any(|caller| !caller.is_asleep());
        if !engine.is_stopping() || can_go_on {
            return Ok(());
        }
        if !workers.is_empty() || !callers.is_empty() || !engine.backlog().is_idle() {
            return Err(format!(
                "instance #{at} is stuck in its stop, with {} workers and {} callers asleep",
                workers.len(),
                callers.len()
            ));
        }
        // Releasing the claims waits for the store's locks.
        if self.is_unlocked() {
            self.store.release_claims(rules.owner, &engine.backlog().claimed_keys());
            self.commit_all(at);
            self.trace.note("stopped", || format!("#{at}"));
            self.instances[at] = self.new_instance();
        }
        Ok(())
    }

    /// Reading due rows and pushing them are separate steps. The poller takes no locks, so a row may have changed by
    /// the time that it is judged.
    pub fn poll_held_rows(&mut self, at: usize) {
        let Instance { engine, due_rows, .. } = &mut self.instances[at];
        if engine.is_stopping() {
            return;
        }
        if due_rows.is_empty() {
            let is_new = |due: &DueRow| !engine.backlog().held_rows().contains(&due.row);
            let due: Vec<DueRow> = self.store.due_rows(false).into_iter().filter(is_new).collect();
            // A store also reads the queue of a due row. If rows change meanwhile, it may read less or more.
            let is_in_due_queue = |row: &DueRow| due.iter().any(|due| due.lane == row.lane);
            *due_rows = match if self.has_busy_key { 0 } else { self.random.u8(..3) } {
                0 => self.store.due_rows(true).into_iter().filter(is_in_due_queue).collect(),
                1 if !self.is_calm => self.store.due_rows(true),
                _ => due,
            };
            return due_rows.retain(is_new);
        }
        for due in due_rows.drain(..) {
            if engine.backlog().room_for_held_rows().bytes > 0 {
                engine.push_due_row(due.row, due.into_record(|message| decode(&self.decoder, message)));
            }
        }
    }
}
