//! The backlog, shared between the thread that reads and the workers, with the ways to wait on it.

use std::time::{Duration, Instant};

use keylane_core::backlog::BatchLimits;
use keylane_core::batch::Entry;
use keylane_core::offsets::Generation;
use keylane_core::{Backlog, Batch, Offset, Outcome, Record, Tally};
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

/// So many `failed` or `invalid` records in a row point at the set-up, and not at the records.
const MAX_BAD_IN_A_ROW: u64 = 1_000;

/// A decoded message.
pub struct Arrival {
    pub generation: Generation,
    pub offset: Offset,
    pub records: Vec<Record>,
}

pub struct Queue {
    backlog: Mutex<Backlog>,
    capacity: usize,
    started: Instant,
    /// Wakes a worker.
    work: Notify,
    /// Wakes the reader, when records finish or a batch comes back.
    progress: Condvar,
    stopping: CancellationToken,
    failure: Mutex<Option<String>>,
}

impl Queue {
    pub fn new(capacity: usize, stopping: CancellationToken) -> Self {
        let (backlog, failure) = (Mutex::default(), Mutex::default());
        Self {
            backlog,
            capacity,
            started: Instant::now(),
            work: Notify::new(),
            progress: Condvar::new(),
            stopping,
            failure,
        }
    }

    pub fn tally(&self) -> Tally {
        self.backlog.lock().tally()
    }

    /// No more is read and no batch is started. Those that are running finish.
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
        self.stopping.run_until_cancelled(tokio::time::sleep(delay)).await.is_some()
    }
}

/// The reader's side, which blocks.
impl Queue {
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.backlog.lock().bytes())
    }

    pub fn assign(&self, start: Offset) -> Generation {
        let mut backlog = self.backlog.lock();
        let generation = backlog.assign();
        backlog.skip_to(generation, start);
        generation
    }

    pub fn push(&self, arrivals: impl IntoIterator<Item = Arrival>) {
        let mut backlog = self.backlog.lock();
        for Arrival { generation, offset, records } in arrivals {
            backlog.push(generation, offset, records);
        }
        if backlog.next_ready().is_some() {
            self.work.notify_one();
        }
    }

    pub fn skip_to(&self, generation: Generation, position: Offset) {
        self.backlog.lock().skip_to(generation, position);
    }

    pub fn committable(&self, generation: Generation) -> Option<Offset> {
        self.backlog.lock().committable(generation)
    }

    /// Drops the queued work of these assignments, and gives what is running `grace` to finish.
    pub fn wind_down(&self, generations: &[Generation], grace: Duration) {
        self.backlog.lock().drop_queued(generations);
        self.await_that(grace, |backlog| backlog.running() == 0);
    }

    pub fn revoke(&self, generations: &[Generation]) {
        self.backlog.lock().revoke(generations);
    }

    /// Returns whether the buffer has room, now or within `patience`.
    pub fn await_room(&self, patience: Duration) -> bool {
        self.await_that(patience, |backlog| backlog.bytes() < self.capacity)
    }

    /// Returns whether every record has its outcome, now or within `patience`.
    pub fn await_empty(&self, patience: Duration) -> bool {
        self.await_that(patience, |backlog| backlog.bytes() == 0)
    }

    /// Waits for the running batches. Whoever runs the pipeline bounds that.
    pub fn await_idle(&self) {
        self.progress.wait_while(&mut self.backlog.lock(), |backlog| backlog.running() > 0);
    }

    fn await_that(&self, patience: Duration, holds: impl Fn(&Backlog) -> bool) -> bool {
        let mut backlog = self.backlog.lock();
        self.progress.wait_while_for(&mut backlog, |backlog| !holds(backlog), patience);
        holds(&backlog)
    }
}

/// The workers' side.
impl Queue {
    /// `None` once the pipeline stops.
    pub async fn next_batch(&self, limits: BatchLimits) -> Option<Batch> {
        loop {
            let next_ready = {
                let mut backlog = self.backlog.lock();
                // Checked under the lock, so that no batch starts after `await_idle` has seen none.
                if self.is_stopping() {
                    return None;
                }
                if let Some(batch) = backlog.take(self.started.elapsed(), limits) {
                    if backlog.next_ready().is_some() {
                        self.work.notify_one();
                    }
                    return Some(batch);
                }
                backlog.next_ready()
            };
            let delay =
                next_ready.map_or(Duration::MAX, |ready| ready.saturating_sub(self.started.elapsed()));
            tokio::select! {
                () = self.work.notified() => {}
                _ = self.sleep(delay) => {}
            }
        }
    }

    pub fn finish(&self, entries: &[Entry], outcomes: &[Outcome]) {
        let mut backlog = self.backlog.lock();
        backlog.finish(entries, outcomes);
        if backlog.longest_bad_streak() >= MAX_BAD_IN_A_ROW {
            self.fail(format!(
                "{MAX_BAD_IN_A_ROW} records in a row were held as failed or invalid, which points at the set-up; \
                 `keylane held list` shows why"
            ));
        }
        self.progress.notify_all();
    }

    pub fn give_back(&self, batch: Batch) {
        self.backlog.lock().give_back(batch, self.started.elapsed());
        self.progress.notify_all();
    }

    /// No batch starts for `delay`.
    pub fn pause(&self, delay: Duration) {
        self.backlog.lock().pause(self.started.elapsed() + delay);
    }
}
