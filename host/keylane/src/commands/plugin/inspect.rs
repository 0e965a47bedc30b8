//! `keylane plugin inspect`.

use std::path::Path;

use keylane_config::{self as config, Limits, StartupError};
use keylane_core::Contract;
use keylane_core::contract::{Effect, Grants, Mode};
use keylane_core::text::one_line;
use keylane_runtime::definition::{self, PipelineDefinition};
use keylane_wasm::{Binary, Compiled, HttpSettings, LoadError, MAX_PLUGIN_BYTES, Plugin, RedisSettings};
use serde_json::{Value, json};

use super::{inspect_step, read_config, stale_project, step_project};
use crate::console;

pub async fn inspect(path: &Path, config: Option<String>, json: bool) -> anyhow::Result<()> {
    let is_pipeline = path.is_dir() || config::is_yaml(path);
    let mut steps = Vec::new();
    let (compiled, contract) = match config {
        Some(_) if is_pipeline => {
            return Err(StartupError::file(path, "--config is only for a .wasm file or a bundled plugin; a pipeline has its own `plugin.config`").into());
        }
        None if is_pipeline => {
            let config = read_config(path)?;
            if stale_project(&config).is_some()
                || step_project(&config)?.is_some_and(|folder| keylane_kit::is_stale(&folder))
            {
                tracing::warn!(
                    "the plugin is missing, or its sources have changed since it was built; run `keylane plugin build`"
                );
            }
            let definition = PipelineDefinition::load_without_grants(config).await?;
            steps = definition.steps;
            (definition.plugin.compiled().clone(), Some(definition.plugin.contract().clone()))
        }
        config => match compile(path).await? {
            Binary::Sink(compiled) => load_without_pipeline(path, compiled, config).await?,
            Binary::Step(compiled) => return inspect_step::of_file(path, compiled, config, json).await,
        },
    };
    let mut facts = json!({
        "hash": compiled.hash(),
        "contract": contract.as_ref().map(describe),
        "needs": contract.as_ref().map(|contract| {
            let Grants { tables, raw_sql, hosts, redis, ddl } = &contract.needs;
            json!({ "tables": tables, "raw_sql": raw_sql, "hosts": hosts, "redis": redis, "ddl": ddl })
        }),
        "imports": compiled.imports(),
    });
    let mut text = report(&compiled, contract.as_ref());
    if !steps.is_empty() {
        facts["steps"] = inspect_step::facts_of_all(&steps);
        text += &inspect_step::report_of_all(&steps);
    }
    Ok(if json { console::print(facts) } else { console::print(text) }?)
}

/// `file` may also be a bundled plugin's name.
async fn compile(file: &Path) -> Result<Binary, StartupError> {
    let wasm = match file.to_str().and_then(definition::bundled) {
        Some(wasm) => wasm.to_vec(),
        None => {
            config::read_bytes(file, MAX_PLUGIN_BYTES).map_err(|error| StartupError::file(file, error))?
        }
    };
    Binary::new(definition::wasm_runtime()?, wasm).await.map_err(|error| StartupError::file(file, error))
}

/// Loads a plugin without a pipeline. If the plugin needs settings and `config` is `None`, there is no contract.
async fn load_without_pipeline(
    file: &Path,
    compiled: Compiled,
    config: Option<String>,
) -> Result<(Compiled, Option<Contract>), StartupError> {
    let settings = config.clone().unwrap_or_else(|| "{}".into());
    match Plugin::load(
        compiled.clone(),
        settings,
        Limits::default().plugin(),
        &HttpSettings::default(),
        &RedisSettings::default(),
    )
    .await
    {
        Ok(plugin) => Ok((compiled, Some(plugin.contract().clone()))),
        Err(LoadError::Unusable(reason)) => Err(StartupError::file(file, reason)),
        Err(LoadError::Misconfigured(problems)) => {
            let reason = problems.into_iter().map(|problem| problem.message).collect::<Vec<_>>().join("; ");
            if config.is_some() {
                return Err(StartupError::file(file, reason));
            }
            tracing::warn!(
                "the plugin needs settings before it can declare a contract. Inspect its pipeline, or pass --config. The plugin says: {reason}"
            );
            Ok((compiled, None))
        }
    }
}

fn describe(contract: &Contract) -> Value {
    let stored = contract.to_stored();
    json!({
        "key": stored.key,
        "version": stored.version,
        "mode": stored.mode,
        "id": stored.id,
        "first": (contract.mode == Mode::Sequence).then_some(contract.first),
        "effect": if contract.effect == Effect::External { "external" } else { "transactional" },
        "max_batch": contract.max_batch,
        "select": contract.select.iter().map(ToString::to_string).collect::<Vec<_>>(),
    })
}

/// The report is YAML, so that the `allow` lines can be pasted into a pipeline.
fn report(compiled: &Compiled, contract: Option<&Contract>) -> String {
    let mut lines = vec![format!("hash: {}", compiled.hash())];
    if let Some(contract) = contract {
        let fields = describe(contract);
        let order = ["key", "version", "mode", "first", "id", "effect", "max_batch", "select"];
        let given = order.into_iter().filter(|name| !fields[name].is_null() && fields[name] != json!([]));
        let show = |name: &str| fields[name].as_str().map_or_else(|| fields[name].to_string(), one_line);
        lines.push("contract:".into());
        lines.extend(given.map(|name| format!("  {name}: {}", show(name))));
        lines.push(match contract.needs == Grants::default() {
            true => "# The plugin needs no grants.".into(),
            false => {
                format!("# The plugin needs these grants:\n{}", definition::allow_lines(&contract.needs))
            }
        });
    }
    lines.push("imports:".into());
    lines.extend(compiled.imports().iter().map(|name| format!("  - {name}")));
    lines.join("\n")
}
