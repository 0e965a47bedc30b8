//! A worker's part of the engine. A worker takes a batch, runs the batch's transactions one by one, and gives it back.

use std::time::Duration;

use super::backlog::BatchLimits;
use super::batch::{Batch, RetryAction};
use super::{Engine, GenerationId};
use crate::Failure;
use crate::failure::{Cause, EntryFailure};
use crate::guard::{Disposition, Entry};

/// The state of one worker. The driver keeps it, so that a transaction can read its entries without the engine's lock.
#[derive(Debug)]
pub struct Worker {
    generation: GenerationId,
    job: Option<Job>,
}

#[derive(Debug)]
struct Job {
    batch: Batch,
    /// The leases of the batch's claims start after this time.
    taken_at: Duration,
    /// After a failure, when the next transaction may start.
    retry_at: Option<Duration>,
    has_failed: bool,
    /// A transaction found the fleet paused. If the batch went on after a resume, a key's later records would pass
    /// those that this transaction left unjudged.
    met_pause: bool,
}

/// What a worker does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkerStep {
    /// Run [`Worker::entries`] through the guard in one transaction. Then call [`Engine::committed`] or
    /// [`Engine::rolled_back`].
    Transact,
    /// Sleep until `until`, or until woken by `one_worker` or `all_tasks`.
    WaitForWork {
        until: Option<Duration>,
    },
    /// Keep the batch, and sleep until `until` or until woken by `all_tasks`.
    BackOff {
        until: Duration,
    },
    Exit,
}

impl Worker {
    pub fn new(generation: GenerationId) -> Self {
        Self { generation, job: None }
    }

    /// The entries of the transaction that [`WorkerStep::Transact`] asks for.
    pub fn entries(&self) -> &[Entry] {
        self.job.as_ref().map_or(&[], |job| job.batch.current_transaction())
    }
}

impl Engine {
    pub fn poll_worker(&mut self, worker: &mut Worker, now: Duration) -> WorkerStep {
        loop {
            if let Some(step) = self.next_step_of_batch(worker, now) {
                return step;
            }
            self.give_back_batch(worker, now);

            // During a stop, a worker stays to confirm the answers of the calls that are under way.
            if self.is_replaced(worker.generation) || (self.is_stopping() && !self.backlog.has_calls()) {
                // This worker may have taken a wakeup that another one needs.
                self.wakeups.one_worker = true;
                return WorkerStep::Exit;
            }

            match self.take_batch(now) {
                Some(batch) => {
                    worker.job = Some(Job {
                        batch,
                        taken_at: now,
                        retry_at: None,
                        has_failed: false,
                        met_pause: false,
                    })
                }
                None => return WorkerStep::WaitForWork { until: self.next_batch_at(now) },
            }
        }
    }

    /// The worker's transaction has committed. There is one disposition for each of its entries, and `made_rows_due`
    /// comes from the guard's judgement. Returns the entries that are finished.
    pub fn committed(
        &mut self,
        worker: &mut Worker,
        dispositions: Vec<Disposition>,
        made_rows_due: bool,
    ) -> Vec<Entry> {
        let Some(job) = &mut worker.job else { return Vec::new() };
        // Only a claim, a pause or a replay's new fence defers an entry.
        job.met_pause = dispositions.contains(&Disposition::Deferred)
            && !dispositions.iter().any(|disposition| matches!(disposition, Disposition::Claimed(_)));
        let finished = self.backlog.finish(&mut job.batch, dispositions);
        if made_rows_due {
            self.backlog.expect_held_rows(&mut job.batch, &finished);
        }
        self.wakeups.source = true;
        let has_finished_held_rows = finished.iter().any(|entry| entry.held_row().is_some());
        self.wakeups.held_row_poller |=
            made_rows_due || (has_finished_held_rows && self.backlog.asks_for_held_rows());
        let limit = self.settings.max_bad_records_in_a_row;
        if self.backlog.most_bad_records_in_a_row() >= limit {
            let message = format!(
                "{limit} records in a row were held as failed or invalid, so the configuration is \
                 probably wrong"
            );
            self.fail(Failure::new(Cause::TooManyBadRecords, message));
        }
        finished
    }

