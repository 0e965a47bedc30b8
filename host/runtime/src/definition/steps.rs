//! Finds, compiles and configures the steps that a pipeline names with `use`.

use std::path::Path;
use std::sync::Arc;

use keylane_config::{Config, ConfigError, MAX_ERRORS, plugin_message, read_bytes};
use keylane_core::contract::Problem;
use keylane_core::transform::{Action, Custom, StepProblem};
use keylane_wasm::{CompiledStep, Limits, LoadError, MAX_PLUGIN_BYTES, Runtime, Step};

use super::WatchedFiles;

pub struct LoadedStep {
    /// The file, as the pipeline names it.
    pub name: String,
    pub step: Arc<Step>,
}

/// Gives each `use` step of `config` its code. Every file is read, and so watched, even if an earlier one is refused.
pub(super) async fn load(
    runtime: &Arc<Runtime>,
    config: &mut Config,
    files: &mut WatchedFiles,
) -> Result<Vec<LoadedStep>, Vec<ConfigError>> {
    let mut loaded = Vec::new();
    let mut errors = Vec::new();
    for step in &mut config.transform.steps {
        let (use_line, key) = (step.line, step.name());
        let Action::Use(custom) = &mut step.action else { continue };
        let path = config.path.with_file_name("").join(&custom.name);
        files.add(&path);
        let problems = match load_file(runtime, &path, custom, config.limits.plugin()).await {
            Ok(step) => {
                let step = Arc::new(step);
                custom.code = Some(step.clone());
                loaded.push(LoadedStep { name: custom.name.clone(), step });
                continue;
            }
            Err(LoadError::Misconfigured(problems)) if !problems.is_empty() => problems,
            Err(error) => vec![Problem { setting: None, message: error.to_string() }],
        };
        let settings = serde_json::from_str(&custom.settings).unwrap_or_default();
        for Problem { setting, message } in problems.into_iter().take(MAX_ERRORS) {
            let mut lines = custom.setting_lines.iter();
            let named =
                setting.and_then(|setting| lines.find(|(name, _)| name.eq_ignore_ascii_case(&setting)));
            let line = named.map_or(use_line, |(_, line)| *line);
            let message = format!("{}: {}", custom.name, plugin_message(&message, &settings));
            errors.push(StepProblem { line, step: key, message }.into());
        }
    }
    if errors.is_empty() { Ok(loaded) } else { Err(errors) }
}

async fn load_file(
    runtime: &Arc<Runtime>,
    path: &Path,
    custom: &Custom,
    limits: Limits,
) -> Result<Step, LoadError> {
    let wasm = read_bytes(path, MAX_PLUGIN_BYTES).map_err(|error| {
        LoadError::Unusable(format!(
            "{error}. Name a path from this file to a step's .wasm, such as `keylane plugin build` makes"
        ))
    })?;
    Step::load(CompiledStep::new(runtime, wasm).await?, custom.settings.clone(), limits).await
}
