//! Runs every check of a pipeline without starting it. Nothing is written, and no consumer group is joined.

mod missing_tables;
mod source_settings;

use keylane_core::Failure;

use self::source_settings::source_warnings;
use crate::definition::PipelineDefinition;
use crate::migration;

pub struct Validation {
    /// At most one each for the store, Kafka, the schema registry and the section `http`.
    pub failures: Vec<Failure>,
    /// Settings that are unsafe, have no effect or have moved the pipeline. They are looked for only if there are no failures.
    pub warnings: Vec<String>,
}

pub async fn validate(definition: &PipelineDefinition) -> Validation {
    let (store, kafka, registry, http) = tokio::join!(
        definition.check_store(),
        definition.check_kafka(true),
        definition.check_registry(),
        definition.check_http()
    );
    let store = match store {
        Ok(()) => definition.check_binding().await,
        Err(failure) => Err(failure),
    };
    if store.is_ok() {
        migration::warn_if_due(&definition.config).await;
    }
    let has_run = kafka.as_ref().is_ok_and(|commit_epochs| !commit_epochs.is_empty());
    let kafka = match kafka {
        Ok(commit_epochs) if store.is_ok() => definition.check_offsets(commit_epochs).await,
        other => other.map(drop),
    };
    let moved = store.clone().ok().flatten();
    let mut failures: Vec<Failure> =
        [store.map(drop), kafka, registry, http].into_iter().filter_map(Result::err).collect();
    let mut about_tables = None;
    if failures.is_empty() {
        match missing_tables::check(definition, has_run).await {
            Ok(warning) => about_tables = warning,
            Err(failure) => failures.push(failure),
        }
    }
    let mut warnings = Vec::new();
    if failures.is_empty() {
        warnings = source_warnings(definition).await;
        // A store of format 1 has no saved offsets to read, which is no reason to fail.
        let unused_start = definition.unused_start().await.ok().flatten();
        for warning in
            moved.into_iter().chain(unused_start).chain(about_tables).chain(definition.unreachable_timeout())
        {
            tracing::warn!("{warning}");
            warnings.push(warning);
        }
    }
    Validation { failures, warnings }
}
