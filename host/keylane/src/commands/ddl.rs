//! `keylane ddl`.

use std::path::Path;

use keylane_config::{Part, StartupError};
use keylane_core::contract::change_log::PLACE;
use keylane_core::schema::Draft;
use keylane_core::text::quote;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::tables::{self, Extent, Proposal};
use serde_json::json;

use crate::console;

const NOT_FOR_THIS_PLUGIN: &str =
    "`ddl` works with the bundled plugin `table`, and with a plugin whose contract needs `ddl`";

const CHANGE_LOG: &str = "-- A change log. With `schema: none`, the plugin needs `keyless: log` to fill it.";

pub async fn run(path: &Path, json: bool) -> anyhow::Result<()> {
    let written = PipelineDefinition::load(path, Part::ALL).await?;
    let pipeline =
        tables::with_schema(&written).await?.ok_or_else(|| StartupError::file(path, NOT_FOR_THIS_PLUGIN))?;
    pipeline.check_topics().await.map_err(|failure| pipeline.startup_error(failure))?;
    let proposal = tables::propose(&pipeline, Extent::Everything).await;
    let Proposal { tables, left_out } = proposal.map_err(|failure| pipeline.startup_error(failure))?;

    let mut statements = Vec::new();
    let mut script = Vec::new();
    let mut warnings = Vec::new();
    for table in tables.values() {
        let own = table.statements().unwrap_or_else(|reason| {
            warnings.push(reason);
            Vec::new()
        });
        if table.draft.columns.is_empty() {
            let name = quote(table.draft.name());
            warnings.push(format!("the table {name} is missing, and none of its records gives its columns"));
        }
        script.extend(is_new_change_log(&table.draft).then(|| CHANGE_LOG.to_owned()));
        script.extend(own.iter().map(|statement| format!("{statement};")));
        statements.extend(own);
        warnings.extend(table.warnings());
    }
    warnings.extend(left_out.map(|(count, first)| {
        format!(
            "these statements leave out {}, which the pipeline would hold. The first is {first}",
            console::count(count, "record")
        )
    }));
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    Ok(console::print(match (json, script.is_empty()) {
        (true, _) => {
            json!({ "pipeline": pipeline.config.name, "statements": statements, "warnings": warnings })
                .to_string()
        }
        (false, true) if tables.is_empty() => "-- The topics have no records to take tables from.".to_owned(),
        (false, true) => "-- No statements are needed.".to_owned(),
        (false, false) => script.join("\n"),
    })?)
}

fn is_new_change_log(draft: &Draft) -> bool {
    draft.key.iter().map(|&index| draft.columns[index].name.as_str()).eq(PLACE)
}
