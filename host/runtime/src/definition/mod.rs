//! A pipeline's definition: its file and its plugin, as they were loaded at one moment.
//!
//! Loading needs no service. `checks.rs` then compares a definition with the store, Kafka and the registry.

mod binding;
mod checks;
mod http_checks;
mod plugin;
mod public_settings;
mod steps;
mod unused_start;
mod watched_files;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use keylane_config::{Config, Part, StartupError, pipeline_file, pipeline_files};
use keylane_core::Failure;
use keylane_core::engine::UserLimits;
use keylane_core::guard::held::Owner;
use keylane_core::guard::{LEASE_MARGIN, Rules};
use keylane_store::{Access, Connection};
use keylane_wasm::Plugin;
use tracing::Span;

pub use self::plugin::{allow_lines, bundled, bundled_names, wasm_runtime};
pub use self::steps::LoadedStep;
pub(crate) use self::watched_files::WatchedFiles;
use crate::decoding::Decoding;
use crate::registry::Registry;

pub struct PipelineDefinition {
    pub config: Config,
    pub plugin: Arc<Plugin>,
    /// The steps that `decoding` runs for `use`.
    pub steps: Vec<LoadedStep>,
    pub decoding: Arc<Decoding>,
    /// The files that it was loaded from.
    pub(crate) files: WatchedFiles,
}

impl PipelineDefinition {
    /// Loads files and folders, and reports the errors of all of them together.
    pub async fn load_all(paths: &[PathBuf], parts: &[Part]) -> Result<Vec<Self>, StartupError> {
        let mut definitions = Vec::<Self>::new();
        let mut errors = Vec::new();
        for file in pipeline_files(paths)? {
            match Self::load(&file, parts).await {
                Ok(new)
                    if let Some(old) = definitions.iter().find(|old| old.config.name == new.config.name) =>
                {
                    errors.push(StartupError::DuplicateName {
                        name: new.config.name,
                        first: old.config.path.clone(),
                        second: file,
                    });
                }
                Ok(definition) => definitions.push(definition),
                Err(error) => errors.push(error),
            }
        }
        StartupError::all(errors).map(|()| definitions)
    }

    pub async fn load(path: &Path, parts: &[Part]) -> Result<Self, StartupError> {
        let file = pipeline_file(path)?;
        let mut files = WatchedFiles::default();
        files.add(&file);
        Self::load_plugin(Config::read(&file, parts)?, &mut files).await?.check_grants()
    }

    /// Doesn't compare the plugin's needs with `allow`. This is for a command that opens no plugin instance.
    pub async fn load_without_grants(config: Config) -> Result<Self, StartupError> {
        Self::load_plugin(config.checked()?, &mut WatchedFiles::default()).await
    }

    /// Loads the same files as they are now. The settings that a reload can't change keep their present values, and
    /// the keys of those that have changed are returned too. With `is_restart`, `source` can change.
    /// `files` gets each file that was read, even if the load fails.
    pub(crate) async fn load_again(
        &self,
        parts: &[Part],
        is_restart: bool,
        files: &mut WatchedFiles,
    ) -> Result<(Self, Vec<&'static str>), StartupError> {
        files.add(&self.config.path);
        let mut config = Config::read(&self.config.path, parts)?.checked()?;
        let source = config.source.clone();
        let mut deferred = config.keep_fixed(&self.config);
        if is_restart {
            config.source = source;
            deferred.retain(|key| *key != "source");
        }
        Ok((Self::load_plugin(config, files).await?.check_grants()?, deferred))
    }

    async fn load_plugin(mut config: Config, files: &mut WatchedFiles) -> Result<Self, StartupError> {
        let steps = steps::load(wasm_runtime()?, &mut config, files).await;
        let Some(settings) = &config.plugin else { return Err(config.startup_error()) };
        let ((plugin, decoder), steps) =
            match (plugin::load(wasm_runtime()?, &config, settings, files).await, steps) {
                (Ok(plugin), Ok(steps)) => (plugin, steps),
                (plugin, steps) => {
                    config.file_errors.extend([plugin.err(), steps.err()].into_iter().flatten().flatten());
                    return Err(config.startup_error());
                }
            };
        if config.errors.max_version_jump.is_some() && !plugin.contract().has_integer_version() {
            let reason = "`errors.max_version_jump` needs a version that is one integer, and its contract has another kind";
            config.file_errors.push(settings.error(reason));
        }
        let registry = config.source.registry.clone().map(Registry::new).transpose();
        let registry = registry.map_err(|error| StartupError::Setup(format!("can't set up TLS: {error}")))?;
        let mut decoding = Decoding::new(decoder, registry);
        decoding.may_be_slow = !steps.is_empty();
        Ok(Self {
            config,
            plugin: Arc::new(plugin),
            steps,
            decoding: Arc::new(decoding),
            files: files.clone(),
        })
    }

    /// Refuses a plugin that needs more than `allow` grants. The file's other errors are reported with that one.
    pub fn check_grants(mut self) -> Result<Self, StartupError> {
        let needs = &self.plugin.contract().needs;
        // A bundled plugin needs only what its configuration names.
        if let Some(settings) = &self.config.plugin
            && bundled(&settings.name).is_none()
            && !self.config.allow.allows_all(needs)
        {
            let reason =
                format!("it needs more than `allow` grants. If you trust it, add:\n{}", allow_lines(needs));
            self.config.file_errors.push(settings.error(&reason));
        }
        Ok(Self { config: self.config.checked()?, ..self })
    }

    /// Log lines inside this span carry the pipeline's name.
    pub fn span(&self) -> Span {
        tracing::error_span!("pipeline", pipeline = %self.config.name)
    }

    /// For a `failure` that was found before any record was read.
    pub fn startup_error(&self, failure: Failure) -> StartupError {
        StartupError::check(&self.config.path, failure)
    }

    pub(crate) fn connection(&self, access: Access) -> Result<Connection, Failure> {
        crate::clients::connect(&self.config, access)
    }

    /// The guard's rules for an instance that makes its claims as `owner`.
    pub(crate) fn rules(&self, owner: Owner) -> Rules {
        let Config { limits, errors, .. } = &self.config;
        let lease = limits.call_timeout + LEASE_MARGIN;
        Rules {
            max_version_jump: errors.max_version_jump,
            ..Rules::new(self.plugin.contract(), errors.on_conflict, owner, lease)
        }
    }

    pub(crate) fn user_limits(&self) -> UserLimits {
        let Config { limits, errors, .. } = &self.config;
        UserLimits {
            buffer: limits.buffer,
            concurrency: limits.concurrency,
            interval: limits.interval,
            call_timeout: limits.call_timeout,
            max_attempts: errors.attempts,
            limits_jumps: errors.max_version_jump.is_some(),
            max_writers: self.config.store().map_or(1, |store| store.max_writers()),
        }
    }
}
