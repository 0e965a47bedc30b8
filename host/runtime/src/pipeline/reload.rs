//! Loads a pipeline's definition again when its files change, on SIGHUP, and for a restart.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use keylane_config::{Config, Part, StartupError};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Pipeline;
use crate::definition::{LoadedStep, PipelineDefinition, WatchedFiles};

/// How a pipeline differs from its files, as of the last reload.
#[derive(Clone, Default)]
pub struct ReloadStatus {
    /// Why the last reload was refused, if it was.
    pub refusal: Option<String>,
    /// A sentence for each setting whose change waits for a restart.
    pub deferred: Vec<String>,
}

pub struct Reloads {
    pipeline: Arc<Pipeline>,
    parts: &'static [Part],
    /// The files as they were at the last attempt. `None` with `--no-watch`.
    files: Option<WatchedFiles>,
    hangups: Signal,
    /// True from a change until the new definition is accepted or refused, so that an interrupted attempt is repeated.
    is_pending: bool,
}

impl Reloads {
    pub fn new(pipeline: &Arc<Pipeline>, parts: &'static [Part], watch: bool) -> io::Result<Self> {
        Ok(Self {
            pipeline: Arc::clone(pipeline),
            parts,
            files: watch.then(|| pipeline.definition().files.clone()),
            hangups: signal(SignalKind::hangup())?,
            is_pending: false,
        })
    }

    /// Waits for a change after which the files load. The caller then accepts or refuses the definition.
    pub async fn next(&mut self) -> Arc<PipelineDefinition> {
        loop {
            match &self.files {
                Some(files) if !self.is_pending || files.has_changed() => tokio::select! {
                    () = files.await_change() => {}
                    _ = self.hangups.recv() => {}
                },
                None if !self.is_pending => drop(self.hangups.recv().await),
                _ => {}
            }
            self.is_pending = true;
            match self.load(false).await {
                // A file changed again during the load, so it may have been read half written.
                _ if self.files.as_ref().is_some_and(WatchedFiles::has_changed) => {}
                Ok(definition) => return Arc::new(definition),
                Err(error) => self.refuse(&error),
            }
        }
    }

    /// Between two runs, loads the files again if their `source` has changed and that is allowed. If they are
    /// refused, the next run has the definition of the last run.
    pub async fn take_up_source(&mut self) {
        if !self.pipeline.wants_new_source.swap(false, Ordering::SeqCst) {
            return;
        }
        let running = self.pipeline.definition();
        let written = Config::read(&running.config.path, self.parts).and_then(Config::checked);
        if written.is_ok_and(|config| config.source == running.config.source) {
            return;
        }
        match self.load(true).await {
            Ok(definition) => match definition.check_store().await {
                Err(failure) if !failure.is_transient() => self.refuse(&definition.startup_error(failure)),
                _ => {
                    self.accept(Arc::new(definition));
                    tracing::info!("the new `source` has taken effect");
                }
            },
            Err(error) => self.refuse(&error),
        }
    }

    async fn load(&mut self, is_restart: bool) -> Result<PipelineDefinition, StartupError> {
        let mut files = WatchedFiles::default();
        let loaded = self.pipeline.definition().load_again(self.parts, is_restart, &mut files).await;
        self.files = self.files.take().and(Some(files));
        let (definition, keys) = loaded?;
        let mut deferred = Vec::new();
        for key in keys {
            let restarted = if key == "source" { "pipeline" } else { "process" };
            let sentence =
                format!("`{key}` has changed, which takes effect only after a restart of the {restarted}");
            tracing::warn!("{sentence}");
            deferred.push(sentence);
        }
        self.pipeline.reload_status.lock().deferred = deferred;
        Ok(definition)
    }

    pub fn accept(&mut self, definition: Arc<PipelineDefinition>) {
        self.is_pending = false;
        self.pipeline.set_definition(Arc::clone(&definition));
        self.pipeline.reload_status.lock().refusal = None;
        self.pipeline.monitor.count_reload("swapped");
        tracing::info!("swapped in the plugin {:.12}", definition.plugin.compiled().hash());
        for LoadedStep { name, step } in &definition.steps {
            tracing::info!("the step {name} is now {:.12}", step.compiled().hash());
        }
    }

    pub(super) fn refuse(&mut self, error: &StartupError) {
        self.is_pending = false;
        self.pipeline.reload_status.lock().refusal = Some(error.to_string());
        self.pipeline.monitor.count_reload("refused");
        tracing::error!("the reload is refused, and nothing has changed: {error}");
    }
}
