//! One run of a pipeline, from its start to its stop. Plugin generations come and go inside it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use keylane_core::Failure;
use keylane_core::contract::Mode;
use keylane_core::engine::RetryAction;
use keylane_core::engine::backlog::Backlog;
use keylane_core::failure::{Cause, MAX_BACKOFF};
use keylane_core::guard::held::Owner;
use keylane_store::{Access, Registration};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::generation::PluginGeneration;
use super::held_limit::HeldLimit;
use super::held_row_poller::HeldRowPoller;
use super::lost_records::LostRecordSweep;
use super::receipt_pruner::{ReceiptAllowance, prune_receipts};
use super::stall::Stall;
use super::tasks::Tasks;
use super::unanswered_calls::UnansweredCalls;
use super::{Pipeline, Reloads};
use crate::decoding::Decoding;
use crate::definition::PipelineDefinition;
use crate::delivery::Delivery;
use crate::engine::SharedEngine;
use crate::monitor::Waiter;
use crate::source::{Reader, Source};
use crate::warnings::Warnings;

/// A stop may take this much longer than the time limit of a running call.
const STOP_GRACE: Duration = Duration::from_secs(10);

/// An attempt after a wait reports its result at most this much later than the time limit of a call.
const ATTEMPT_GRACE: Duration = Duration::from_secs(15);

pub(super) struct Run {
    pub pipeline: Arc<Pipeline>,
    pub source: Arc<dyn Source>,
    pub delivery: Arc<dyn Delivery>,
    pub engine: Arc<SharedEngine>,
    pub registration: Registration,
    /// Names this run in its claims.
    pub owner: Owner,
    pub mode: Mode,
    /// The decoding that the run started with. The reader and the records in the buffer depend on it.
    pub decoding: Arc<Decoding>,
    pub held_limit: HeldLimit,
    pub receipt_allowance: ReceiptAllowance,
    pub held_warnings: Warnings,
    pub retry_warnings: Warnings,
    pub stall: Stall,
    pub unanswered_calls: UnansweredCalls,
    source_has_ended: AtomicBool,
}

impl Run {
    pub fn new(
        pipeline: &Arc<Pipeline>,
        source: &Arc<dyn Source>,
        delivery: Arc<dyn Delivery>,
        registration: Registration,
        shutdown: &CancellationToken,
    ) -> Arc<Self> {
        let definition = pipeline.definition();
        let settings = delivery.engine_settings(definition.user_limits(), definition.plugin.contract());
        let prunes = definition.plugin.contract().mode == Mode::Every && delivery.writes_guard();
        Arc::new(Self {
            pipeline: Arc::clone(pipeline),
            source: Arc::clone(source),
            delivery,
            engine: Arc::new(SharedEngine::new(
                settings,
                Arc::clone(&pipeline.monitor),
                shutdown.child_token(),
            )),
            registration,
            owner: Owner(fastrand::i64(..)),
            mode: definition.plugin.contract().mode,
            decoding: Arc::clone(&definition.decoding),
            held_limit: HeldLimit::default(),
            receipt_allowance: ReceiptAllowance::new(prunes),
            held_warnings: Warnings::default(),
            retry_warnings: Warnings::default(),
            stall: Stall::default(),
            unanswered_calls: UnansweredCalls::default(),
            source_has_ended: AtomicBool::new(false),
        })
    }

    pub async fn run(self: Arc<Self>, reader: Reader, reloads: Option<&mut Reloads>) -> anyhow::Result<()> {
        let mut tasks = Tasks::new(&self.engine);
        let mut generation =
            self.start_tasks(&mut tasks).await.map_err(|failure| self.pipeline.startup_error(failure))?;
        let mut connection = self.pipeline.connection(Access::Write)?;
        if !self.source.reports_its_start() {
            self.pipeline.monitor.finish_starting();
        }
        let reading = tokio::spawn(Arc::clone(&self).read(reader).in_current_span());

        if let Some(reloads) = reloads {
            self.engine.unless_stopping(self.follow_reloads(reloads, &mut generation, &mut tasks)).await;
        }
        self.engine.wait_for_stop().await;

        let working = async {
            tasks.join_all().await;
            let claimed_keys = self.engine.with_backlog(Backlog::claimed_keys);
            self.delivery.after_stop(generation.context(), &claimed_keys, &mut connection).await;
        };
        let deadline = generation.call_timeout + STOP_GRACE;
        if tokio::time::timeout(deadline, async { tokio::join!(reading, working) }).await.is_err() {
            tracing::warn!("stopping without waiting longer; unfinished records will be read again");
        }
        match self.engine.update(|engine, _| engine.failure().cloned()) {
            Some(failure) => {
                Err(anyhow!("the pipeline `{}` stopped: {failure}", self.pipeline.settings.name))
            }
            None => Ok(()),
        }
    }

