//! Checks a pipeline against its store, target and broker, writing nothing.

use keylane_core::sql::{Reply, Request};
use keylane_core::{Cause, Failure};
use keylane_store::{Access, Connection, Registration, Transaction};
use keylane_wasm::{Database, Instance, Plugin};

use super::Pipeline;
use crate::kafka::{CommitEpoch, KnownEpochs, Observer, Survey};

/// A transaction, as a plugin sees it.
pub(super) struct Sql<'a, 'b>(pub &'a mut Transaction<'b>);

impl Database for Sql<'_, '_> {
    async fn serve(&mut self, request: Request) -> Result<Reply, Failure> {
        self.0.serve(request).await
    }
}

impl Pipeline {
    /// The saved contract, the user's privileges, and whatever the plugin checks when it opens.
    pub async fn check_store(&self) -> Result<(), Failure> {
        self.decoding.decoder.inspect_contract();
        let mut connection = self.connection(Access::Inspect)?;
        if let Some(saved) = connection.pipelines().registration(&self.config.name).await? {
            self.check_terms(&saved)?;
        }
        connection.schema().check_privileges().await?;
        open_instance(&self.plugin, &mut connection).await.map(drop)
    }

    /// A topic that is missing is a mistake if `must_exist`, and otherwise something to wait for.
    /// Returns the stamps of the group's commits.
    pub async fn check_kafka(&self, must_exist: bool) -> Result<Vec<CommitEpoch>, Failure> {
        let Survey { missing, commit_epochs: stamps } = self.survey().await?;
        for topic in missing {
            if must_exist {
                return Err(Failure::new(Cause::TopicMissing, topic));
            }
            tracing::warn!("waiting for a topic: {topic} yet");
        }
        Ok(stamps)
    }

    /// For a command that only reads them, and so needs no group.
    pub async fn check_topics(&self) -> Result<(), Failure> {
        let source = self.config.source.clone();
        let checked = tokio::task::spawn_blocking(move || Observer::new(&source)?.existing().map(drop)).await;
        checked.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?
    }

    pub async fn check_registry(&self) -> Result<(), Failure> {
        match &self.decoding.registry {
            Some(registry) => registry.check().await,
            None => Ok(()),
        }
    }

    /// Whether the store has the outcomes of what the group has committed. It is read after the
    /// `stamps`, since an instance that starts meanwhile saves its epoch before it commits.
    pub async fn check_offsets(&self, stamps: Vec<CommitEpoch>) -> Result<(), Failure> {
        let (mut connection, name) = (self.connection(Access::Inspect)?, &self.config.name);
        let Some(mut known) = connection.pipelines().inherited_epochs(name).await? else { return Ok(()) };
        known.extend(connection.pipelines().registration(name).await?.map(|saved| saved.epoch));
        KnownEpochs(known).check(stamps)
    }

    pub(super) async fn survey(&self) -> Result<Survey, Failure> {
        let source = self.config.source.clone();
        let surveyed = tokio::task::spawn_blocking(move || Observer::new(&source)?.survey()).await;
        surveyed.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?
    }

    pub fn check_terms(&self, saved: &Registration) -> Result<(), Failure> {
        let changes = saved.contract.changes(&self.plugin.contract().to_stored());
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

    pub(super) fn connection(&self, access: Access) -> Result<Connection, Failure> {
        self.config
            .connection(access)
            .map_err(|refusal| Failure::new(Cause::InvalidConfig, refusal.to_string()))
    }
}

/// Rolling back keeps `open` from having any effect outside the guard.
pub async fn open_instance(plugin: &Plugin, connection: &mut Connection) -> Result<Instance, Failure> {
    let mut transaction = connection.begin_reading().await?;
    let opened = plugin.open(&mut Sql(&mut transaction)).await;
    transaction.rollback().await;
    opened
}
