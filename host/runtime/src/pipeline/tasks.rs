//! The tasks of one run. If a task panics, the pipeline stops.

use std::sync::Arc;

use keylane_core::Failure;
use keylane_core::failure::Cause;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::engine::SharedEngine;

/// Dropping this aborts the tasks.
pub(super) struct Tasks {
    engine: Arc<SharedEngine>,
    running: JoinSet<()>,
}

impl Tasks {
    pub fn new(engine: &Arc<SharedEngine>) -> Self {
        Self { engine: Arc::clone(engine), running: JoinSet::new() }
    }

    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        // The tasks of replaced generations would otherwise pile up here.
        while self.running.try_join_next().is_some() {}
        let stop_on_panic = StopOnPanic(Arc::clone(&self.engine));
        let task = async move {
            let _stop_on_panic = stop_on_panic;
            task.await;
        };
        self.running.spawn(task.in_current_span());
    }

    pub async fn join_all(&mut self) {
        while self.running.join_next().await.is_some() {}
    }
}

struct StopOnPanic(Arc<SharedEngine>);

impl Drop for StopOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.update(|engine, _| engine.fail(Failure::new(Cause::Internal, "a worker crashed")));
        }
    }
}
