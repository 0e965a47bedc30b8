//! The running pipeline: one thread feeds the queue, and workers empty it.

mod check;
mod feed;
mod held;
mod load;
mod queue;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
pub use feed::Feed;
use keylane_core::backlog::BatchLimits;
use keylane_core::failure::backoff;
use keylane_core::{Failure, Tally};
use keylane_formats::Decoder;
use keylane_store::{Access, Registration};
use keylane_wasm::Plugin;
pub use queue::{Arrival, Queue};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use self::held::HeldWatch;
use self::worker::Worker;
use crate::Refusal;
use crate::config::Config;
use crate::console::Warnings;

const DEFAULT_CONCURRENCY: usize = 4;

/// The fewest and the most keys in a transaction, whatever the plugin takes in one call.
const KEYS_PER_BATCH: (usize, usize) = (64, 4_096);

/// How long stopping may take beyond the time limit of a running call.
const STOP_GRACE: Duration = Duration::from_secs(10);

pub struct Pipeline {
    pub config: Config,
    pub plugin: Plugin,
    pub decoder: Decoder,
}

/// What a pipeline's workers share.
struct Running {
    pipeline: Pipeline,
    registration: Registration,
    queue: Arc<Queue>,
    held: HeldWatch,
    outage: Warnings,
    retries: Warnings,
}

impl Pipeline {
    /// Its log lines carry its name inside this.
    pub fn span(&self) -> Span {
        tracing::error_span!("pipeline", name = %self.config.name)
    }

    /// One try at everything that can be checked before reading.
    pub async fn check(&self, feed: &Feed) -> Result<(), Failure> {
        self.check_store().await?;
        match feed {
            Feed::Kafka { until_caught_up } => self.check_kafka(*until_caught_up).await,
            Feed::File(_) => Ok(()),
        }
    }

    pub fn refusal(&self, failure: &Failure) -> Refusal {
        Refusal(format!("{}: {failure}", self.config.path.display()))
    }

    /// Runs until the feed ends, `shutdown` comes, or something needs an operator. Unless it has
    /// been `checked`, it first waits for its services.
    pub async fn run(
        self,
        feed: Feed,
        checked: bool,
        shutdown: CancellationToken,
    ) -> (Tally, anyhow::Result<()>) {
        let queue = Arc::new(Queue::new(self.config.limits.buffer, shutdown.child_token()));
        let result = match shutdown.run_until_cancelled(self.register_patiently(&feed, checked)).await {
            Some(Ok(registration)) => {
                let (held, outage, retries) = Default::default();
                Arc::new(Running {
                    pipeline: self,
                    registration,
                    queue: Arc::clone(&queue),
                    held,
                    outage,
                    retries,
                })
                .run(feed)
                .await
            }
            Some(Err(failure)) => Err(self.refusal(&failure).into()),
            None => Ok(()),
        };
        (queue.tally(), result)
    }

    async fn register_patiently(&self, feed: &Feed, checked: bool) -> Result<Registration, Failure> {
        let (warnings, mut failures) = (Warnings::default(), 0_u32);
        loop {
            match self.register(feed, checked).await {
                Err(Failure::Outage { why, .. } | Failure::Race(why)) => {
                    warnings.say(format!("waiting: {why}"))
                }
                settled => return settled,
            }
            failures = failures.saturating_add(1);
            tokio::time::sleep(backoff(failures)).await;
        }
    }

    /// The checks come first, so that a contract that could never run is not saved.
    async fn register(&self, feed: &Feed, checked: bool) -> Result<Registration, Failure> {
        if !checked {
            self.check(feed).await?;
        }
        let mut connection = self.connection(Access::Write)?;
        let registration = connection.register(&self.config.name, &self.plugin.contract().terms()).await?;
        self.check_terms(&registration)?;
        HeldWatch::default().check(&self.config, &mut connection).await?;
        Ok(registration)
    }
}

impl Running {
    async fn run(self: Arc<Self>, feed: Feed) -> anyhow::Result<()> {
        let (Pipeline { config, plugin, .. }, queue) = (&self.pipeline, &self.queue);
        let concurrency =
            config.limits.concurrency.unwrap_or(DEFAULT_CONCURRENCY).min(config.store()?.max_writers());
        let limits = BatchLimits {
            lanes: plugin.contract().max_batch.clamp(KEYS_PER_BATCH.0, KEYS_PER_BATCH.1),
            // Half of the buffer stays free to fill while every worker is busy.
            bytes: (config.limits.buffer / (2 * concurrency)).min(8 << 20),
        };
        tracing::info!("started on {}, with the plugin {:.12}", config.store()?, plugin.hash());
        let mut workers = JoinSet::new();
        for _ in 0..concurrency {
            workers.spawn(
                Worker::new(Arc::clone(&self), config.connection(Access::Write)?)
                    .run(limits)
                    .in_current_span(),
            );
        }

        let (done, reader) = oneshot::channel();
        let (running, span) = (Arc::clone(&self), Span::current());
        std::thread::Builder::new().name("reader".into()).spawn(move || {
            let _ = done.send(span.in_scope(|| feed.read(&running.pipeline, &running.queue)));
        })?;
        let reading = async {
            match reader.await.unwrap_or_else(|_| Err(anyhow!("the reader crashed"))) {
                Ok(()) => queue.stop(),
                Err(error) => queue.fail(format!("{error:#}")),
            }
        };
        let working = async {
            while let Some(ended) = workers.join_next().await {
                ended.unwrap_or_else(|error| queue.fail(format!("a worker crashed: {error}")));
            }
        };
        let overdue = async {
            queue.stopped().await;
            tokio::time::sleep(config.limits.plugin.call_timeout + STOP_GRACE).await;
        };
        tokio::select! {
            _ = async { tokio::join!(reading, working) } => {}
            () = overdue => tracing::warn!("stopping without waiting longer; unfinished records will be read again"),
        }
        queue.failure().map_or(Ok(()), |why| Err(anyhow!("the pipeline `{}` stopped: {why}", config.name)))
    }
}
