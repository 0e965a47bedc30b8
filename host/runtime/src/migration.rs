//! Migrates a pipeline's store for `run` and `migrate`, after checking that the store's user has the privileges.

use keylane_config::Config;
use keylane_core::{Cause, Failure};
use keylane_store::{Access, FORMAT, Migration};

use crate::clients::connect;
use crate::operator::advice;

/// The migration that the store needs, if any. Fails unless the store's user may run every step. This writes nothing.
pub async fn check(config: &Config) -> Result<Option<Migration>, Failure> {
    let mut connection = connect(config, Access::Inspect)?;
    if !connection.schema().needs_migration().await? {
        return Ok(None);
    }
    let migration = connection.schema().plan_migration().await?;
    if migration.denied.is_empty() {
        return Ok(Some(migration));
    }
    let need = match migration.from {
        None => "keylane's tables must be created".to_owned(),
        Some(FORMAT) => format!("the migration of the store to format {FORMAT} is incomplete"),
        Some(from) => format!("the store must be migrated from format {from} to {FORMAT}"),
    };
    let print_command = advice::command("migrate", &config.path, "--print");
    let message = format!(
        "{need}, and the store's user is denied {}. Nothing was changed",
        migration.denied.join("; ")
    );
    Err(Failure::new(Cause::MigrationDenied { print_command }, message))
}

/// Changes nothing unless the store's user may run every step.
pub async fn apply(config: &Config) -> Result<(), Failure> {
    let Some(migration) = check(config).await? else { return Ok(()) };
    if migration.from.is_some() {
        tracing::info!(
            "migrating the store to format {FORMAT}, which stops the instances of earlier releases"
        );
    }
    connect(config, Access::Write)?.schema().migrate().await
}

/// For a command that doesn't migrate the store: logs what `run` would do, or why `run` would fail.
pub async fn warn_if_due(config: &Config) {
    match check(config).await {
        Ok(Some(Migration { from: Some(from), .. })) if from < FORMAT => tracing::warn!(
            "`run` will migrate the store from format {from} to {FORMAT}. That stops the instances of earlier \
             releases, and can't be undone"
        ),
        Ok(_) => {}
        Err(failure) => tracing::warn!("`run` can't start yet: {failure}"),
    }
}
