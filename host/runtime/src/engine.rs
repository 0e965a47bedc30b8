//! The [`Engine`] behind a lock, for the source's thread and the pipeline's tasks to share.
//!
//! This file adds only what the engine leaves to its driver: the clock, sleeping and waking, and metrics.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::engine::backlog::Backlog;
use keylane_core::engine::{Call, CallerStep, Engine, GenerationId, Settings, Wakeups, Worker, WorkerStep};
use keylane_core::guard::{AssignmentId, Disposition};
use keylane_core::{Failure, Offset, Record};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::monitor::{Monitor, Waiter};
use crate::positions::ReadPositions;

/// The records of one message.
pub struct DecodedMessage {
    pub assignment_id: AssignmentId,
    pub offset: Offset,
    pub records: Vec<Record>,
}

pub struct SharedEngine {
    pub monitor: Arc<Monitor>,
    pub positions: ReadPositions,
    engine: Mutex<Engine>,
    started: Instant,
    reported_outage: Mutex<Option<Failure>>,
    /// Cancelled from outside to stop the engine, and from here when the engine stops itself.
    stopping: CancellationToken,
    // One for each field of `Wakeups`.
    one_worker: Notify,
    callers: Notify,
    all_tasks: Notify,
    source: Condvar,
    held_row_poller: Notify,
}

impl SharedEngine {
    pub fn new(settings: Settings, monitor: Arc<Monitor>, stopping: CancellationToken) -> Self {
        Self {
            monitor,
            positions: ReadPositions::default(),
            engine: Mutex::new(Engine::new(settings, fastrand::u64(..))),
            started: Instant::now(),
            reported_outage: Mutex::default(),
            stopping,
            one_worker: Notify::new(),
            callers: Notify::new(),
            all_tasks: Notify::new(),
            source: Condvar::new(),
            held_row_poller: Notify::new(),
        }
    }

    /// Calls the engine with the present time, and then wakes the tasks that the engine names.
    ///
    /// The engine first learns of a stop or a pause. That happens under the lock, so no batch starts after another
    /// thread has stopped the engine and seen it idle.
    pub fn update<T>(&self, change: impl FnOnce(&mut Engine, Duration) -> T) -> T {
        let mut engine = self.engine.lock();
        if self.stopping.is_cancelled() {
            engine.stop();
        }
        engine.set_paused(self.monitor.is_paused());
        let result = change(&mut engine, self.started.elapsed());
        self.report_outage(engine.backlog().outage());
        if engine.is_stopping() {
            self.stopping.cancel();
        }
        self.monitor.buffer.set(engine.backlog().bytes() as i64);
        let wakeups = engine.take_wakeups();
        drop(engine);
        self.wake(wakeups);
        result
    }

    /// The caller has the engine's lock, so reports can't overtake each other.
    fn report_outage(&self, outage: Option<&Failure>) {
        let mut reported = self.reported_outage.lock();
        if reported.as_ref() != outage {
            *reported = outage.cloned();
            match outage {
                Some(failure) => self.monitor.waits.report(Waiter::Target, failure.to_string()),
                None => self.monitor.waits.end(Waiter::Target),
            }
        }
    }

    pub fn with_backlog<T>(&self, read: impl FnOnce(&Backlog) -> T) -> T {
        read(self.engine.lock().backlog())
    }

    fn wake(&self, Wakeups { one_worker, callers, all_tasks, source, held_row_poller }: Wakeups) {
        if one_worker {
            self.one_worker.notify_one();
        }
        for _ in 0..callers {
            self.callers.notify_one();
        }
        if all_tasks {
            self.all_tasks.notify_waiters();
        }
        if source {
            self.source.notify_all();
        }
        if held_row_poller {
            self.held_row_poller.notify_one();
        }
    }

    pub fn stop(&self) {
        self.update(|engine, _| engine.stop());
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Returns when the engine starts to stop, whoever asked for that.
    pub async fn wait_for_stop(&self) {
        self.stopping.cancelled().await;
        self.stop();
    }

    /// Runs `work`, but gives up and returns `None` if the engine starts to stop.
    pub async fn unless_stopping<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }
}

/// For the source's thread. The waits block.
impl SharedEngine {
    /// The size of the buffer.
    pub fn capacity(&self) -> usize {
        self.with_backlog(Backlog::capacity)
    }

    /// The free bytes of the buffer.
    pub fn room(&self) -> usize {
        self.with_backlog(|backlog| backlog.capacity().saturating_sub(backlog.bytes()))
    }

    pub fn committable(&self, assignment_id: AssignmentId) -> Option<Offset> {
        self.with_backlog(|backlog| backlog.committable(assignment_id))
    }

    pub fn assign(&self, start: Offset) -> AssignmentId {
        self.update(|engine, _| engine.assign(start))
    }

