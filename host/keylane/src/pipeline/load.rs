//! From a file to a pipeline that is ready to run, as far as that can be told without any service.

use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;
use keylane_core::contract::Grants;
use keylane_formats::Decoder;
use keylane_wasm::{LoadError, MAX_PLUGIN_BYTES, Plugin, Runtime};

use super::Pipeline;
use crate::Refusal;
use crate::config::{self, Config, Mistake, Part, PluginConfig};

const BUNDLED: &[(&str, &[u8])] = &[
    ("table", include_bytes!("../../bundled/table.wasm")),
    ("webhook", include_bytes!("../../bundled/webhook.wasm")),
];

impl Pipeline {
    /// Loads files and folders, and reports the mistakes of all of them together.
    pub async fn load_all(paths: &[PathBuf], parts: &[Part]) -> Result<Vec<Self>, Refusal> {
        let runtime = runtime()?;
        let (mut pipelines, mut refusals) = (Vec::<Self>::new(), Vec::new());
        for file in config::pipeline_files(paths)? {
            match Self::load_with(&runtime, &file, parts).await {
                Ok(new)
                    if let Some(old) = pipelines.iter().find(|old| old.config.name == new.config.name) =>
                {
                    let (first, name) = (old.config.path.display(), &new.config.name);
                    refusals.push(format!(
                        "{first} and {} are both named `{name}`, and would share guard rows",
                        file.display()
                    ));
                }
                Ok(pipeline) => pipelines.push(pipeline),
                Err(Refusal(why)) => refusals.push(why),
            }
        }
        if refusals.is_empty() { Ok(pipelines) } else { Err(Refusal(refusals.join("\n"))) }
    }

    pub async fn load(path: &Path, parts: &[Part]) -> Result<Self, Refusal> {
        Self::load_with(&runtime()?, &config::pipeline_file(path)?, parts).await
    }

    async fn load_with(runtime: &Arc<Runtime>, file: &Path, parts: &[Part]) -> Result<Self, Refusal> {
        let mut config = Config::read(file, parts)?;
        let Some(settings) = &config.plugin else { return Err(config.refusal()) };
        match load_plugin(runtime, &config, settings).await {
            Ok((plugin, decoder)) => Ok(Self { config: config.checked()?, plugin, decoder }),
            Err(mistakes) => {
                config.mistakes.extend(mistakes);
                Err(config.refusal())
            }
        }
    }
}

async fn load_plugin(
    runtime: &Arc<Runtime>,
    config: &Config,
    settings: &PluginConfig,
) -> Result<(Plugin, Decoder), Vec<Mistake>> {
    let refuse =
        |why: String| vec![Mistake::new(settings.line, format!("the plugin `{}`: {why}", settings.name))];
    let bundled = BUNDLED.iter().find(|(name, _)| name.eq_ignore_ascii_case(&settings.name));
    let wasm = match bundled {
        Some((_, wasm)) => wasm.to_vec(),
        None => config::read_bytes(&config.path.with_file_name("").join(&settings.name), MAX_PLUGIN_BYTES)
            .map_err(|error| {
                let names: Vec<&str> = BUNDLED.iter().map(|(name, _)| *name).collect();
                refuse(format!(
                    "{error}. Name a bundled plugin ({}), or a path from this file to a .wasm",
                    names.join(", ")
                ))
            })?,
    };
    let plugin = Plugin::load(runtime, wasm, settings.json.clone(), config.limits.plugin, &config.tls)
        .await
        .map_err(|error| match error {
            LoadError::Unusable(why) => refuse(why),
            LoadError::Misconfigured(problems) if problems.is_empty() => {
                refuse("it refuses its configuration".into())
            }
            LoadError::Misconfigured(problems) => {
                problems.into_iter().map(|problem| settings.locate(problem)).collect()
            }
        })?;
    // A bundled plugin needs only what its configuration names.
    if bundled.is_none() && !config.allow.cover(&plugin.contract().needs) {
        return Err(refuse(format!(
            "it needs more than is granted. If you trust it, add:\n{}",
            allow_lines(&plugin.contract().needs)
        )));
    }
    let decoder = Decoder::new(config.source.format, config.source.tombstones, plugin.contract().clone());
    Ok((plugin, decoder.map_err(|problem| vec![settings.locate(problem)])?))
}

fn allow_lines(needs: &Grants) -> String {
    let lists = [("tables", &needs.tables), ("hosts", &needs.hosts)]
        .into_iter()
        .filter(|(_, names)| !names.is_empty());
    let lists = lists.map(|(key, names)| format!("\n  {key}: {}", serde_json::Value::from(names.as_slice())));
    ["allow:".to_owned()]
        .into_iter()
        .chain(lists)
        .chain(needs.raw_sql.then(|| "\n  raw_sql: true".to_owned()))
        .collect()
}

/// Without a usable cache, plugins are just compiled on every start.
fn runtime() -> Result<Arc<Runtime>, Refusal> {
    let cached = cache_folder().and_then(|folder| Runtime::new(Some(&folder)).ok());
    cached.map_or_else(|| Runtime::new(None), Ok).map(Arc::new).map_err(|error| Refusal(error.to_string()))
}

/// The cache holds native code, so it is used only if nobody else can get into it.
fn cache_folder() -> Option<PathBuf> {
    let folder = etcetera::choose_base_strategy().ok()?.cache_dir().join("keylane");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    let private = folder.metadata().ok()?.permissions().mode() & 0o077 == 0;
    private.then_some(folder)
}
