//! `keylane validate`.

mod source_settings;

use std::path::PathBuf;

use keylane_config::{Part, StartupError};
use keylane_core::text::one_line;
use keylane_runtime::definition::PipelineDefinition;
use serde_json::json;
use tracing::Instrument;

use self::source_settings::source_warnings;
use crate::console;

pub async fn run(paths: &[PathBuf], json: bool) -> anyhow::Result<()> {
    let mut refusals = Vec::new();
    for pipeline in PipelineDefinition::load_all(paths, &[Part::Kafka, Part::Store, Part::Plugin]).await? {
        let checks = async {
            tokio::join!(pipeline.check_store(), pipeline.check_kafka(true), pipeline.check_registry())
        };
        let (store, kafka, registry) = checks.instrument(pipeline.span()).await;
        if store.is_ok() {
            keylane_runtime::migration::warn_if_due(&pipeline.config).instrument(pipeline.span()).await;
        }
        let kafka = match kafka {
            Ok(stamps) if store.is_ok() => pipeline.check_offsets(stamps).await,
            other => other.map(drop),
        };
        let errors: Vec<StartupError> = [store, kafka, registry]
            .into_iter()
            .filter_map(Result::err)
            .map(|failure| pipeline.startup_error(failure))
            .collect();
        let warnings = match errors.is_empty() {
            true => source_warnings(&pipeline).instrument(pipeline.span()).await,
            false => Vec::new(),
        };
        let (name, terms) = (&pipeline.config.name, pipeline.plugin.contract().to_stored());
        if json {
            console::print(
                json!({ "pipeline": name, "valid": errors.is_empty(), "errors": errors.iter().map(ToString::to_string).collect::<Vec<_>>(), "warnings": warnings, "contract": terms }),
            )?;
        } else if errors.is_empty() {
            let (key, version) = (terms.key.join(", "), terms.version.join(", "));
            console::print(one_line(&format!(
                "{name}: ready. Key [{key}], version [{version}], mode {}",
                terms.mode
            )))?;
        }
        refusals.extend(errors);
    }
    Ok(StartupError::all(refusals)?)
}
