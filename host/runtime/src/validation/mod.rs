//! Runs every check of a pipeline without starting it. Nothing is written, and no consumer group is joined.

mod missing_tables;
mod source_settings;

use keylane_core::Failure;

use self::source_settings::source_warnings;
use crate::definition::PipelineDefinition;
use crate::migration;

pub struct Validation {
    /// At most one each for the store, Kafka, the schema registry, and the plugin's target or the way to it.
    pub failures: Vec<Failure>,
    /// What the plugin says of its target. If there are no failures, also the settings that are unsafe, have no effect
    /// or have moved the pipeline.
    pub warnings: Vec<String>,
}

pub async fn validate(definition: &PipelineDefinition) -> Validation {
    let (store, kafka, registry, (mut warnings, target)) = tokio::join!(
        definition.check_store(),
        definition.check_kafka(true),
        definition.check_registry(),
        check_target(definition)
    );
    for warning in &warnings {
        tracing::warn!("{warning}");
    }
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
        [store.map(drop), kafka, registry, target].into_iter().filter_map(Result::err).collect();
    let mut about_tables = None;
    if failures.is_empty() {
        match missing_tables::check(definition, has_run).await {
            Ok(warning) => about_tables = warning,
            Err(failure) => failures.push(failure),
        }
    }
    if failures.is_empty() {
        warnings.extend(source_warnings(definition).await);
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

/// Returns the plugin's warnings too. The target is not asked if the proxy or the token fails.
async fn check_target(definition: &PipelineDefinition) -> (Vec<String>, Result<(), Failure>) {
    match definition.check_http().await {
        Ok(()) => definition.plugin.check_target().await,
        Err(failure) => (Vec::new(), Err(failure)),
    }
}
