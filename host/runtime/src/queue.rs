//! The backlog, shared between the thread that reads, the sweep and the workers, with the ways to wait on it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use keylane_core::engine::backlog::{Answer, BatchLimits, Policy};
use keylane_core::engine::batch::RetryAction;
use keylane_core::guard::held::RowId;
use keylane_core::guard::{AssignmentId, Claim, Disposition};
use keylane_core::{Backlog, Batch, Offset, Record};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::gathering::BatchLinger;
use crate::monitor::Monitor;

/// So many `failed` or `invalid` records in a row point at the set-up, and not at the records.
const MAX_BAD_IN_A_ROW: u64 = 1_000;

/// A decoded message.
pub struct Arrival {
    pub assignment_id: AssignmentId,
    pub offset: Offset,
    pub records: Vec<Record>,
}

pub struct Queue {
    pub monitor: Arc<Monitor>,
    backlog: Mutex<Backlog>,
    started: Instant,
    /// Never locked before the backlog.
    gathering: Mutex<BatchLinger>,
    /// Wakes a worker.
    work: Notify,
    /// Wakes the reader, when records finish or a batch comes back.
    progress: Condvar,
    /// Wakes the sweep.
    sweep: Notify,
    feed_has_ended: AtomicBool,
    stopping: CancellationToken,
    failure: Mutex<Option<String>>,
}

impl Queue {
    pub fn new(policy: Policy, monitor: Arc<Monitor>, stopping: CancellationToken) -> Self {
        monitor.buffer_limit.set(policy.buffer as i64);
        let (backlog, failure) = (Mutex::new(Backlog::new(policy)), Mutex::default());
        Self {
            monitor,
            backlog,
            sweep: Notify::new(),
            feed_has_ended: AtomicBool::new(false),
            started: Instant::now(),
            gathering: Mutex::default(),
            work: Notify::new(),
            progress: Condvar::new(),
            stopping,
            failure,
        }
    }

    pub fn set_policy(&self, policy: Policy) {
        self.monitor.buffer_limit.set(policy.buffer as i64);
        self.backlog.lock().set_policy(policy);
    }

    /// No more is read or started. Running batches and calls finish, and their answers are confirmed.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Stops, for the first reason that is given.
    pub fn fail(&self, why: String) {
        self.failure.lock().get_or_insert(why);
        self.stop();
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    pub async fn stopped(&self) {
        self.stopping.cancelled().await;
    }

    /// Waits, and returns false if the pipeline stops first.
    pub async fn sleep(&self, delay: Duration) -> bool {
        self.unless_stopped(tokio::time::sleep(delay)).await.is_some()
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }
}

/// The reader's side, which blocks.
impl Queue {
    pub fn capacity(&self) -> usize {
        self.backlog.lock().capacity()
    }

    pub fn room(&self) -> usize {
        let backlog = self.backlog.lock();
        backlog.capacity().saturating_sub(backlog.bytes())
    }

    pub fn assign(&self, start: Offset) -> AssignmentId {
        let mut backlog = self.backlog.lock();
        let assignment_id = backlog.assign();
        backlog.skip_to(assignment_id, start);
        assignment_id
    }

    pub fn push(&self, arrivals: impl IntoIterator<Item = Arrival>) {
        let mut backlog = self.backlog.lock();
        let read_before = backlog.counts().read;
        for Arrival { assignment_id, offset, records } in arrivals {
            backlog.push(assignment_id, offset, records);
        }
        self.monitor.read.inc_by(backlog.counts().read - read_before);
        self.monitor.buffer.set(backlog.bytes() as i64);
        if backlog.next_ready().is_some() {
            self.work.notify_one();
        }
    }

    /// Kafka has far more than has been read.
    pub fn note_far_behind(&self) {
        self.gathering.lock().note_far_behind(self.started.elapsed());
    }

    pub fn skip_to(&self, assignment_id: AssignmentId, position: Offset) {
        self.backlog.lock().skip_to(assignment_id, position);
    }

    pub fn committable(&self, assignment_id: AssignmentId) -> Option<Offset> {
        self.backlog.lock().committable(assignment_id)
    }

    /// Drops the queued work of these assignments, and gives what is running `grace` to finish.
    pub fn wind_down(&self, assignment_ids: &[AssignmentId], grace: Duration) {
        self.backlog.lock().drop_queued(assignment_ids);
        self.await_that(grace, Backlog::is_idle);
    }

    pub fn revoke(&self, assignment_ids: &[AssignmentId]) {
        self.backlog.lock().revoke(assignment_ids);
    }

    /// Returns whether the buffer has room, now or within `patience`.
    pub fn await_room(&self, patience: Duration) -> bool {
        self.await_that(patience, |backlog| backlog.bytes() < backlog.capacity())
    }

    /// Returns whether every record that was read has its outcome, now or within `patience`.
    pub fn await_read_out(&self, patience: Duration) -> bool {
        self.await_that(patience, Backlog::is_read_out)
    }

    /// There is no more to read. The sweep stops the queue once nothing held is ready.
    pub fn end_feed(&self) {
        self.feed_has_ended.store(true, Ordering::Relaxed);
        self.sweep.notify_one();
    }

