//! The pipeline's topics as a source, read as a member of its consumer group.

use std::sync::Arc;

use async_trait::async_trait;
use keylane_core::guard::{Epoch, Positions};
use keylane_core::{Failure, Log};
use keylane_store::{Access, Registration};

use super::{Reader, Source};
use crate::clients::ask_kafka;
use crate::definition::PipelineDefinition;
use crate::kafka::{self, DeadLetters, KnownEpochs, SavedOffsets};
use crate::progress::progress_bar;

pub struct KafkaSource {
    /// Whether it ends at the offsets that were the topics' ends when it started.
    pub until_caught_up: bool,
}

#[async_trait]
impl Source for KafkaSource {
    fn is_endless(&self) -> bool {
        !self.until_caught_up
    }

    fn reports_its_start(&self) -> bool {
        true
    }

    fn follows_resets(&self) -> bool {
        true
    }

    async fn check(&self, definition: &PipelineDefinition) -> Result<(), Failure> {
        let commit_epochs = definition.check_kafka(self.until_caught_up).await?;
        definition.check_offsets(commit_epochs).await
    }

    async fn open(
        &self,
        definition: &PipelineDefinition,
        registration: &Registration,
    ) -> Result<Reader, Failure> {
        let mut known_epochs = KnownEpochs(inherited_epochs(definition).await?);
        known_epochs.0.push(registration.epoch);
        if let Some(warning) = definition.unused_start().await? {
            tracing::warn!("{warning}");
        }
        let settings = definition.config.source.clone();
        let saved = SavedOffsets::new(
            definition.connection(Access::Write)?,
            registration.clone(),
            settings.group.clone(),
        );
        let decoding = Arc::clone(&definition.decoding);
        let bar_name = self.until_caught_up.then(|| definition.config.name.clone());
        Ok(Box::new(move |engine| {
            let bar = bar_name.as_deref().map(progress_bar);
            kafka::read(&settings, &decoding, engine, known_epochs, saved, bar.as_ref())
        }))
    }

    async fn positions(
        &self,
        definition: &PipelineDefinition,
        logs: &[Arc<Log>],
    ) -> Result<Positions, Failure> {
        let (logs, stored) = (logs.to_vec(), definition.stored_offsets().await?);
        ask_kafka(&definition.config, move |observer| observer.positions(&logs, &stored)).await
    }

    async fn dead_letters(&self, definition: &PipelineDefinition) -> Result<Option<DeadLetters>, Failure> {
        let config = &definition.config;
        let Some(topic) = &config.errors.dead_letter_topic else { return Ok(None) };
        DeadLetters::open(&config.source, topic, &config.name).await.map(Some)
    }
}

/// The earlier epochs whose commits this pipeline accepts. The first run after `guard reset` saves the epochs that the
/// group's commits have at that moment.
async fn inherited_epochs(definition: &PipelineDefinition) -> Result<Vec<Epoch>, Failure> {
    let name = &definition.config.name;
    let mut connection = definition.connection(Access::Write)?;
    if let Some(epochs) = connection.pipelines().inherited_epochs(name).await? {
        return Ok(epochs);
    }
    let epochs: Vec<Epoch> =
        definition.survey().await?.commit_epochs.iter().map(|commit| commit.epoch).collect();
    connection.pipelines().inherit_epochs(name, &epochs).await?;
    // Another instance may have saved its list first.
    Ok(connection.pipelines().inherited_epochs(name).await?.unwrap_or_default())
}
