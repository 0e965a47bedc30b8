//! A pipeline in a running process. Three types have three lifetimes:
//!
//! | type | lasts | has |
//! | --- | --- | --- |
//! | [`Pipeline`] | as long as the process | the settings that no reload changes, and the monitor |
//! | [`Run`] | from a start to a stop | the engine, the source's thread and the held-row poller |
//! | [`PluginGeneration`](generation::PluginGeneration) | from one reload to the next | the plugin, its limits, and the workers and callers |

mod awaited_records;
mod caller;
mod control_poller;
mod generation;
mod held_limit;
mod held_row_poller;
mod lost_records;
mod receipt_pruner;
mod reload;
mod run;
mod stall;
mod table_changes;
mod target_check;
mod tasks;
mod unanswered_calls;
mod worker;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use keylane_config::StartupError;
use keylane_core::Failure;
use keylane_core::control::ResetNumber;
use keylane_core::failure::backoff;
use keylane_store::{Access, Connection, Registration};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::Span;

pub use self::control_poller::ControlPoller;
use self::held_limit::HeldLimit;
pub use self::reload::{ReloadStatus, Reloads};
use self::run::Run;
use self::target_check::check_target;
use crate::definition::PipelineDefinition;
use crate::delivery::Delivery;
use crate::migration;
use crate::monitor::{LoadedPlugin, Monitor, State, Waiter};
use crate::source::{Reader, Source};

/// After a failure, how long the store has to say whether an operator's reset was the cause.
const CONTROL_TIMEOUT: Duration = Duration::from_secs(3);

/// The settings that only a restart of the process changes. The store's address is one too.
pub struct FixedSettings {
    /// The pipeline's file.
    pub path: PathBuf,
    pub name: String,
    pub keep_receipts: Duration,
}

pub struct Pipeline {
    pub settings: FixedSettings,
    pub monitor: Arc<Monitor>,
    pub reload_status: Mutex<ReloadStatus>,
    /// How many runs have begun. It tells the web page that a restart has happened.
    pub runs: AtomicU64,
    /// Whether the next run should take up a changed `source`. keylane's own restarts, as for a reset of the offsets,
    /// must keep reading the same topics.
    wants_new_source: AtomicBool,
    /// The last definition that was accepted. The next run starts with it.
    definition: Mutex<Arc<PipelineDefinition>>,
    current_run: Mutex<Weak<Run>>,
}

impl Pipeline {
    pub fn new(definition: PipelineDefinition) -> Arc<Self> {
        let definition = Arc::new(definition);
        let config = &definition.config;
        let pipeline = Self {
            settings: FixedSettings {
                path: config.path.clone(),
                name: config.name.clone(),
                keep_receipts: config.keep_receipts,
            },
            monitor: Arc::new(Monitor::new(&config.name)),
            reload_status: Mutex::default(),
            runs: AtomicU64::new(0),
            wants_new_source: AtomicBool::new(false),
            definition: Mutex::new(Arc::clone(&definition)),
            current_run: Mutex::default(),
        };
        pipeline.set_definition(definition);
        Arc::new(pipeline)
    }

    pub fn definition(&self) -> Arc<PipelineDefinition> {
        Arc::clone(&self.definition.lock())
    }

    /// Lets the next run take up a changed `source`, because an operator is starting that run.
    pub fn allow_new_source(&self) {
        self.wants_new_source.store(true, Ordering::SeqCst);
    }

    fn set_definition(&self, definition: Arc<PipelineDefinition>) {
        self.monitor.buffer_limit.set(definition.config.limits.buffer as i64);
        self.monitor.set_plugin(LoadedPlugin {
            hash: definition.plugin.compiled().hash().to_owned(),
            settings: definition.public_settings(),
        });
        *self.definition.lock() = definition;
    }

    pub fn connection(&self, access: Access) -> Result<Connection, Failure> {
        self.definition().connection(access)
    }

    /// Log lines inside this span carry the pipeline's name.
    pub fn span(&self) -> Span {
        self.definition().span()
    }

    pub fn startup_error(&self, failure: Failure) -> StartupError {
        self.definition().startup_error(failure)
    }

    /// Checks, once, everything that can be checked before reading. This writes nothing.
    pub async fn check(&self, source: &dyn Source) -> Result<(), Failure> {
        self.check_services(source).await?;
        check_target(&self.definition()).await
    }

