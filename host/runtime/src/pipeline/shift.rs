//! One plugin's time in a running pipeline, with the settings that were loaded with it.
//!
//! In a swap the old shift finishes the batches and calls that it has, while the new one takes the
//! others. A lane is only ever in one of them, so nothing waits and no key's order changes.

use std::sync::Arc;

use keylane_core::contract::Effect;
use keylane_core::guard::{LEASE_MARGIN, Rules};
use keylane_core::{Cause, Failure};
use keylane_store::Access;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Pipeline;
use super::calls::Calls;
use super::running::Running;
use super::sizing::Sizing;
use super::worker::Worker;
use crate::kafka::DeadLetters;

pub(super) struct PluginGeneration {
    pub running: Arc<Running>,
    pub pipeline: Arc<Pipeline>,
    pub rules: Rules,
    pub sizing: Sizing,
    pub calls: Calls,
    pub dead_letters: Option<DeadLetters>,
    /// Cancelled when the next shift takes over.
    pub retired: CancellationToken,
}

impl PluginGeneration {
    pub async fn new(running: &Arc<Running>, pipeline: Arc<Pipeline>) -> Result<Arc<Self>, Failure> {
        let (config, contract) = (&pipeline.config, pipeline.plugin.contract());
        let dead_letters = match &config.errors.dead_letter_topic {
            Some(topic) if running.reads_kafka => {
                Some(DeadLetters::open(&config.source, topic, &config.name).await?)
            }
            Some(_) if running.replay.is_none() => {
                tracing::warn!(
                    "with --input nothing is copied to the dead-letter topic; held records are in the store"
                );
                None
            }
            _ => None,
        };
        let (sizing, lease) = (
            Sizing::of(config, contract, running.replay.is_some()),
            config.limits.call_timeout + LEASE_MARGIN,
        );
        Ok(Arc::new(Self {
            running: Arc::clone(running),
            rules: Rules::new(contract, config.errors.on_conflict, running.owner, lease),
            calls: Calls::new(sizing.callers, contract.max_batch),
            retired: CancellationToken::new(),
            pipeline,
            sizing,
            dead_letters,
        }))
    }

    /// A shift that may take over, with workers that have connected and opened the plugin.
    pub async fn prepare(
        running: &Arc<Running>,
        pipeline: Arc<Pipeline>,
    ) -> Result<(Arc<Self>, Vec<Worker>), Failure> {
        pipeline.check_terms(&running.registration)?;
        let (old, new) = (running.pipeline.plugin.contract(), pipeline.plugin.contract());
        for (differs, term) in [(old.effect != new.effect, "effect"), (old.first != new.first, "first")] {
            if differs {
                return Err(Failure::new(
                    Cause::NeedsRestart,
                    format!("the contract's `{term}` has changed, which takes a restart"),
                ));
            }
        }
        if new.effect == Effect::External {
            pipeline.check_store().await?;
        }
        let shift = Self::new(running, pipeline).await?;
        let mut workers = shift.workers()?;
        for worker in &mut workers {
            worker.open().await?;
        }
        Ok((shift, workers))
    }

    pub fn workers(self: &Arc<Self>) -> Result<Vec<Worker>, Failure> {
        let worker = |_| Ok(Worker::new(Arc::clone(self), self.pipeline.connection(Access::Write)?));
        (0..self.sizing.workers).map(worker).collect()
    }

    pub fn start(self: &Arc<Self>, workers: Vec<Worker>, tasks: &mut JoinSet<()>) {
        workers.into_iter().for_each(|worker| self.running.spawn(tasks, worker.run()));
        (0..self.sizing.callers).for_each(|_| self.running.spawn(tasks, Arc::clone(self).make_calls()));
    }

    /// Stops the pipeline, unless the plugin that says so has been replaced.
    pub fn fail(&self, why: String) {
        if !self.retired.is_cancelled() {
            self.running.queue.fail(why);
        }
    }
}
