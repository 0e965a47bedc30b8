//! `keylane guard seed`.

use keylane_config::{Config, Part, pipeline_file};
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::seed::{SeedOptions, SeedReport, seed};
use serde_json::json;

use crate::cli::Seed;
use crate::console;

pub async fn run(Seed { pipeline, table, key, version }: Seed, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(&pipeline)?, &[Part::Store, Part::Plugin])?;
    let definition = PipelineDefinition::load_without_grants(config).await?;
    let options = SeedOptions { table, key_columns: key, version_columns: version };
    let SeedReport { table, rows_read, keys_raised, resumed } = seed(&definition, options).await?;

    let name = &definition.config.name;
    if json {
        return Ok(console::print(
            json!({ "pipeline": name, "table": table, "rows": rows_read, "raised": keys_raised, "resumed": resumed }),
        )?);
    }
    Ok(console::print(format!(
        "{name}: {}read {} of `{table}`, and raised the applied version of {}.",
        if resumed { "continued an interrupted seed, " } else { "" },
        console::count(rows_read, "row"),
        console::count(keys_raised, "key"),
    ))?)
}
