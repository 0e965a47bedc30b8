//! `keylane plugin inspect`.

use std::path::Path;

use keylane_config::{self as config, Limits, StartupError};
use keylane_core::Contract;
use keylane_core::contract::{Effect, Grants, Mode};
use keylane_core::text::one_line;
use keylane_runtime::definition::{self, PipelineDefinition};
use keylane_wasm::{Compiled, LoadError, MAX_PLUGIN_BYTES, Plugin, Tls};
use serde_json::{Value, json};

use super::{read_config, refuse, stale_project};
use crate::console;

pub async fn inspect(path: &Path, config: Option<String>, json: bool) -> anyhow::Result<()> {
    let is_pipeline = path.is_dir() || config::is_yaml(path);
    let (compiled, contract) = match config {
        Some(_) if is_pipeline => {
            return Err(refuse(path, "--config is for a .wasm; a pipeline has its own").into());
        }
        None if is_pipeline => {
            let config = read_config(path)?;
            if stale_project(&config).is_some() {
                tracing::warn!(
                    "the plugin is missing, or its folder has changed since it was built; `keylane plugin build` builds it"
                );
            }
            let PipelineDefinition { plugin, .. } = PipelineDefinition::load_without_grants(config).await?;
            (plugin.compiled().clone(), Some(plugin.contract().clone()))
        }
        config => load_alone(path, config).await?,
    };
    let facts = json!({
        "hash": compiled.hash(),
        "contract": contract.as_ref().map(describe),
        "needs": contract.as_ref().map(|contract| {
            let Grants { tables, raw_sql, hosts } = &contract.needs;
            json!({ "tables": tables, "raw_sql": raw_sql, "hosts": hosts })
        }),
        "imports": compiled.imports(),
    });
    Ok(if json { console::print(facts) } else { console::print(report(&compiled, contract.as_ref())) }?)
}

/// A plugin that wants settings, and is given none, has no contract to show.
async fn load_alone(
    file: &Path,
    config: Option<String>,
) -> Result<(Compiled, Option<Contract>), StartupError> {
    let wasm = match file.to_str().and_then(definition::bundled) {
        Some(wasm) => wasm.to_vec(),
        None => config::read_bytes(file, MAX_PLUGIN_BYTES).map_err(|error| refuse(file, error))?,
    };
    let compiled =
        Compiled::new(definition::wasm_runtime()?, wasm).await.map_err(|error| refuse(file, error))?;
    let settings = config.clone().unwrap_or_else(|| "{}".into());
    match Plugin::load(compiled.clone(), settings, Limits::default().plugin(), &Tls::default()).await {
        Ok(plugin) => Ok((compiled, Some(plugin.contract().clone()))),
        Err(LoadError::Unusable(why)) => Err(refuse(file, why)),
        Err(LoadError::Misconfigured(problems)) => {
            let why = problems.into_iter().map(|problem| problem.message).collect::<Vec<_>>().join("; ");
            if config.is_some() {
                return Err(refuse(file, why));
            }
            tracing::warn!(
                "it has no contract without settings, so name its pipeline or give --config: {why}"
            );
            Ok((compiled, None))
        }
    }
}

fn describe(contract: &Contract) -> Value {
    let terms = contract.to_stored();
    json!({
        "key": terms.key,
        "version": terms.version,
        "mode": terms.mode,
        "id": terms.id,
        "first": (contract.mode == Mode::Sequence).then_some(contract.first),
        "effect": if contract.effect == Effect::External { "external" } else { "transactional" },
        "max_batch": contract.max_batch,
        "select": contract.select.iter().map(ToString::to_string).collect::<Vec<_>>(),
    })
}

/// As YAML, so that the `allow` lines can be pasted into a pipeline.
fn report(compiled: &Compiled, contract: Option<&Contract>) -> String {
    let mut lines = vec![format!("hash: {}", compiled.hash())];
    if let Some(contract) = contract {
        let terms = describe(contract);
        let order = ["key", "version", "mode", "first", "id", "effect", "max_batch", "select"];
        let given = order.into_iter().filter(|name| !terms[name].is_null() && terms[name] != json!([]));
        let show = |name: &str| terms[name].as_str().map_or_else(|| terms[name].to_string(), one_line);
        lines.push("contract:".into());
        lines.extend(given.map(|name| format!("  {name}: {}", show(name))));
        lines.push(match contract.needs == Grants::default() {
            true => "# It needs nothing.".into(),
            false => format!("# It needs:\n{}", definition::allow_lines(&contract.needs)),
        });
    }
    lines.push("imports:".into());
    lines.extend(compiled.imports().iter().map(|name| format!("  - {name}")));
    lines.join("\n")
}
