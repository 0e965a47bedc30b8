//! Has the plugin check its target, before a run and before a reload.

use keylane_core::Failure;

use super::{Pipeline, Reloads};
use crate::definition::PipelineDefinition;

/// Logs the plugin's warnings, unless the check will be repeated.
pub(super) async fn check_target(definition: &PipelineDefinition) -> Result<(), Failure> {
    let (warnings, verdict) = definition.plugin.check_target().await;
    if !verdict.as_ref().is_err_and(Failure::is_transient) {
        for warning in warnings {
            tracing::warn!("{warning}");
        }
    }
    verdict
}

impl Pipeline {
    /// Repeats the check while the target is unavailable. A changed definition is taken up meanwhile, because the
    /// target's address may be what is wrong.
    pub(super) async fn await_target(&self, reloads: Option<&mut Reloads>) -> Result<(), Failure> {
        let checking = || self.retry_while_transient(|| async { check_target(&self.definition()).await });
        let Some(reloads) = reloads else { return checking().await };
        loop {
            tokio::select! {
                biased;
                verdict = checking() => return verdict,
                definition = reloads.next() => reloads.accept(definition),
            }
        }
    }
}
