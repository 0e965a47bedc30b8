//! The running pipeline: one thread and the sweep feed the queue, and a shift of workers empties it.

mod calls;
mod check;
mod feed;
mod held;
mod load;
mod queue;
mod reload;
mod running;
mod shift;
mod sizing;
mod sweep;
mod watch;
mod worker;

use std::sync::Arc;

pub use check::open_instance;
pub use feed::Feed;
use keylane_core::failure::backoff;
use keylane_core::{Failure, Tally};
use keylane_store::{Access, Registration};
use keylane_wasm::Plugin;
pub use load::{allow_lines, bundled, runtime};
pub use queue::{Arrival, Queue};
pub use reload::Reloads;
use tokio_util::sync::CancellationToken;
use tracing::Span;
pub use worker::guarded;

use self::held::HeldWatch;
use self::running::Running;
use self::sizing::Sizing;
use self::watch::Watched;
use crate::Refusal;
use crate::config::Config;
use crate::console::Warnings;
use crate::decoding::Decoding;
use crate::kafka::Lineage;

pub struct Pipeline {
    pub config: Config,
    pub plugin: Plugin,
    pub decoding: Decoding,
    /// What it was loaded from.
    files: Watched,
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
            Feed::Kafka { until_caught_up } => {
                self.check_offsets(self.check_kafka(*until_caught_up).await?).await
            }
            Feed::File(_) => Ok(()),
        }
    }

    pub fn refusal(&self, failure: &Failure) -> Refusal {
        Refusal(format!("{}: {failure}", self.config.path.display()))
    }

    /// Runs until the feed ends, `shutdown` comes, or something needs an operator. Unless it has
    /// been `checked`, it first waits for its services.
    pub async fn run(
        self: Arc<Self>,
        feed: Feed,
        checked: bool,
        reloads: Option<&mut Reloads>,
        shutdown: &CancellationToken,
    ) -> (Tally, anyhow::Result<()>) {
        let policy = Sizing::of(&self.config, self.plugin.contract()).policy;
        let queue = Arc::new(Queue::new(policy, shutdown.child_token()));
        let result = match shutdown.run_until_cancelled(self.register_patiently(&feed, checked)).await {
            Some(Ok((registration, lineage))) => {
                Running::new(self, registration, &queue, &feed).run(feed, lineage, reloads).await
            }
            Some(Err(failure)) => Err(self.refusal(&failure).into()),
            None => Ok(()),
        };
        (queue.tally(), result)
    }

    async fn register_patiently(
        &self,
        feed: &Feed,
        checked: bool,
    ) -> Result<(Registration, Lineage), Failure> {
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
    async fn register(&self, feed: &Feed, checked: bool) -> Result<(Registration, Lineage), Failure> {
        if !checked {
            self.check(feed).await?;
        }
        let mut connection = self.connection(Access::Write)?;
        let registration = connection.register(&self.config.name, &self.plugin.contract().terms()).await?;
        self.check_terms(&registration)?;
        HeldWatch::default().check(&self.config, &mut connection).await?;
        let name = &self.config.name;
        if matches!(feed, Feed::Kafka { .. }) && connection.inherited(name).await?.is_none() {
            let epochs: Vec<_> = self.survey().await?.stamps.iter().map(|stamp| stamp.epoch).collect();
            connection.inherit(name, &epochs).await?;
        }
        let (own, inherited) = (registration.epoch, connection.inherited(name).await?);
        Ok((registration, Lineage { own, known: inherited.into_iter().flatten().chain([own]).collect() }))
    }
}
