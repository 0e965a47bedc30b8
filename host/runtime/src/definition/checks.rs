//! Checks a definition against its store, its target, Kafka and the registry. No check writes anything.

use keylane_core::{Cause, Failure};
use keylane_store::{Access, Registration};

use super::PipelineDefinition;
use crate::delivery::InstanceSlot;
use crate::kafka::{CommitEpoch, KnownEpochs, Observer, StoredOffsets, Survey};

impl PipelineDefinition {
    /// Checks the stored contract, the user's privileges, and whatever the plugin checks when it opens.
    pub async fn check_store(&self) -> Result<(), Failure> {
        self.decoding.decoder.inspect_contract();
        let mut connection = self.connection(Access::Inspect)?;
        if let Some(registration) = connection.pipelines().registration(&self.config.name).await? {
            self.check_contract(&registration)?;
        }
        connection.schema().check_privileges().await?;
        InstanceSlot::default().open(&self.plugin, &mut connection).await
    }

    /// Checks that the plugin's contract is the one that the guard rows were written under.
    pub fn check_contract(&self, registration: &Registration) -> Result<(), Failure> {
        let changes = registration.contract.changes(&self.decoding.decoder.stored_contract());
        if changes.is_empty() {
            return Ok(());
        }
        Err(Failure::new(
            Cause::ContractChanged { pipeline_file: self.config.path.clone() },
            format!(
                "the contract differs from the one that the guard rows were written under:\n  {}",
                changes.join("\n  ")
            ),
        ))
    }

    /// A missing topic is an error if `topics_must_exist`, and otherwise only a warning. Returns the epochs of the
    /// group's commits, for [`PipelineDefinition::check_offsets`].
    pub async fn check_kafka(&self, topics_must_exist: bool) -> Result<Vec<CommitEpoch>, Failure> {
        let Survey { missing, commit_epochs, .. } = self.survey().await?;
        for topic in missing {
            if topics_must_exist {
                return Err(Failure::new(Cause::TopicMissing, topic));
            }
            tracing::warn!("waiting for a topic: {topic} yet");
        }
        Ok(commit_epochs)
    }

    /// Checks that this store has the outcomes of the records that the group has committed.
    ///
    /// The store is read after `commit_epochs` were, because an instance that starts meanwhile saves its epoch before
    /// it commits.
    pub async fn check_offsets(&self, commit_epochs: Vec<CommitEpoch>) -> Result<(), Failure> {
        let name = &self.config.name;
        let mut connection = self.connection(Access::Inspect)?;
        let Some(mut known) = connection.pipelines().inherited_epochs(name).await? else { return Ok(()) };
        known.extend(connection.pipelines().registration(name).await?.map(|registration| registration.epoch));
        let stored = StoredOffsets::find(&mut connection, name, &self.config.source.group).await?;
        KnownEpochs(known).check(commit_epochs.into_iter().filter(|commit| !stored.overrule(commit)))
    }

    /// Checks that the topics exist, for a command that reads them outside the group.
    pub async fn check_topics(&self) -> Result<(), Failure> {
        self.ask_kafka(|observer| observer.existing().map(drop)).await
    }

    pub async fn check_registry(&self) -> Result<(), Failure> {
        match &self.decoding.registry {
            Some(registry) => registry.check().await,
            None => Ok(()),
        }
    }

    pub(crate) async fn survey(&self) -> Result<Survey, Failure> {
        self.ask_kafka(Observer::survey).await
    }

    pub(crate) async fn stored_offsets(&self) -> Result<StoredOffsets, Failure> {
        let config = &self.config;
        StoredOffsets::find(&mut self.connection(Access::Inspect)?, &config.name, &config.source.group).await
    }

    /// Kafka's client blocks, so `question` runs on another thread.
    pub(crate) async fn ask_kafka<T: Send + 'static>(
        &self,
        question: fn(&Observer) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        crate::clients::ask_kafka(&self.config, question).await
    }
}
