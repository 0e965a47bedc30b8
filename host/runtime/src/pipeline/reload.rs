//! Loads a pipeline's definition again when its files change, or on SIGHUP.

use std::io;
use std::sync::Arc;

use keylane_config::{Part, StartupError};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Pipeline;
use crate::definition::{PipelineDefinition, WatchedFiles};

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
            let mut files = WatchedFiles::default();
            let loaded = self.pipeline.definition().load_again(self.parts, &mut files).await;
            self.files = self.files.take().and(Some(files));
            match loaded {
                // A file changed again during the load, so it may have been read half written.
                _ if self.files.as_ref().is_some_and(WatchedFiles::has_changed) => {}
                Ok(definition) => return Arc::new(definition),
                Err(error) => self.refuse(&error),
            }
        }
    }

    pub fn accept(&mut self, definition: Arc<PipelineDefinition>) {
        self.is_pending = false;
        self.pipeline.set_definition(Arc::clone(&definition));
        self.pipeline.monitor.count_reload("swapped");
        tracing::info!("swapped in the plugin {:.12}", definition.plugin.compiled().hash());
    }

    pub(super) fn refuse(&mut self, error: &StartupError) {
        self.is_pending = false;
        self.pipeline.monitor.count_reload("refused");
        tracing::error!("the reload is refused, and nothing has changed: {error}");
    }
}
