//! Runs every check of a pipeline without starting it. Nothing is written, and no consumer group is joined.

mod source_settings;

use keylane_core::Failure;

use self::source_settings::source_warnings;
use crate::definition::PipelineDefinition;
use crate::migration;

pub struct Validation {
    /// At most one each for the store, Kafka and the schema registry.
    pub failures: Vec<Failure>,
    /// Settings of the source that are unsafe or have no effect. They are looked for only if there are no failures.
    pub warnings: Vec<String>,
}

pub async fn validate(definition: &PipelineDefinition) -> Validation {
    let (store, kafka, registry) =
        tokio::join!(definition.check_store(), definition.check_kafka(true), definition.check_registry());
    if store.is_ok() {
        migration::warn_if_due(&definition.config).await;
    }
    let kafka = match kafka {
        Ok(commit_epochs) if store.is_ok() => definition.check_offsets(commit_epochs).await,
        other => other.map(drop),
    };
    let failures: Vec<Failure> = [store, kafka, registry].into_iter().filter_map(Result::err).collect();
    let mut warnings = Vec::new();
    if failures.is_empty() {
        warnings = source_warnings(definition).await;
        // A store of format 1 has no saved offsets to read, which is no reason to fail.
        if let Ok(Some(warning)) = definition.unused_start().await {
            tracing::warn!("{warning}");
            warnings.push(warning);
        }
    }
    Validation { failures, warnings }
}
