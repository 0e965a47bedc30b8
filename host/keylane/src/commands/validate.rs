//! `keylane validate`.

use std::path::PathBuf;

use keylane_config::{Part, StartupError};
use keylane_core::text::one_line;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::validation::{Validation, validate};
use serde_json::json;
use tracing::Instrument;

use crate::console;

pub async fn run(paths: &[PathBuf], json: bool) -> anyhow::Result<()> {
    let mut all_errors = Vec::new();
    for definition in PipelineDefinition::load_all(paths, Part::ALL).await? {
        let Validation { failures, warnings } = validate(&definition).instrument(definition.span()).await;
        let errors: Vec<_> = failures.into_iter().map(|failure| definition.startup_error(failure)).collect();
        let name = &definition.config.name;
        let contract = definition.plugin.contract().to_stored();
        if json {
            console::print(json!({
                "pipeline": name,
                "valid": errors.is_empty(),
                "errors": errors.iter().map(ToString::to_string).collect::<Vec<_>>(),
                "warnings": warnings,
                "contract": contract,
            }))?;
        } else if errors.is_empty() {
            console::print(one_line(&format!(
                "{name}: ready. Key [{}], version [{}], mode {}",
                contract.key.join(", "),
                contract.version.join(", "),
                contract.mode
            )))?;
        }
        all_errors.extend(errors);
    }
    Ok(StartupError::all(all_errors)?)
}