    /// The worker's transaction was rolled back, or may have been. Returns what the engine does about that, for
    /// the driver's logs and metrics.
    pub fn rolled_back(
        &mut self,
        worker: &mut Worker,
        failures: Vec<EntryFailure>,
        now: Duration,
    ) -> Option<RetryAction> {
        let job = worker.job.as_mut()?;
        job.has_failed = true;
        if failures.iter().any(|failed| failed.failure.cause == Cause::NeedsArrivalOrder) {
            self.backlog.keep_arrival_order();
            self.give_back_batch(worker, now);
            return Some(RetryAction::Continue { delayed_keys: Vec::new() });
        }
        let action = job.batch.failed(failures, self.settings.max_attempts);
        match &action {
            RetryAction::Continue { .. } => {}
            RetryAction::RunAgain { max_delay, .. } => {
                // Two transactions that collided must not start again at the same moment.
                job.retry_at = Some(now + max_delay.mul_f64(self.random.f64()));
            }
            RetryAction::Wait { delay, .. } => {
                job.retry_at = Some(now + *delay);
                // A plugin that has been replaced can't make the new one wait.
                if !self.is_replaced(worker.generation) {
                    self.backlog.wait_until(now + *delay);
                }
            }
            RetryAction::Stop(failure) => {
                self.fail_from(worker.generation, failure.clone());
                self.give_back_batch(worker, now);
            }
        }
        Some(action)
    }

    /// `None` if the worker has no batch, or must give its batch back.
    fn next_step_of_batch(&self, worker: &mut Worker, now: Duration) -> Option<WorkerStep> {
        let job = worker.job.as_mut().filter(|job| !job.met_pause)?;
        // When a failure has stopped the pipeline, only an external plugin's batch goes on. That batch confirms answers,
        // whose calls would otherwise be repeated.
        // Nor does a stop wait for the parts of a failed transaction, each of which may wait for a lock.
        let gives_up = self.failure().is_some() || (self.is_stopping() && job.has_failed);
        if gives_up && !self.settings.makes_calls() {
            return None;
        }
        match job.retry_at {
            Some(_) if self.is_stopping() || self.is_replaced(worker.generation) => return None,
            Some(until) if now < until => return Some(WorkerStep::BackOff { until }),
            _ => job.retry_at = None,
        }
        job.batch.next_transaction().map(|_| WorkerStep::Transact)
    }

    fn give_back_batch(&mut self, worker: &mut Worker, now: Duration) {
        let Some(Job { batch, taken_at, .. }) = worker.job.take() else { return };
        let claims = self.backlog.give_back(batch, now);
        self.offer_claims(claims, worker.generation, taken_at);
        self.wakeups.source = true;
    }

    /// While no new work may start, the batch has only answers to confirm.
    fn take_batch(&mut self, now: Duration) -> Option<Batch> {
        let may_start = self.is_running() && now >= self.linger.until(&self.backlog);
        self.call_linger.advance(&self.backlog, now);
        let lanes = match may_start {
            true => self.settings.batch.lanes.min(self.call_linger.lanes(&self.backlog, now)),
            false => 0,
        };
        let batch = self.backlog.take(now, BatchLimits { lanes, ..self.settings.batch })?;
        self.linger.note_batch(&self.backlog, now);
        self.wakeups.one_worker |= self.backlog.next_ready().is_some();
        Some(batch)
    }

    /// When [`Engine::take_batch`] will next have a batch, if nothing else happens.
    fn next_batch_at(&self, now: Duration) -> Option<Duration> {
        let ready_at = self.backlog.next_ready().filter(|_| self.is_running())?;
        Some(ready_at.max(self.linger.until(&self.backlog)).max(self.call_linger.until(&self.backlog, now)))
    }
}
