//! A worker: it takes batches, and runs each through the guard in one transaction. A transactional
//! plugin is called inside it. For an external one it holds the claims, and the confirmations of earlier ones.

use std::sync::Arc;
use std::time::Instant;

use keylane_core::backlog::BatchLimits;
use keylane_core::batch::{Entry, Next};
use keylane_core::contract::Effect;
use keylane_core::failure::Blame;
use keylane_core::guard::{Fate, Verdicts, judge};
use keylane_core::{Batch, Failure};
use keylane_store::Connection;
use keylane_wasm::Instance;

use super::Running;
use super::check::Sql;

pub(super) struct Worker {
    running: Arc<Running>,
    connection: Connection,
    /// Opened when there is first work for it, and again after a trap.
    instance: Option<Instance>,
}

struct Committed {
    fates: Vec<Fate>,
    woke: bool,
    has_notices: bool,
}

impl Worker {
    pub fn new(running: Arc<Running>, connection: Connection) -> Self {
        Self { running, connection, instance: None }
    }

    pub async fn run(mut self, limits: BatchLimits) {
        let queue = Arc::clone(&self.running.queue);
        while let Some(mut batch) = queue.next_batch(limits).await {
            let started = Instant::now();
            self.work_through(&mut batch).await;
            self.running.calls.push(queue.give_back(batch), started);
        }
        self.running.calls.close();
    }

    async fn work_through(&mut self, batch: &mut Batch) {
        let running = Arc::clone(&self.running);
        let Running { pipeline, queue, outage, held, rules, .. } = &*running;
        // Answers are confirmed even after a failure, or their calls would be repeated.
        while (queue.failure().is_none() || rules.effect == Effect::External)
            && let Some(entries) = batch.next_transaction()
        {
            let next = match self.transact(entries).await {
                Ok(Committed { fates, woke, has_notices }) => {
                    queue.finish(batch, fates, woke);
                    if outage.clear() {
                        tracing::info!("the wait is over");
                    }
                    if has_notices
                        && let Err(Failure::Fatal(why)) =
                            held.check(&pipeline.config, &mut self.connection).await
                    {
                        queue.fail(why);
                    }
                    continue;
                }
                Err(blames) => batch.failed(blames, pipeline.config.errors.attempts),
            };
            let delay = match next {
                Next::Continue { resting } => {
                    running.warn_of_retries(resting);
                    continue;
                }
                Next::Yield { delay, why } => {
                    tracing::debug!("another writer was in the way: {why}");
                    // Two that collided must not come back together.
                    delay.mul_f64(fastrand::f64())
                }
                Next::Wait { delay, why } => {
                    outage.say(format!("waiting: {why}"));
                    queue.pause(delay);
                    delay
                }
                Next::Stop { why } => return queue.fail(why),
            };
            if !queue.sleep(delay).await {
                return;
            }
        }
    }

    /// The guard's rows are written before the plugin runs, so it sees only what this transaction has won.
    async fn transact(&mut self, entries: &[Entry]) -> Result<Committed, Vec<Blame>> {
        let Running { pipeline, registration, rules, held, dead_letters, .. } = &*self.running;
        if rules.effect == Effect::Transactional && self.instance.as_ref().is_none_or(Instance::is_broken) {
            self.instance = None;
            self.instance = Some(pipeline.open_instance(&mut self.connection).await?);
        }
        let mut transaction = self.connection.begin().await?;
        let applied = async {
            let mut verdicts = judge(entries, transaction.lock(registration, entries).await?, rules);
            transaction.write(registration, &std::mem::take(&mut verdicts.writes)).await?;
            if let Some(instance) = &mut self.instance {
                instance.write(&verdicts.admitted, registration.epoch, &mut Sql(&mut transaction)).await?;
            }
            // Before the commit, so that a crash can repeat a copy but not lose it.
            if let Some(dead_letters) = dead_letters {
                dead_letters.copy(&verdicts.notices).await?;
            }
            Ok(verdicts)
        };
        match applied.await {
            Ok(Verdicts { fates, notices, woke, .. }) => {
                transaction.commit().await?;
                held.note(&notices);
                Ok(Committed { fates, woke, has_notices: !notices.is_empty() })
            }
            Err(blames) => {
                transaction.rollback().await;
                Err(blames)
            }
        }
    }
}
