//! `keylane guard`.

use std::path::Path;

use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_store::Access;
use serde_json::json;

use crate::console;

pub async fn reset(path: &Path, yes: bool, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    let (name, store) = (&config.name, config.store()?);
    let question = format!(
        "This forgets every version that `{name}` has applied, in {store}.\n\
         Its running instances stop, and a record that is read again will be applied again.\nGo on?"
    );
    if !yes && !console::confirm(&question)? {
        return Err(StartupError::Usage("nothing was reset; answer yes, or pass --yes".into()).into());
    }
    let forgotten = config.connection(Access::Write)?.pipelines().reset(name).await?;
    match json {
        true => console::print(json!({ "pipeline": name, "forgotten": forgotten }))?,
        false => console::print(format!(
            "{name}: forgot {forgotten} guard rows. The next run starts a new epoch."
        ))?,
    }
    Ok(())
}