    /// Waits for the running batches. Whoever runs the pipeline bounds that.
    pub fn await_idle(&self) {
        self.progress.wait_while(&mut self.backlog.lock(), |backlog| !backlog.is_idle());
    }

    fn await_that(&self, patience: Duration, holds: impl Fn(&Backlog) -> bool) -> bool {
        let mut backlog = self.backlog.lock();
        self.progress.wait_while_for(&mut backlog, |backlog| !holds(backlog), patience);
        holds(&backlog)
    }
}

/// The sweep's side.
impl Queue {
    pub fn feed_has_ended(&self) -> bool {
        self.feed_has_ended.load(Ordering::Relaxed)
    }

    /// The held rows that are here, and how many more rows and bytes there is room for.
    pub fn swept(&self) -> (HashSet<RowId>, (usize, usize)) {
        let backlog = self.backlog.lock();
        (backlog.swept().clone(), backlog.room_for_swept())
    }

    pub fn push_swept(&self, records: Vec<(RowId, Record)>) {
        let mut backlog = self.backlog.lock();
        for (row, record) in records {
            backlog.push_swept(row, record);
            self.work.notify_one();
        }
    }

    /// Waits until a held row may have become due, but no longer than `patience`.
    pub async fn await_sweep(&self, patience: Duration) {
        self.unless_stopped(tokio::time::timeout(patience, self.sweep.notified())).await;
    }
}

/// The workers' side.
impl Queue {
    /// `None` once the pipeline stops and has no answer left to confirm, or the worker is `retired`.
    pub async fn next_batch(&self, limits: BatchLimits, retired: &CancellationToken) -> Option<Batch> {
        let mut paused = self.monitor.paused.subscribe();
        loop {
            let is_paused = *paused.borrow_and_update();
            let (stopping, next_ready) = {
                let mut backlog = self.backlog.lock();
                // Checked under the lock, so that no batch starts after `await_idle` has seen none.
                let stopping = self.is_stopping();
                if retired.is_cancelled() || (stopping && !backlog.has_calls()) {
                    // Another worker may need the waking that this one had.
                    self.work.notify_one();
                    return None;
                }
                let (now, mut gathering) = (self.started.elapsed(), self.gathering.lock());
                let until = gathering.until(&backlog);
                let lanes = if stopping || is_paused || now < until { 0 } else { limits.lanes };
                if let Some(batch) = backlog.take(now, BatchLimits { lanes, ..limits }) {
                    gathering.note_batch(&backlog, now);
                    if backlog.next_ready().is_some() {
                        self.work.notify_one();
                    }
                    return Some(batch);
                }
                (stopping, backlog.next_ready().filter(|_| !is_paused).map(|ready| ready.max(until)))
            };
            let delay =
                next_ready.map_or(Duration::MAX, |ready| ready.saturating_sub(self.started.elapsed()));
            tokio::select! {
                () = self.work.notified() => {}
                () = retired.cancelled() => {}
                _ = paused.changed() => {}
                _ = self.sleep(delay), if !stopping => {}
            }
        }
    }

    /// The batch's transaction has committed. `woke` says that it made a held row due.
    pub fn finish(&self, batch: &mut Batch, dispositions: Vec<Disposition>, woke: bool) {
        let mut backlog = self.backlog.lock();
        let (before, finished) = (backlog.counts(), backlog.finish(batch, dispositions));
        // A sweep may have left rows behind for want of room.
        if woke || finished.iter().any(|entry| entry.held_row().is_some()) {
            self.sweep.notify_one();
        }
        if backlog.longest_bad_streak() >= MAX_BAD_IN_A_ROW {
            self.fail(format!(
                "{MAX_BAD_IN_A_ROW} records in a row were held as failed or invalid, which points at the set-up; \
                 `keylane held list` shows why"
            ));
        }
        let after = backlog.counts();
        self.monitor.buffer.set(backlog.bytes() as i64);
        drop(backlog);
        self.progress.notify_all();
        self.monitor.count_outcomes(before, after, &finished);
    }

    /// Returns the claims that the batch made.
    pub fn give_back(&self, batch: Batch) -> Vec<Claim> {
        let claims = self.backlog.lock().give_back(batch, self.started.elapsed());
        self.progress.notify_all();
        claims
    }

    /// Takes back the claims of a call. Returns what the operator should know.
    pub fn answer(&self, claims: Vec<Claim>, answers: Vec<Answer>) -> Vec<RetryAction> {
        let (mut backlog, now) = (self.backlog.lock(), self.started.elapsed());
        let last_attempt = claims
            .into_iter()
            .zip(answers)
            .filter_map(|(claim, answer)| backlog.answer(claim, answer, now))
            .collect();
        self.work.notify_one();
        self.progress.notify_all();
        last_attempt
    }

    pub fn is_paused(&self) -> bool {
        self.monitor.is_paused() || self.backlog.lock().is_paused(self.started.elapsed())
    }

    /// No batch starts for `delay`.
    pub fn pause(&self, delay: Duration) {
        self.backlog.lock().pause(self.started.elapsed() + delay);
    }
}
