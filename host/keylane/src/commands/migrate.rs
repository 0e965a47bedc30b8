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
    let refuse = |failure: Failure| StartupError::check(&config.path, failure);
    let plan = config.connection(Access::Inspect)?.schema().plan_migration().await;
    let Migration { from, statements, .. } = plan.map_err(refuse)?;

    let migrates = !print && migration::check(&config).await.map_err(refuse)?.is_some();
    if migrates {
        let question = match from {
            None => format!("This creates keylane's tables in {store}.\nGo on?"),
            Some(_) => format!(
                "This migrates {store} to format {FORMAT}, for every pipeline that uses it.\n\
                 The instances of earlier releases stop, and can't use this store again.\nGo on?"
            ),
        };
        if !yes && !console::confirm(&question)? {
            return Err(StartupError::Usage("nothing was migrated; answer yes, or pass --yes".into()).into());
        }
        let migrated = migration::apply(&config).await;
        migrated.map_err(|failure| anyhow!("{failure}. Run the command again to go on from here"))?;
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
        "-- Brings a keylane store to format {FORMAT}, and stops the instances of earlier releases.\n\
         -- If it is interrupted, `keylane migrate --print` gives the statements that are left.\n\n{};",
        statements.join(";\n\n")
    )
}
