//! A worker: it takes batches, and runs each through the guard in one transaction. A transactional
//! plugin is called inside it. For an external one it holds the claims, and the confirmations of earlier ones.

use std::sync::Arc;
use std::time::Instant;

use keylane_core::engine::batch::RetryAction;
use keylane_core::failure::{Action, EntryFailure};
use keylane_core::guard::{Disposition, Entry, Rules, Verdicts, judge, replay};
use keylane_core::{Batch, Failure};
use keylane_store::{Connection, Registration, Transaction};
use keylane_wasm::Instance;

use super::check::{Sql, open_instance};
use super::running::Running;
use super::shift::PluginGeneration;

pub(super) struct Worker {
    shift: Arc<PluginGeneration>,
    connection: Connection,
    /// Opened when there is first work for it, and again after a trap.
    instance: Option<Instance>,
}

struct Committed {
    dispositions: Vec<Disposition>,
    woke: bool,
    has_notices: bool,
}

impl Worker {
    pub fn new(shift: Arc<PluginGeneration>, connection: Connection) -> Self {
        Self { shift, connection, instance: None }
    }

    /// Makes sure of an instance, if the plugin runs inside transactions.
    pub async fn open(&mut self) -> Result<(), Failure> {
        if self.shift.sizing.callers == 0 && self.instance.as_ref().is_none_or(Instance::is_broken) {
            self.instance = None;
            self.instance = Some(open_instance(&self.shift.pipeline.plugin, &mut self.connection).await?);
        }
        Ok(())
    }

    pub async fn run(mut self) {
        let shift = Arc::clone(&self.shift);
        let queue = &shift.running.queue;
        while let Some(mut batch) = queue.next_batch(shift.sizing.batch, &shift.retired).await {
            let started = Instant::now();
            self.work_through(&mut batch).await;
            shift.calls.push(queue.give_back(batch), started);
        }
        shift.end_calls();
    }

    async fn work_through(&mut self, batch: &mut Batch) {
        let shift = Arc::clone(&self.shift);
        let PluginGeneration { running, pipeline, sizing, retired, .. } = &*shift;
        let Running { queue, outage, held, .. } = &**running;
        // Answers are confirmed even after a failure, or their calls would be repeated.
        while (queue.failure().is_none() || sizing.callers > 0)
            && let Some(entries) = batch.next_transaction()
        {
            let next = match self.transact(entries).await {
                Ok(Committed { dispositions, woke, has_notices }) => {
                    queue.finish(batch, dispositions, woke);
                    if outage.clear() {
                        tracing::info!("the wait is over");
                    }
                    if has_notices
                        && let Err(failure) = held.check(&pipeline.config, &mut self.connection).await
                        && failure.action() == Action::Stop
                    {
                        shift.fail(failure.to_string());
                    }
                    continue;
                }
                Err(failures) => batch.failed(failures, pipeline.config.errors.attempts),
            };
            pipeline.monitor.count_setback(&next);
            let delay = match next {
                RetryAction::Continue { resting } => {
                    running.warn_of_retries(resting);
                    continue;
                }
                RetryAction::Yield { delay, why } => {
                    tracing::debug!("another writer was in the way: {why}");
                    // Two that collided must not come back together.
                    delay.mul_f64(fastrand::f64())
                }
                RetryAction::Wait { .. } if retired.is_cancelled() => return,
                RetryAction::Wait { delay, why } => {
                    outage.say(format!("waiting: {why}"));
                    queue.pause(delay);
                    delay
                }
                RetryAction::Stop { why } => return shift.fail(why),
            };
            if retired.run_until_cancelled(queue.sleep(delay)).await != Some(true) {
                return;
            }
        }
    }

    async fn transact(&mut self, entries: &[Entry]) -> Result<Committed, Vec<EntryFailure>> {
        self.open().await?;
        let PluginGeneration { running, rules, dead_letters, .. } = &*self.shift;
        let Running { registration, held, replay: window, token_epoch, queue, .. } = &**running;
        let _timer = queue.monitor.transaction_latency.start_timer();
        let mut transaction = self.connection.begin().await?;
        let applied = async {
            let verdicts = match window {
                None => {
                    guarded(&mut transaction, registration, rules, entries, self.instance.as_mut()).await?
                }
                Some(window) => {
                    let verdicts = replay(entries, transaction.lock_rows(registration, entries).await?.rows);
                    if let Some(instance) = self.instance.as_mut().filter(|_| !window.dry_run) {
                        instance.write(&verdicts.admitted, *token_epoch, &mut Sql(&mut transaction)).await?;
                    }
                    verdicts
                }
            };
            // Before the commit, so that a crash can repeat a copy but not lose it.
            if let Some(dead_letters) = dead_letters {
                dead_letters.copy(&verdicts.notices).await?;
            }
            Ok(verdicts)
        };
        match applied.await {
            Ok(Verdicts { dispositions, notices, made_rows_due: woke, stale_after_delete, .. }) => {
                transaction.commit().await?;
                queue.monitor.stale_after_delete.inc_by(stale_after_delete);
                held.note(&notices, if window.is_some() { "not replayed, having" } else { "held as" });
                Ok(Committed { dispositions, woke, has_notices: window.is_none() && !notices.is_empty() })
            }
            Err(failures) => {
                transaction.rollback().await;
                Err(failures)
            }
        }
    }
}

/// Judges `entries`, and applies what is admitted to a transactional plugin's `instance`. The guard's rows
/// are written first, so the plugin sees only what this transaction has won.
pub async fn guarded<'a>(
    transaction: &mut Transaction<'_>,
    registration: &Registration,
    rules: &Rules,
    entries: &'a [Entry],
    instance: Option<&mut Instance>,
) -> Result<Verdicts<'a>, Vec<EntryFailure>> {
    let mut verdicts = judge(entries, transaction.lock(registration, entries).await?, rules);
    transaction.write(registration, &std::mem::take(&mut verdicts.writes)).await?;
    if let Some(instance) = instance {
        instance.write(&verdicts.admitted, registration.epoch, &mut Sql(transaction)).await?;
    }
    Ok(verdicts)
}
