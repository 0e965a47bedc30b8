//! The running pipeline: one thread and the sweep feed the queue, and workers empty it.

mod calls;
mod check;
mod feed;
mod held;
mod load;
mod queue;
mod sizing;
mod sweep;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
pub use feed::Feed;
use keylane_core::failure::backoff;
use keylane_core::guard::Rules;
use keylane_core::held::Owner;
use keylane_core::text::quote;
use keylane_core::{Failure, Key, Tally};
use keylane_formats::Decoder;
use keylane_store::{Access, Registration};
use keylane_wasm::Plugin;
pub use queue::{Arrival, Queue};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use self::calls::{Calls, LEASE_MARGIN};
use self::held::HeldWatch;
use self::sizing::Sizing;
use self::sweep::Sweeper;
use self::worker::Worker;
use crate::Refusal;
use crate::config::Config;
use crate::console::Warnings;
use crate::kafka::DeadLetters;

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
    rules: Rules,
    queue: Arc<Queue>,
    calls: Calls,
    dead_letters: Option<DeadLetters>,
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
        let sizing = Sizing::of(&self.config, self.plugin.contract());
        let queue = Arc::new(Queue::new(sizing.policy, shutdown.child_token()));
        let starting =
            async { Ok((self.register_patiently(&feed, checked).await?, self.dead_letters(&feed).await?)) };
        let result = match shutdown.run_until_cancelled(starting).await {
            Some(Ok((registration, dead_letters))) => {
                let (contract, config) = (self.plugin.contract(), &self.config);
                let (owner, lease) =
                    (Owner(fastrand::i64(..)), config.limits.plugin.call_timeout + LEASE_MARGIN);
                let rules = Rules::new(contract, config.errors.on_conflict, owner, lease);
                let (calls, queue) = (Calls::new(sizing.callers, contract.max_batch), Arc::clone(&queue));
                let (held, outage, retries) = Default::default();
                let running = Running {
                    pipeline: self,
                    registration,
                    rules,
                    queue,
                    calls,
                    dead_letters,
                    held,
                    outage,
                    retries,
                };
                Arc::new(running).run(feed, sizing).await
            }
            Some(Err(failure)) => Err(self.refusal(&failure).into()),
            None => Ok(()),
        };
        (queue.tally(), result)
    }

    async fn dead_letters(&self, feed: &Feed) -> Result<Option<DeadLetters>, Failure> {
        let Config { source, errors, name, .. } = &self.config;
        match (&errors.dead_letter_topic, feed) {
            (Some(topic), Feed::Kafka { .. }) => DeadLetters::open(source, topic, name).await.map(Some),
            (Some(_), Feed::File(_)) => {
                tracing::warn!(
                    "with --input nothing is copied to the dead-letter topic; held records are in the store"
                );
                Ok(None)
            }
            (None, _) => Ok(None),
        }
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
    async fn run(self: Arc<Self>, feed: Feed, sizing: Sizing) -> anyhow::Result<()> {
        let (Pipeline { config, plugin, .. }, queue) = (&self.pipeline, &self.queue);
        tracing::info!("started on {}, with the plugin {:.12}", config.store()?, plugin.hash());
        let (mut workers, connection) = (JoinSet::new(), || config.connection(Access::Write));
        for _ in 0..sizing.workers {
            workers.spawn(Worker::new(Arc::clone(&self), connection()?).run(sizing.batch).in_current_span());
        }
        for _ in 0..sizing.callers {
            workers.spawn(Arc::clone(&self).make_calls().in_current_span());
        }
        workers.spawn(Sweeper::new(Arc::clone(&self), connection()?).run().in_current_span());
        let mut last_connection = connection()?;

        let (done, reader) = oneshot::channel();
        let (running, span) = (Arc::clone(&self), Span::current());
        std::thread::Builder::new().name("reader".into()).spawn(move || {
            let _ = done.send(span.in_scope(|| feed.read(&running.pipeline, &running.queue)));
        })?;
        let reading = async {
            match reader.await.unwrap_or_else(|_| Err(anyhow!("the reader crashed"))) {
                Ok(()) => queue.end_feed(),
                Err(error) => queue.fail(format!("{error:#}")),
            }
        };
        let working = async {
            while let Some(ended) = workers.join_next().await {
                ended.unwrap_or_else(|error| queue.fail(format!("a worker crashed: {error}")));
            }
            if sizing.callers > 0
                && let Err(failure) =
                    last_connection.give_up_claims(&self.registration, self.rules.owner).await
            {
                tracing::warn!("unfinished calls will be repeated once their leases end: {failure}");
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

    fn warn_of_retries(&self, resting: Vec<(Key, String)>) {
        for (key, why) in resting {
            self.retries.say(format!("key {} will be tried again: {why}", quote(&key.to_string())));
        }
    }
}
