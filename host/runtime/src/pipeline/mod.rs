//! The running pipeline: one thread and the sweep feed the queue, and a shift of workers empties it.

mod calls;
mod check;
mod feed;
mod held;
mod load;
mod reload;
mod running;
mod settings;
mod shift;
mod sizing;
mod sweep;
mod watch;
mod worker;

use std::sync::Arc;

pub use check::open_instance;
pub use feed::{Feed, Window};
use keylane_config::{Config, StartupError};
use keylane_core::Failure;
use keylane_core::failure::backoff;
use keylane_store::{Access, Registration};
use keylane_wasm::Plugin;
pub use load::{allow_lines, bundled, runtime};
pub use reload::Reloads;
use tokio_util::sync::CancellationToken;
use tracing::Span;
pub use worker::guarded;

use self::held::HeldWatch;
use self::running::Running;
use self::sizing::Sizing;
use self::watch::Watched;
use crate::decoding::Decoding;
use crate::kafka::KnownEpochs;
use crate::monitor::{Loaded, Monitor, State};
use crate::queue::{Arrival, Queue};
use crate::warnings::Warnings;

pub struct Pipeline {
    pub config: Config,
    pub plugin: Plugin,
    pub decoding: Decoding,
    /// The same for each reload.
    pub monitor: Arc<Monitor>,
    /// What it was loaded from.
    files: Watched,
}

impl Pipeline {
    /// Its log lines carry its name inside this.
    pub fn span(&self) -> Span {
        tracing::error_span!("pipeline", pipeline = %self.config.name)
    }

    /// One try at everything that can be checked before reading.
    pub async fn check(&self, feed: &Feed) -> Result<(), Failure> {
        self.check_store().await?;
        if feed.window().is_none() {
            crate::migration::check(&self.config).await?;
        }
        match feed {
            Feed::Kafka { until_caught_up } => {
                self.check_offsets(self.check_kafka(*until_caught_up).await?).await
            }
            Feed::Replay(_) => self.check_topics().await,
            Feed::File(_) => Ok(()),
        }
    }

    /// From now on the monitor shows this load.
    fn show(&self) {
        self.monitor
            .load(Loaded { hash: self.plugin.compiled().hash().to_owned(), settings: self.shown_settings() });
    }

    pub fn refusal(&self, failure: &Failure) -> StartupError {
        StartupError::check(&self.config.path, failure.clone())
    }

    /// Runs until the feed ends, `shutdown` comes, or something needs an operator. Unless it has
    /// been `checked`, it first waits for its services.
    pub async fn run(
        self: Arc<Self>,
        feed: Feed,
        checked: bool,
        reloads: Option<&mut Reloads>,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<()> {
        self.show();
        self.monitor.enter(State::Starting);
        let policy = Sizing::of(&self.config, self.plugin.contract(), feed.window().is_some()).policy;
        let queue = Arc::new(Queue::new(policy, Arc::clone(&self.monitor), shutdown.child_token()));
        match shutdown.run_until_cancelled(self.register_patiently(&feed, checked)).await {
            Some(Ok((registration, known_epochs))) => {
                Running::new(self, registration, &queue, &feed).run(feed, known_epochs, reloads).await
            }
            Some(Err(failure)) => Err(self.refusal(&failure).into()),
            None => Ok(()),
        }
    }

    async fn register_patiently(
        &self,
        feed: &Feed,
        checked: bool,
    ) -> Result<(Registration, KnownEpochs), Failure> {
        let (warnings, mut failures) = (Warnings::default(), 0_u32);
        loop {
            match self.register(feed, checked).await {
                Err(failure) if failure.is_transient() => {
                    self.monitor.waits(&failure.to_string());
                    warnings.say(format!("waiting: {failure}"));
                }
                settled => return settled,
            }
            failures = failures.saturating_add(1);
            tokio::time::sleep(backoff(failures)).await;
        }
    }

    /// The checks come first, so that a contract that could never run is not saved.
    async fn register(&self, feed: &Feed, checked: bool) -> Result<(Registration, KnownEpochs), Failure> {
        if !checked {
            self.check(feed).await?;
        }
        if feed.window().is_none() {
            crate::migration::apply(&self.config).await?;
        }
        let mut connection = self.connection(Access::Write)?;
        let registration =
            connection.pipelines().register(&self.config.name, &self.plugin.contract().to_stored()).await?;
        self.check_terms(&registration)?;
        if feed.window().is_none() {
            HeldWatch::default().check(&self.config, &mut connection).await?;
        }
        let (name, own) = (&self.config.name, registration.epoch);
        let mut inherited = connection.pipelines().inherited_epochs(name).await?;
        if inherited.is_none() && matches!(feed, Feed::Kafka { .. }) {
            let epochs: Vec<_> = self.survey().await?.commit_epochs.iter().map(|stamp| stamp.epoch).collect();
            connection.pipelines().inherit_epochs(name, &epochs).await?;
            inherited = connection.pipelines().inherited_epochs(name).await?;
        }
        Ok((registration, KnownEpochs(inherited.into_iter().flatten().chain([own]).collect())))
    }
}