    async fn start_tasks(self: &Arc<Self>, tasks: &mut Tasks) -> Result<Arc<PluginGeneration>, Failure> {
        let definition = self.pipeline.definition();
        let generation = PluginGeneration::new(self, &definition).await?;
        let workers = generation.new_workers(&definition)?;
        if let Ok(store) = definition.config.store() {
            tracing::info!("started on {store}, with the plugin {:.12}", definition.plugin.compiled().hash());
        }
        generation.start(self.engine.update(|engine, _| engine.generation()), workers, tasks);
        if self.delivery.writes_guard() {
            tasks.spawn(HeldRowPoller::new(Arc::clone(self), definition.connection(Access::Write)?).run());
            tasks.spawn(LostRecordSweep::new(Arc::clone(self)).run());
        }
        if self.mode == Mode::Every && self.delivery.writes_guard() {
            tasks.spawn(prune_receipts(Arc::clone(self), definition.connection(Access::Write)?));
        }
        Ok(generation)
    }

    /// Runs the source's reader on a thread of its own.
    async fn read(self: Arc<Self>, reader: Reader) {
        let (sender, receiver) = oneshot::channel();
        let engine = Arc::clone(&self.engine);
        let span = Span::current();
        let read = move || sender.send(span.in_scope(|| reader(&engine)));
        let result = match std::thread::Builder::new().name("reader".into()).spawn(read) {
            Ok(_) => receiver.await.unwrap_or_else(|_| Err(anyhow!("the reader crashed"))),
            Err(error) => Err(error.into()),
        };
        match result {
            // The poller stops the engine, once the held rows that can go have gone.
            Ok(()) if self.delivery.writes_guard() => {
                self.source_has_ended.store(true, Ordering::Relaxed);
                self.engine.wake_held_row_poller();
            }
            Ok(()) => self.engine.stop(),
            Err(error) => {
                let failure = error
                    .downcast()
                    .unwrap_or_else(|error| Failure::new(Cause::Internal, format!("{error:#}")));
                self.engine.update(|engine, _| engine.fail(failure));
            }
        }
    }

    pub fn source_has_ended(&self) -> bool {
        self.source_has_ended.load(Ordering::Relaxed)
    }

    /// Hands over to each new definition that passes its checks. Until then the running generation is left alone.
    async fn follow_reloads(
        self: &Arc<Self>,
        reloads: &mut Reloads,
        current: &mut Arc<PluginGeneration>,
        tasks: &mut Tasks,
    ) {
        loop {
            let definition = reloads.next().await;
            match current.prepare_next(&definition).await {
                Ok(_) if self.needs_restart(&definition) && self.source.is_endless() => {
                    reloads.accept(definition);
                    self.pipeline.monitor.restart.notify_one();
                    return;
                }
                Ok(_) if self.needs_restart(&definition) => {
                    let message = "the steps have changed, or the new plugin reads more of a message than the running one, which needs a restart";
                    reloads.refuse(&definition.startup_error(Failure::new(Cause::NeedsRestart, message)));
                }
                Ok((next, workers)) => {
                    let id = self.engine.update(|engine, _| engine.reload(next.settings));
                    next.start(id, workers, tasks);
                    *current = next;
                    reloads.accept(definition);
                }
                Err(failure) if failure.is_transient() => {
                    self.retry_warnings.say(format!("the reload is waiting: {failure}"));
                    tokio::time::sleep(MAX_BACKOFF).await;
                }
                Err(failure) => reloads.refuse(&definition.startup_error(failure)),
            }
        }
    }

    /// Whether the steps have changed, or the new plugin needs something of a message that this run's decoding leaves out.
    fn needs_restart(&self, definition: &PipelineDefinition) -> bool {
        !self.decoding.decoder.can_feed(&definition.decoding.decoder)
    }

    /// Logs and counts what the engine does after a failure of `waiter`.
    pub fn report_retry(&self, action: RetryAction, waiter: Waiter) {
        self.pipeline.monitor.count_retry(&action);
        match action {
            RetryAction::Continue { delayed_keys } => {
                for (key, failure) in delayed_keys {
                    self.retry_warnings.say(format!("key {} will be tried again: {failure}", key.quoted()));
                }
            }
            RetryAction::RunAgain { failure, .. } => {
                tracing::debug!("another writer was in the way: {failure}")
            }
            RetryAction::Wait { failure, delay } => self.report_wait(waiter, failure.to_string(), delay),
            RetryAction::Stop(_) => {}
        }
    }

    /// The pipeline is `waiting` until the next attempt, which starts after `delay`, has had time to report again.
    pub fn report_wait(&self, waiter: Waiter, cause: String, delay: Duration) {
        let call_timeout = self.pipeline.definition().config.limits.call_timeout;
        self.pipeline.monitor.waits.report_for(waiter, cause, delay + call_timeout + ATTEMPT_GRACE);
    }
}
