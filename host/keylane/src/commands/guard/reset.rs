//! `keylane guard reset`.

use std::path::Path;

use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_store::Access;
use serde_json::json;

use crate::console;

pub async fn run(path: &Path, yes: bool, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    let name = &config.name;
    let store = config.store()?;
    let consequences = format!(
        "This deletes the applied version of every key of `{name}` from {store}.\n\
         The pipeline's running instances will stop, and a record that is read again will be applied again."
    );
    if !yes && !console::confirm(&consequences)? {
        return Err(StartupError::Usage("nothing was reset; answer yes, or pass --yes".into()).into());
    }
    let forgotten = config.connection(Access::Write)?.pipelines().reset(name).await?;
    match json {
        true => console::print(json!({ "pipeline": name, "forgotten": forgotten }))?,
        false => console::print(format!(
            "{name}: deleted {}. The next run starts a new epoch.",
            console::count(forgotten, "guard row")
        ))?,
    }
    Ok(())
}