    pub fn push(&self, messages: impl IntoIterator<Item = DecodedMessage>) {
        self.update(|engine, _| {
            let read_before = engine.backlog().counts().read;
            for DecodedMessage { assignment_id, offset, records } in messages {
                engine.push(assignment_id, offset, records);
            }
            self.monitor.read.inc_by(engine.backlog().counts().read - read_before);
        });
    }

    pub fn note_high_lag(&self) {
        self.update(Engine::note_high_lag);
    }

    pub fn skip_to(&self, assignment_id: AssignmentId, offset: Offset) {
        self.update(|engine, _| engine.skip_to(assignment_id, offset));
    }

    /// Before a revoke: drops the queued records of these assignments, and gives running work `timeout` to finish.
    pub fn wind_down(&self, assignment_ids: &[AssignmentId], timeout: Duration) {
        self.update(|engine, _| engine.drop_queued(assignment_ids));
        self.wait_until(Backlog::is_idle, timeout);
    }

    pub fn revoke(&self, assignment_ids: &[AssignmentId]) {
        self.update(|engine, _| engine.revoke(assignment_ids));
    }

    /// Returns whether the buffer has room, now or within `timeout`.
    pub fn await_room(&self, timeout: Duration) -> bool {
        self.wait_until(Backlog::has_room, timeout)
    }

    /// For a source that has ended. Returns whether each of its records has its outcome, now or within `timeout`.
    pub fn await_drained(&self, timeout: Duration) -> bool {
        self.update(|engine, _| engine.note_end_of_source());
        self.wait_until(Backlog::is_drained, timeout)
    }

    /// Waits until no batch or call is under way. The pipeline's stop deadline bounds this wait.
    pub fn await_idle(&self) {
        self.source.wait_while(&mut self.engine.lock(), |engine| !engine.backlog().is_idle());
    }

    fn wait_until(&self, condition: impl Fn(&Backlog) -> bool, timeout: Duration) -> bool {
        let mut engine = self.engine.lock();
        self.source.wait_while_for(&mut engine, |engine| !condition(engine.backlog()), timeout);
        condition(engine.backlog())
    }
}

/// For workers, callers and the held-row poller.
impl SharedEngine {
    /// Waits until `worker` has a transaction to run. Returns false if the worker must exit.
    pub async fn next_transaction(&self, worker: &mut Worker) -> bool {
        let mut paused = self.monitor.paused.subscribe();
        loop {
            // This listens from before the poll, so that no wakeup is missed.
            let all_tasks = self.all_tasks.notified();
            match self.update(|engine, now| engine.poll_worker(worker, now)) {
                WorkerStep::Transact => return true,
                WorkerStep::Exit => return false,
                WorkerStep::WaitForWork { until } => tokio::select! {
                    () = self.one_worker.notified() => {}
                    () = all_tasks => {}
                    _ = paused.changed() => {}
                    () = self.sleep_until(until) => {}
                },
                WorkerStep::BackOff { until } => tokio::select! {
                    () = all_tasks => {}
                    () = self.sleep_until(Some(until)) => {}
                },
            }
        }
    }

    /// See [`Engine::committed`].
    pub fn committed(&self, worker: &mut Worker, dispositions: Vec<Disposition>, made_rows_due: bool) {
        let (before, after, finished) = self.update(|engine, _| {
            let before = engine.backlog().counts();
            let finished = engine.committed(worker, dispositions, made_rows_due);
            (before, engine.backlog().counts(), finished)
        });
        self.monitor.count_outcomes(before, after, &finished);
    }

    /// Waits until a caller of `generation` has a call to make. Returns `None` if the caller must exit.
    pub async fn next_call(&self, generation: GenerationId) -> Option<Call> {
        loop {
            // A `Notify` stores only one wakeup, so each caller registers before it polls.
            let mut claims = pin!(self.callers.notified());
            claims.as_mut().enable();
            let all_tasks = self.all_tasks.notified();
            match self.update(|engine, _| engine.poll_caller(generation)) {
                CallerStep::Call(call) => return Some(call),
                CallerStep::Exit => return None,
                CallerStep::WaitForClaims => tokio::select! {
                    () = claims => {}
                    () = all_tasks => {}
                },
            }
        }
    }

    /// Waits until a held row may have become due, but no longer than `timeout`.
    pub async fn await_due_rows(&self, timeout: Duration) {
        self.unless_stopping(tokio::time::timeout(timeout, self.held_row_poller.notified())).await;
    }

    pub fn wake_held_row_poller(&self) {
        self.held_row_poller.notify_one();
    }

    async fn sleep_until(&self, until: Option<Duration>) {
        match until {
            Some(until) => tokio::time::sleep(until.saturating_sub(self.started.elapsed())).await,
            None => std::future::pending().await,
        }
    }
}
