//! Finds, compiles and configures a pipeline's plugin.

use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use etcetera::BaseStrategy;
use keylane_config::{Config, ConfigError, MAX_ERRORS, PluginConfig, StartupError, read_bytes};
use keylane_core::contract::Grants;
use keylane_core::secret::has_credentials;
use keylane_formats::Decoder;
use keylane_wasm::{Compiled, LoadError, MAX_PLUGIN_BYTES, Plugin, Runtime};

use super::WatchedFiles;

/// The plugins inside the binary, by name. `scripts/build-plugins` builds these files.
const BUNDLED: &[(&str, &[u8])] = &[
    ("table", include_bytes!("../../bundled/table.wasm")),
    ("webhook", include_bytes!("../../bundled/webhook.wasm")),
    ("elasticsearch", ELASTICSEARCH),
    ("opensearch", ELASTICSEARCH),
    ("redis", REDIS),
    ("valkey", REDIS),
];

const ELASTICSEARCH: &[u8] = include_bytes!("../../bundled/elasticsearch.wasm");
const REDIS: &[u8] = include_bytes!("../../bundled/redis.wasm");

pub fn bundled_names() -> impl Iterator<Item = &'static str> {
    BUNDLED.iter().map(|(name, _)| *name)
}

pub fn bundled(name: &str) -> Option<&'static [u8]> {
    BUNDLED.iter().find(|(bundled, _)| bundled.eq_ignore_ascii_case(name)).map(|(_, wasm)| *wasm)
}

/// Returns the plugin, and a decoder for its contract.
pub(super) async fn load(
    runtime: &Arc<Runtime>,
    config: &Config,
    settings: &PluginConfig,
    files: &mut WatchedFiles,
) -> Result<(Plugin, Decoder), Vec<ConfigError>> {
    let refuse = |reason: String| vec![settings.error(&reason)];
    let wasm = read_wasm(config, settings, files).map_err(refuse)?;
    let compiled = Compiled::new(runtime, wasm).await.map_err(|error| refuse(error.to_string()))?;
    let plugin = match Plugin::load(
        compiled,
        settings.json.clone(),
        config.limits.plugin(),
        &config.http,
        &config.redis,
    )
    .await
    {
        Ok(plugin) => plugin.with_zones(config.zones.clone()),
        Err(LoadError::Unusable(reason)) => return Err(refuse(settings.masked(&reason))),
        Err(LoadError::Misconfigured(problems)) if problems.is_empty() => {
            return Err(refuse("it refuses its configuration".into()));
        }
        Err(LoadError::Misconfigured(problems)) => {
            return Err(problems
                .into_iter()
                .take(MAX_ERRORS)
                .map(|problem| settings.setting_error(problem))
                .collect());
        }
    };
    let Grants { tables, hosts, .. } = &plugin.contract().needs;
    if tables.iter().chain(hosts).any(|name| has_credentials(name)) {
        return Err(refuse(
            "the name of one of its tables or hosts seems to have a password or a token".into(),
        ));
    }
    let plan = match Decoder::plan(config.source.decoding.format, plugin.contract(), config.transform.clone())
    {
        Ok(plan) => plan,
        Err(_) if config.has_invalid_format() => return Err(Vec::new()),
        Err(problem) => return Err(vec![problem.into()]),
    };
    match Decoder::with_plan(config.source.decoding.clone(), plugin.contract().clone(), plan) {
        Ok(decoder) => Ok((plugin, decoder)),
        // The problem is with the default format, which stands in for a mistyped one. That error is already reported.
        Err(_) if config.has_invalid_format() => Err(Vec::new()),
        Err(problem) => Err(vec![settings.setting_error(problem)]),
    }
}

fn read_wasm(config: &Config, settings: &PluginConfig, files: &mut WatchedFiles) -> Result<Vec<u8>, String> {
    if let Some(wasm) = bundled(&settings.name) {
        return Ok(wasm.to_vec());
    }
    let path = config.path.with_file_name("").join(&settings.name);
    files.add(&path);
    read_bytes(&path, MAX_PLUGIN_BYTES).map_err(|error| {
        let names = bundled_names().collect::<Vec<_>>().join(", ");
        format!(
            "{error}. Name a bundled plugin ({names}), or a path from this file to a .wasm, such as `keylane plugin \
             build` makes"
        )
    })
}

/// The `allow` section of a pipeline's file that grants these `needs`.
pub fn allow_lines(needs: &Grants) -> String {
    let mut lines = vec!["allow:".to_owned()];
    for (key, names) in [("tables", &needs.tables), ("hosts", &needs.hosts), ("redis", &needs.redis)] {
        if !names.is_empty() {
            lines.push(format!("  {key}: {}", serde_json::Value::from(names.as_slice())));
        }
    }
    if needs.raw_sql {
        lines.push("  raw_sql: true".to_owned());
    }
    if needs.ddl {
        lines.push("  ddl: true".to_owned());
    }
    lines.join("\n")
}

/// The process's one WebAssembly runtime. Without a usable cache folder, plugins are compiled on every start.
pub fn wasm_runtime() -> Result<&'static Arc<Runtime>, StartupError> {
    static RUNTIME: LazyLock<Result<Arc<Runtime>, LoadError>> = LazyLock::new(|| {
        let cached = cache_folder().and_then(|folder| Runtime::new(Some(&folder)).ok());
        cached.map_or_else(|| Runtime::new(None), Ok).map(Arc::new)
    });
    RUNTIME.as_ref().map_err(|error| StartupError::Setup(error.to_string()))
}

/// The cache holds native code, so it is used only if no other user can access it.
fn cache_folder() -> Option<PathBuf> {
    let folder = etcetera::choose_base_strategy().ok()?.cache_dir().join("keylane");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    let is_private = folder.metadata().ok()?.permissions().mode() & 0o077 == 0;
    is_private.then_some(folder)
}
