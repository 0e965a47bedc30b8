//! From a file to a pipeline that is ready to run, as far as that can be told without any service.

use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use etcetera::BaseStrategy;
use keylane_config::{self as config, Config, ConfigError, Part, PluginConfig, StartupError};
use keylane_core::contract::Grants;
use keylane_formats::Decoder;
use keylane_wasm::{Compiled, LoadError, MAX_PLUGIN_BYTES, Plugin, Runtime};

use super::watch::Watched;
use super::{Monitor, Pipeline};
use crate::decoding::Decoding;
use crate::registry::Registry;

const BUNDLED: &[(&str, &[u8])] = &[
    ("table", include_bytes!("../../bundled/table.wasm")),
    ("webhook", include_bytes!("../../bundled/webhook.wasm")),
];

impl Pipeline {
    /// Loads files and folders, and reports the mistakes of all of them together.
    pub async fn load_all(paths: &[PathBuf], parts: &[Part]) -> Result<Vec<Self>, StartupError> {
        let (mut pipelines, mut refusals) = (Vec::<Self>::new(), Vec::new());
        for file in config::pipeline_files(paths)? {
            match Self::load(&file, parts).await {
                Ok(new)
                    if let Some(old) = pipelines.iter().find(|old| old.config.name == new.config.name) =>
                {
                    refusals.push(StartupError::DuplicateName {
                        name: new.config.name.clone(),
                        first: old.config.path.clone(),
                        second: file,
                    });
                }
                Ok(pipeline) => pipelines.push(pipeline),
                Err(error) => refusals.push(error),
            }
        }
        StartupError::all(refusals).map(|()| pipelines)
    }

    pub async fn load(path: &Path, parts: &[Part]) -> Result<Self, StartupError> {
        let (file, mut files) = (config::pipeline_file(path)?, Watched::default());
        files.add(&file);
        Self::with_plugin(Config::read(&file, parts)?, &mut files).await?.granted()
    }

    /// Whatever it needs, for a command that opens no instance.
    pub async fn load_ungranted(config: Config) -> Result<Self, StartupError> {
        Self::with_plugin(config.checked()?, &mut Watched::default()).await
    }

    /// Its files as they are now, but for the settings that can't change while it runs.
    pub(super) async fn load_again(&self, parts: &[Part], files: &mut Watched) -> Result<Self, StartupError> {
        files.add(&self.config.path);
        let mut config = Config::read(&self.config.path, parts)?.checked()?;
        for setting in config.keep_fixed(&self.config) {
            tracing::warn!("`{setting}` has changed, which takes effect only after a restart");
        }
        Self { monitor: Arc::clone(&self.monitor), ..Self::with_plugin(config, files).await? }.granted()
    }

    async fn with_plugin(mut config: Config, files: &mut Watched) -> Result<Self, StartupError> {
        let Some(settings) = &config.plugin else { return Err(config.startup_error()) };
        match load_plugin(runtime()?, &config, settings, files).await {
            Ok((plugin, decoder)) => {
                let registry = config.source.registry.clone().map(Registry::new).transpose();
                let registry =
                    registry.map_err(|error| StartupError::Setup(format!("can't set up TLS: {error}")))?;
                let (decoding, monitor) =
                    (Decoding::new(decoder, registry), Arc::new(Monitor::new(&config.name)));
                Ok(Self { config, plugin, decoding, monitor, files: files.clone() })
            }
            Err(mistakes) => {
                config.file_errors.extend(mistakes);
                Err(config.startup_error())
            }
        }
    }

    /// Refuses a plugin that needs more than is granted, together with any other mistakes.
    pub fn granted(mut self) -> Result<Self, StartupError> {
        let needs = &self.plugin.contract().needs;
        // A bundled plugin needs only what its configuration names.
        if let Some(settings) = &self.config.plugin
            && bundled(&settings.name).is_none()
            && !self.config.allow.allows_all(needs)
        {
            let why = format!("it needs more than is granted. If you trust it, add:\n{}", allow_lines(needs));
            self.config.file_errors.push(settings.error(&why));
        }
        Ok(Self { config: self.config.checked()?, ..self })
    }
}

pub fn bundled(name: &str) -> Option<&'static [u8]> {
    BUNDLED.iter().find(|(bundled, _)| bundled.eq_ignore_ascii_case(name)).map(|(_, wasm)| *wasm)
}

async fn load_plugin(
    runtime: &Arc<Runtime>,
    config: &Config,
    settings: &PluginConfig,
    files: &mut Watched,
) -> Result<(Plugin, Decoder), Vec<ConfigError>> {
    let refuse = |why: String| vec![settings.error(&why)];
    let wasm = match bundled(&settings.name) {
        Some(wasm) => wasm.to_vec(),
        None => {
            let path = config.path.with_file_name("").join(&settings.name);
            files.add(&path);
            config::read_bytes(&path, MAX_PLUGIN_BYTES).map_err(|error| {
                let names = BUNDLED.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
                refuse(format!(
                    "{error}. Name a bundled plugin ({names}), or a path from this file to a .wasm, such as `keylane plugin build` makes"
                ))
            })?
        }
    };
    let compiled = Compiled::new(runtime, wasm).await.map_err(|error| refuse(error.to_string()))?;
    let plugin = Plugin::load(compiled, settings.json.clone(), config.limits.plugin(), &config.tls)
        .await
        .map_err(|error| match error {
            LoadError::Unusable(why) => refuse(why),
            LoadError::Misconfigured(problems) if problems.is_empty() => {
                refuse("it refuses its configuration".into())
            }
            LoadError::Misconfigured(problems) => {
                problems.into_iter().map(|problem| settings.setting_error(problem)).collect()
            }
        })?;
    let decoder = Decoder::new(config.source.decoding.clone(), plugin.contract().clone());
    match decoder {
        Ok(decoder) => Ok((plugin, decoder)),
        // It would blame the default that stands in for a mistyped format.
        Err(_) if config.has_invalid_format() => Err(Vec::new()),
        Err(problem) => Err(vec![settings.setting_error(problem)]),
    }
}

pub fn allow_lines(needs: &Grants) -> String {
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

/// The process's one engine. Without a usable cache, plugins are just compiled on every start.
pub fn runtime() -> Result<&'static Arc<Runtime>, StartupError> {
    static RUNTIME: LazyLock<Result<Arc<Runtime>, LoadError>> = LazyLock::new(|| {
        let cached = cache_folder().and_then(|folder| Runtime::new(Some(&folder)).ok());
        cached.map_or_else(|| Runtime::new(None), Ok).map(Arc::new)
    });
    RUNTIME.as_ref().map_err(|error| StartupError::Setup(error.to_string()))
}

/// The cache holds native code, so it is used only if nobody else can get into it.
fn cache_folder() -> Option<PathBuf> {
    let folder = etcetera::choose_base_strategy().ok()?.cache_dir().join("keylane");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    let private = folder.metadata().ok()?.permissions().mode() & 0o077 == 0;
    private.then_some(folder)
}
