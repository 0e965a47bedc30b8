//! `keylane migrate`.

use anyhow::anyhow;
use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::Failure;
use keylane_runtime::migration;
use keylane_store::{Access, FORMAT, Migration};
use serde_json::json;

use crate::cli::Migrate;
use crate::console;

pub async fn run(Migrate { pipeline, print, yes }: Migrate, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(&pipeline)?, &[Part::Store])?.checked()?;
    let name = &config.name;
    let store = config.store()?;
    let startup_error = |failure: Failure| StartupError::check(&config.path, failure);
    let plan = config.connection(Access::Inspect)?.schema().plan_migration().await;
    let Migration { from, statements, .. } = plan.map_err(startup_error)?;

    let migrates = !print && migration::check(&config).await.map_err(startup_error)?.is_some();
    if migrates {
        let consequences = match from {
            None => format!("This creates keylane's tables in {store}."),
            Some(_) => format!(
                "This migrates {store} to format {FORMAT}, for every pipeline that uses it.\n\
                 Instances of earlier releases will stop, and can never use this store again."
            ),
        };
        if !yes && !console::confirm(&consequences)? {
            return Err(StartupError::Usage("nothing was migrated; answer yes, or pass --yes".into()).into());
        }
        let migrated = migration::apply(&config).await;
        migrated.map_err(|failure| {
            anyhow!("{failure}. Run the command again to continue from where it stopped")
        })?;
    }

    Ok(console::print(if json {
        json!({ "pipeline": name, "from": from, "to": FORMAT, "migrated": migrates, "statements": statements })
            .to_string()
    } else if print {
        script(&statements)
    } else {
        format!("{name}: the store is {} at format {FORMAT}.", if migrates { "now" } else { "already" })
    })?)
}

fn script(statements: &[String]) -> String {
    if statements.is_empty() {
        return format!("-- The store is already at format {FORMAT}.");
    }
    format!(
        "-- Migrates a keylane store to format {FORMAT}, and stops the instances of earlier releases.\n\
         -- If this script is interrupted, `keylane migrate --print` prints the remaining statements.\n\n{};",
        statements.join(";\n\n")
    )
}
