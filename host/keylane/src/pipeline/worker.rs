//! A worker: it takes batches, and runs each through the guard and the plugin in one transaction.

use std::sync::Arc;

use keylane_core::backlog::BatchLimits;
use keylane_core::batch::{Entry, Next};
use keylane_core::failure::Blame;
use keylane_core::guard::judge;
use keylane_core::text::quote;
use keylane_core::{Batch, Failure, Outcome};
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

impl Worker {
    pub fn new(running: Arc<Running>, connection: Connection) -> Self {
        Self { running, connection, instance: None }
    }

    pub async fn run(mut self, limits: BatchLimits) {
        let queue = Arc::clone(&self.running.queue);
        while let Some(mut batch) = queue.next_batch(limits).await {
            self.work_through(&mut batch).await;
            queue.give_back(batch);
        }
    }

    async fn work_through(&mut self, batch: &mut Batch) {
        let running = Arc::clone(&self.running);
        let Running { pipeline, queue, outage, retries, held, .. } = &*running;
        while queue.failure().is_none()
            && let Some(entries) = batch.next_transaction()
        {
            let next = match self.transact(entries).await {
                Ok(outcomes) => {
                    queue.finish(&batch.committed(), &outcomes);
                    if outage.clear() {
                        tracing::info!("the wait is over");
                    }
                    if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Held(_)))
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
                    for (key, why) in resting {
                        retries.say(format!("key {} will be tried again: {why}", quote(&key.to_string())));
                    }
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
    async fn transact(&mut self, entries: &[Entry]) -> Result<Vec<Outcome>, Vec<Blame>> {
        let Running { pipeline, registration, held, .. } = &*self.running;
        let instance = match self.instance.take().filter(|instance| !instance.is_broken()) {
            Some(instance) => self.instance.insert(instance),
            None => self.instance.insert(pipeline.open_instance(&mut self.connection).await?),
        };
        let mut transaction = self.connection.begin().await?;
        let applied = async {
            let snapshot = transaction.lock(registration, entries).await?;
            let verdicts = judge(entries, snapshot, pipeline.config.errors.on_conflict);
            transaction.write(registration, &verdicts.writes).await?;
            instance.write(&verdicts.admitted, registration.epoch, &mut Sql(&mut transaction)).await?;
            Ok(verdicts)
        };
        match applied.await {
            Ok(verdicts) => {
                transaction.commit().await?;
                held.note(&verdicts.writes);
                Ok(verdicts.outcomes)
            }
            Err(blames) => {
                transaction.rollback().await;
                Err(blames)
            }
        }
    }
}
