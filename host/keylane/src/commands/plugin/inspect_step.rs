//! What `keylane plugin inspect` shows of a transform step.

use std::path::Path;

use keylane_config::{Limits, StartupError};
use keylane_runtime::definition::LoadedStep;
use keylane_wasm::{CompiledStep, LoadError, Step};
use serde_json::{Value, json};

use crate::console;

/// Inspects a step without a pipeline, and checks `config` if there is one.
pub(super) async fn of_file(
    file: &Path,
    compiled: CompiledStep,
    config: Option<String>,
    json: bool,
) -> anyhow::Result<()> {
    if let Some(config) = config {
        Step::load(compiled.clone(), config, Limits::default().plugin()).await.map_err(
            |error| match error {
                LoadError::Misconfigured(problems) if !problems.is_empty() => {
                    let messages: Vec<String> = problems.into_iter().map(|problem| problem.message).collect();
                    StartupError::file(file, messages.join("; "))
                }
                error => StartupError::file(file, error),
            },
        )?;
    }
    let (hash, imports) = (compiled.hash(), compiled.imports());
    Ok(match json {
        true => console::print(
            json!({ "hash": hash, "world": "transform", "contract": null, "needs": null, "imports": imports }),
        ),
        false => console::print(format!(
            "hash: {hash}\nworld: transform\n# A transform step has no contract, and needs no grants.\nimports:{}",
            imports.iter().map(|name| format!("\n  - {name}")).collect::<String>()
        )),
    }?)
}

pub(super) fn facts_of_all(steps: &[LoadedStep]) -> Value {
    let facts = |LoadedStep { name, step }: &LoadedStep| json!({ "use": name, "hash": step.compiled().hash(), "imports": step.compiled().imports() });
    steps.iter().map(facts).collect()
}

/// YAML, to follow the plugin's report.
pub(super) fn report_of_all(steps: &[LoadedStep]) -> String {
    let item = |LoadedStep { name, step }: &LoadedStep| {
        format!("\n  - use: {}\n    hash: {}", json!(name), step.compiled().hash())
    };
    format!("\nsteps:{}", steps.iter().map(item).collect::<String>())
}
