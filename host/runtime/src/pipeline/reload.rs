//! Loads a pipeline again when its files change, or on SIGHUP.

use std::io;
use std::sync::Arc;

use keylane_config::{Part, StartupError};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Pipeline;
use super::watch::Watched;

pub struct Reloads {
    /// The last that was accepted. A reload keeps its name, source and store.
    current: Arc<Pipeline>,
    parts: &'static [Part],
    /// As they were at the last try. `None` with `--no-watch`.
    files: Option<Watched>,
    hangups: Signal,
    /// From a change until its pipeline is accepted or refused, so that an interrupted try is made again.
    due: bool,
}

impl Reloads {
    pub fn new(pipeline: &Arc<Pipeline>, parts: &'static [Part], watch: bool) -> io::Result<Self> {
        let (files, hangups) = (watch.then(|| pipeline.files.clone()), signal(SignalKind::hangup())?);
        Ok(Self { current: Arc::clone(pipeline), parts, files, hangups, due: false })
    }

    pub fn current(&self) -> Arc<Pipeline> {
        Arc::clone(&self.current)
    }

    /// Waits for files that load.
    pub async fn next(&mut self) -> Arc<Pipeline> {
        loop {
            match &self.files {
                Some(files) if !self.due || files.has_changed() => tokio::select! {
                    () = files.await_change() => {}
                    _ = self.hangups.recv() => {}
                },
                None if !self.due => drop(self.hangups.recv().await),
                _ => {}
            }
            self.due = true;
            let mut files = Watched::default();
            let loaded = self.current.load_again(self.parts, &mut files).await;
            self.files = self.files.take().and(Some(files));
            match loaded {
                _ if self.files.as_ref().is_some_and(Watched::has_changed) => {}
                Ok(pipeline) => return Arc::new(pipeline),
                Err(refusal) => self.refuse(&refusal),
            }
        }
    }

    pub fn accept(&mut self, pipeline: &Arc<Pipeline>) {
        (self.due, self.current) = (false, Arc::clone(pipeline));
        pipeline.show();
        pipeline.monitor.count_reload("swapped");
        tracing::info!("swapped in the plugin {:.12}", pipeline.plugin.compiled().hash());
    }

    pub(super) fn refuse(&mut self, refusal: &StartupError) {
        self.due = false;
        self.current.monitor.count_reload("refused");
        tracing::error!("the reload is refused, and nothing has changed: {refusal}");
    }
}
