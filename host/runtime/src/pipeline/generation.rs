//! A plugin generation: one loaded plugin in a run, with the settings that a reload can change.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::Failure;
use keylane_core::engine::{GenerationId, Settings};
use keylane_core::failure::Cause;
use keylane_core::guard::Rules;
use keylane_store::Access;
use keylane_wasm::Plugin;

use super::caller::make_calls;
use super::run::Run;
use super::target_check::check_target;
use super::tasks::Tasks;
use super::worker::WorkerTask;
use crate::definition::PipelineDefinition;
use crate::delivery::Context;
use crate::kafka::DeadLetters;

pub(super) struct PluginGeneration {
    pub run: Arc<Run>,
    pub plugin: Arc<Plugin>,
    pub settings: Settings,
    pub call_timeout: Duration,
    pub max_held: u64,
    pub dead_letters: Option<DeadLetters>,
    rules: Rules,
}

impl PluginGeneration {
    pub async fn new(run: &Arc<Run>, definition: &PipelineDefinition) -> Result<Arc<Self>, Failure> {
        let config = &definition.config;
        let contract = definition.plugin.contract();
        let call_timeout = config.limits.call_timeout;
        Ok(Arc::new(Self {
            run: Arc::clone(run),
            plugin: Arc::clone(&definition.plugin),
            settings: run.delivery.engine_settings(definition.user_limits(), contract),
            call_timeout,
            max_held: config.errors.max_held,
            dead_letters: run.source.dead_letters(definition).await?,
            rules: definition.rules(run.owner),
        }))
    }

    pub fn context(&self) -> Context<'_> {
        let Run { registration, engine, .. } = &*self.run;
        Context { plugin: &self.plugin, registration, rules: &self.rules, positions: &engine.positions }
    }

    /// Checks that `definition` can take over from this generation. Returns the next generation, with workers that
    /// have already connected and opened the plugin, so that the handover makes no pause.
    pub async fn prepare_next(
        &self,
        definition: &PipelineDefinition,
    ) -> Result<(Arc<Self>, Vec<WorkerTask>), Failure> {
        definition.check_contract(&self.run.registration)?;
        let old = self.plugin.contract();
        let new = definition.plugin.contract();
        for (has_changed, field) in [
            (old.effect != new.effect, "effect"),
            (old.first != new.first, "first"),
            (old.is_fenced != new.is_fenced, "fenced"),
        ] {
            if has_changed {
                let message = format!("the contract's `{field}` has changed, which takes a restart");
                return Err(Failure::new(Cause::NeedsRestart, message));
            }
        }
        if self.settings.makes_calls() {
            // The workers of an external plugin never open it, so this is the only check of its `open`.
            definition.check_store().await?;
            definition.check_credentials().await?;
            check_target(definition).await?;
        }
        let next = Self::new(&self.run, definition).await?;
        let mut workers = next.new_workers(definition)?;
        for worker in &mut workers {
            worker.open_plugin().await?;
        }
        if self.run.delivery.writes_guard() {
            definition.bind(&self.run.registration).await?;
        }
        Ok((next, workers))
    }

    pub fn new_workers(
        self: &Arc<Self>,
        definition: &PipelineDefinition,
    ) -> Result<Vec<WorkerTask>, Failure> {
        let new_worker = |_| Ok(WorkerTask::new(Arc::clone(self), definition.connection(Access::Write)?));
        (0..self.settings.workers).map(new_worker).collect()
    }

    /// `id` is the engine's name for this generation.
    pub fn start(self: &Arc<Self>, id: GenerationId, workers: Vec<WorkerTask>, tasks: &mut Tasks) {
        for worker in workers {
            tasks.spawn(worker.run(id));
        }
        for _ in 0..self.settings.callers {
            tasks.spawn(make_calls(Arc::clone(self), id));
        }
    }
}