    async fn check_services(&self, source: &dyn Source) -> Result<(), Failure> {
        let definition = self.definition();
        definition.check_store().await?;
        definition.check_credentials().await?;
        if source.delivery(definition.plugin.contract()).writes_guard() {
            definition.check_binding().await?;
            migration::check(&definition.config).await?;
        }
        source.check(&definition).await
    }

    /// Runs until the source ends, `shutdown` is cancelled, or a failure needs an operator. After a reset of the
    /// offsets or a rebuild, it drops what it has read and starts a new [`Run`].
    ///
    /// `is_checked` says that [`Pipeline::check`] has just passed. Either way, this first waits for services that are
    /// unavailable.
    pub async fn run(
        self: &Arc<Self>,
        source: &Arc<dyn Source>,
        mut is_checked: bool,
        mut reloads: Option<&mut Reloads>,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<()> {
        loop {
            self.monitor.enter(State::Starting);
            self.runs.fetch_add(1, Ordering::SeqCst);
            if !is_checked {
                let waiting = shutdown.run_until_cancelled(self.await_target(reloads.as_deref_mut()));
                let Some(verdict) = waiting.await else { return Ok(()) };
                verdict.map_err(|failure| self.startup_error(failure))?;
            }
            let delivery = source.delivery(self.definition().plugin.contract());
            let starting =
                self.retry_while_transient(|| self.start(source.as_ref(), delivery.as_ref(), is_checked));
            let Some(started) = shutdown.run_until_cancelled(starting).await else { return Ok(()) };
            let (registration, reader) = started.map_err(|failure| self.startup_error(failure))?;
            let reset_number = registration.control.reset_number;
            let run = Run::new(self, source, delivery, registration, shutdown);
            *self.current_run.lock() = Arc::downgrade(&run);
            let result = run.run(reader, reloads.as_deref_mut()).await;
            *self.current_run.lock() = Weak::new();
            if result.is_ok() || !source.follows_resets() || !self.was_reset_since(reset_number).await {
                return result;
            }
            tracing::info!("an operator has reset the offsets, so the pipeline starts again from there");
            is_checked = false;
        }
    }

    /// A rebuild also ends the epoch, so a run may fail in several ways before it learns of the reset.
    async fn was_reset_since(&self, reset_number: ResetNumber) -> bool {
        let read = async { self.connection(Access::Write)?.controls().read(&self.settings.name).await };
        if !self.monitor.control().reset_number.overrules(reset_number)
            && let Ok(Ok(control)) = tokio::time::timeout(CONTROL_TIMEOUT, read).await
        {
            self.observe(control);
        }
        self.monitor.control().reset_number.overrules(reset_number)
    }

    /// One attempt to get ready for a run. The checks come first, so that a contract that can't run is never saved.
    async fn start(
        &self,
        source: &dyn Source,
        delivery: &dyn Delivery,
        is_checked: bool,
    ) -> Result<(Registration, Reader), Failure> {
        if !is_checked {
            self.check_services(source).await?;
        }
        let definition = self.definition();
        if delivery.writes_guard() {
            migration::apply(&definition.config).await?;
        }
        let mut connection = self.connection(Access::Write)?;
        let contract = definition.decoding.decoder.stored_contract();
        let registration = connection.pipelines().register(&self.settings.name, &contract).await?;
        definition.check_contract(&registration)?;
        if delivery.writes_guard() {
            self.monitor.forget_control_revision();
            self.observe(registration.control);
            definition.bind(&registration).await?;
            HeldLimit::default()
                .check(&self.settings, definition.config.errors.max_held, &mut connection)
                .await?;
        }
        let reader = source.open(&definition, &registration).await?;
        Ok((registration, reader))
    }

    async fn retry_while_transient<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut failures = 0_u32;
        loop {
            match attempt().await {
                Err(failure) if failure.is_transient() => {
                    self.monitor.waits.report(Waiter::Start, failure.to_string());
                }
                Err(failure) => return Err(failure),
                Ok(value) => {
                    self.monitor.waits.end(Waiter::Start);
                    return Ok(value);
                }
            }
            failures = failures.saturating_add(1);
            tokio::time::sleep(backoff(failures)).await;
        }
    }
}
