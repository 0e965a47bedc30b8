//! A pipeline from its start to its stop: what stays the same while plugins come and go.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use keylane_core::failure::MAX_BACKOFF;
use keylane_core::guard::Epoch;
use keylane_core::guard::held::Owner;
use keylane_core::text::quote;
use keylane_core::{Cause, Failure, Key};
use keylane_store::{Access, Registration};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::{Instrument, Span};

use super::held::HeldWatch;
use super::shift::PluginGeneration;
use super::sweep::Sweeper;
use super::{Feed, Pipeline, Queue, Reloads, State, Window};
use crate::kafka::{KnownEpochs, SavedOffsets};
use crate::warnings::Warnings;

/// How long stopping may take beyond the time limit of a running call.
const STOP_GRACE: Duration = Duration::from_secs(10);

pub(super) struct Running {
    /// As it was at the start. What a reload may change is read from the [`PluginGeneration`].
    pub pipeline: Arc<Pipeline>,
    pub registration: Registration,
    pub owner: Owner,
    pub queue: Arc<Queue>,
    pub reads_kafka: bool,
    is_endless: bool,
    pub replay: Option<Window>,
    /// What tokens are made from: the epoch or, in a replay, a random one.
    pub token_epoch: Epoch,
    pub held: HeldWatch,
    pub outage: Warnings,
    pub retries: Warnings,
}

impl Running {
    pub fn new(
        pipeline: Arc<Pipeline>,
        registration: Registration,
        queue: &Arc<Queue>,
        feed: &Feed,
    ) -> Arc<Self> {
        Arc::new(Self {
            pipeline,
            replay: feed.window(),
            token_epoch: feed
                .window()
                .map_or(registration.epoch, |_| Epoch(fastrand::u128(..).to_be_bytes())),
            registration,
            owner: Owner(fastrand::i64(..)),
            queue: Arc::clone(queue),
            reads_kafka: matches!(feed, Feed::Kafka { .. }),
            is_endless: feed.is_endless(),
            held: HeldWatch::default(),
            outage: Warnings::default(),
            retries: Warnings::default(),
        })
    }

    pub async fn run(
        self: Arc<Self>,
        feed: Feed,
        known_epochs: KnownEpochs,
        reloads: Option<&mut Reloads>,
    ) -> anyhow::Result<()> {
        let (Pipeline { config, plugin, .. }, queue) = (&*self.pipeline, &self.queue);
        let refuse = |failure| self.pipeline.refusal(&failure);
        let mut shift = PluginGeneration::new(&self, Arc::clone(&self.pipeline)).await.map_err(refuse)?;
        tracing::info!("started on {}, with the plugin {:.12}", config.store()?, plugin.compiled().hash());
        let mut tasks = JoinSet::new();
        shift.start(shift.workers().map_err(refuse)?, &mut tasks);
        if self.replay.is_none() {
            self.spawn(&mut tasks, Sweeper::new(Arc::clone(&self), config.connection(Access::Write)?).run());
        }
        queue.monitor.enter(State::Running);
        let mut connection = config.connection(Access::Write)?;
        let group = config.source.group.clone();
        let saved = SavedOffsets::new(config.connection(Access::Write)?, self.registration.clone(), group);
        let reading = tokio::spawn(Arc::clone(&self).read(feed, known_epochs, saved).in_current_span());

        if let Some(reloads) = reloads {
            queue.unless_stopped(self.follow(reloads, &mut shift, &mut tasks)).await;
        }
        queue.stopped().await;
        let working = async {
            while tasks.join_next().await.is_some() {}
            if shift.sizing.callers > 0
                && let Err(failure) =
                    connection.due_rows().release_claims(&self.registration, self.owner).await
            {
                tracing::warn!("unfinished calls will be repeated once their leases end: {failure}");
            }
        };
        let patience = shift.pipeline.config.limits.call_timeout + STOP_GRACE;
        if tokio::time::timeout(patience, async { tokio::join!(reading, working) }).await.is_err() {
            tracing::warn!("stopping without waiting longer; unfinished records will be read again");
        }
        queue.failure().map_or(Ok(()), |why| Err(anyhow!("the pipeline `{}` stopped: {why}", config.name)))
    }

    /// The feed blocks, so it has a thread.
    async fn read(self: Arc<Self>, feed: Feed, known_epochs: KnownEpochs, saved: SavedOffsets) {
        let (done, result) = oneshot::channel();
        let (running, span) = (Arc::clone(&self), Span::current());
        let read = move || {
            done.send(span.in_scope(|| feed.read(&running.pipeline, &running.queue, known_epochs, saved)))
        };
        let result = match std::thread::Builder::new().name("reader".into()).spawn(read) {
            Ok(_) => result.await.unwrap_or_else(|_| Err(anyhow!("the reader crashed"))),
            Err(error) => Err(error.into()),
        };
        match result {
            Ok(()) if self.replay.is_some() => self.queue.stop(),
            Ok(()) => self.queue.end_feed(),
            Err(error) => self.queue.fail(format!("{error:#}")),
        }
    }

    /// Hands over to each plugin that loads and opens. Until then the running one is left alone.
    async fn follow(
        self: &Arc<Self>,
        reloads: &mut Reloads,
        shift: &mut Arc<PluginGeneration>,
        tasks: &mut JoinSet<()>,
    ) {
        loop {
            let pipeline = reloads.next().await;
            match PluginGeneration::prepare(self, pipeline).await {
                // The reader, and the records in the buffer, have the first load's decoding.
                Ok((next, _)) if !self.pipeline.decoding.decoder.serves(&next.pipeline.decoding.decoder) => {
                    if !self.is_endless {
                        let why = "the new plugin reads more of a message than the running one, which needs a restart";
                        reloads.refuse(&self.pipeline.refusal(&Failure::new(Cause::NeedsRestart, why)));
                        continue;
                    }
                    reloads.accept(&next.pipeline);
                    self.queue.monitor.restart.notify_one();
                    return;
                }
                Ok((next, workers)) => {
                    shift.retired.cancel();
                    self.queue.set_policy(next.sizing.policy);
                    next.start(workers, tasks);
                    *shift = next;
                    reloads.accept(&shift.pipeline);
                    while tasks.try_join_next().is_some() {}
                }
                Err(failure) if failure.is_transient() => {
                    self.retries.say(format!("the reload is waiting: {failure}"));
                    tokio::time::sleep(MAX_BACKOFF).await;
                }
                Err(failure) => reloads.refuse(&self.pipeline.refusal(&failure)),
            }
        }
    }

    /// If the task panics, the pipeline stops.
    pub fn spawn(&self, tasks: &mut JoinSet<()>, task: impl Future<Output = ()> + Send + 'static) {
        let alarm = Alarm(Arc::clone(&self.queue));
        let guarded = async move {
            let _alarm = alarm;
            task.await;
        };
        tasks.spawn(guarded.in_current_span());
    }

    pub fn warn_of_retries(&self, resting: Vec<(Key, String)>) {
        for (key, why) in resting {
            self.retries.say(format!("key {} will be tried again: {why}", quote(&key.to_string())));
        }
    }
}

struct Alarm(Arc<Queue>);

impl Drop for Alarm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail("a worker crashed".into());
        }
    }
}
