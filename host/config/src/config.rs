//! A pipeline's settings, as the rest of keylane uses them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use keylane_core::contract::Grants;
use keylane_core::transform::Transform;
use keylane_core::zones::Zones;
use keylane_store::{Access, Address, Connection};
use keylane_wasm::{HttpSettings, RedisSettings};

use crate::error::{ConfigError, ConfigErrorKind, StartupError};
use crate::files;
use crate::reader::{Reader, Variables, yaml};
use crate::sections::{self, Errors, Limits, PipelineFile, PluginConfig, SHORT_FORMS, Source};

/// A part of the file that only some commands use. A command doesn't read the keys of the other parts, so their
/// variables don't have to be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Kafka,
    Store,
    Plugin,
    /// How the plugin's requests reach the network: the sections `http` and `redis`.
    Http,
}

impl Part {
    pub const ALL: &[Self] = &[Self::Kafka, Self::Store, Self::Plugin, Self::Http];

    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Kafka => &[
                "source.brokers",
                "source.topics",
                "source.topic_pattern",
                "source.group",
                "source.kafka",
                "source.schema_registry",
            ],
            Self::Store => &["store.url"],
            Self::Plugin => &["plugin.use", "plugin.config", "transform"],
            Self::Http => &["http", "redis"],
        }
    }
}

pub struct Config {
    pub path: PathBuf,
    pub name: String,
    pub source: Source,
    /// It has no steps if the section has errors, or if the command doesn't use [`Part::Plugin`].
    pub transform: Transform,
    store: Option<Address>,
    pub keep_receipts: Duration,
    pub zones: Zones,
    /// `None` if the section has errors, or if the command doesn't use [`Part::Plugin`].
    pub plugin: Option<PluginConfig>,
    pub allow: Grants,
    /// For the plugin's HTTP requests.
    pub http: HttpSettings,
    pub redis: RedisSettings,
    pub errors: Errors,
    pub limits: Limits,
    /// The errors found so far. A key that has an error has its default value in the fields above.
    pub file_errors: Vec<ConfigError>,
    has_invalid_format: bool,
}

impl Config {
    /// Fails only if the file can't be read as YAML. Other errors are left in `file_errors`, so that the caller can
    /// add the plugin's errors and report all of them together with [`Self::checked`].
    pub fn read(path: &Path, parts: &[Part]) -> Result<Self, StartupError> {
        let text = files::read_text(path).map_err(|error| StartupError::file(path, error))?;
        Self::parse(path, &text, parts, &|name| std::env::var(name).ok())
    }

    /// Like [`Self::read`], for a text that is not in a file, and with the caller's own variables.
    pub fn parse(
        path: &Path,
        text: &str,
        parts: &[Part],
        variables: Variables<'_>,
    ) -> Result<Self, StartupError> {
        let mut document = yaml::parse(text).map_err(|error| StartupError::config(path, vec![error]))?;
        for unused in Part::ALL.iter().filter(|part| !parts.contains(part)) {
            unused.keys().iter().for_each(|key| document.clear(key));
        }
        for (key, main_key) in SHORT_FORMS {
            document.wrap_in_mapping(key, main_key);
        }

        let folder = path.parent().unwrap_or(path);
        let reader = Reader::new(&document, folder, variables);
        let PipelineFile { name, source, transform, store, plugin, allow, http, redis, errors, limits } =
            reader.deserialize();
        let root = reader.root();
        root.require("name", "user-profiles");
        if parts.contains(&Part::Kafka) {
            source.require_kafka_keys(&root.child("source"));
        }
        if parts.contains(&Part::Store) {
            root.child("store").require("url", "mysql://user:password@host:3306/database");
        }
        if parts.contains(&Part::Plugin) {
            root.child("plugin").require("use", "table");
        }
        let default_group = if parts.contains(&Part::Kafka) { name.as_str() } else { "" };
        let zones = Zones::new(source.time_zone.clone(), store.time_zone.clone(), source.ambiguous_times);
        let source = source.build(&root.child("source"), default_group);
        errors.check(&root.child("errors"), &source.topics);
        Ok(Self {
            path: path.to_owned(),
            name,
            source,
            transform: sections::transform::build(&root.child("transform"), transform),
            store: store.address(&root.child("store"), folder),
            keep_receipts: store.keep_receipts,
            zones,
            plugin: plugin.build(&root.child("plugin")),
            allow: allow.into(),
            http: http.build(&root.child("http")),
            redis: redis.build(&root.child("redis")),
            errors,
            limits,
            has_invalid_format: ["format", "key_format"]
                .iter()
                .any(|key| root.child("source").has_error(key)),
            file_errors: reader.take_errors(),
        })
    }

    /// Fails with all of the file's errors, if there are any.
    pub fn checked(self) -> Result<Self, StartupError> {
        if self.file_errors.is_empty() { Ok(self) } else { Err(self.startup_error()) }
    }

    pub fn startup_error(&self) -> StartupError {
        StartupError::config(&self.path, self.file_errors.clone())
    }

    /// Whether `source.format` or `source.key_format` has an error. `source.decoding` then has a default that the
    /// user didn't choose, so a check against it would report a false error.
    pub fn has_invalid_format(&self) -> bool {
        self.has_invalid_format
    }

    /// Copies from `running` the settings that a reload can't change. Returns the keys of those that differed.
    pub fn keep_fixed(&mut self, running: &Self) -> Vec<&'static str> {
        fn restore<T: Clone + PartialEq>(new: &mut T, old: &T) -> bool {
            std::mem::replace(new, old.clone()) != *old
        }
        let settings = [
            ("name", restore(&mut self.name, &running.name)),
            ("source", restore(&mut self.source, &running.source)),
            ("store.url", restore(&mut self.store, &running.store)),
            ("store.keep_receipts", restore(&mut self.keep_receipts, &running.keep_receipts)),
            ("time_zone", restore(&mut self.zones, &running.zones)),
        ];
        settings.into_iter().filter_map(|(key, differed)| differed.then_some(key)).collect()
    }

    pub fn store(&self) -> Result<&Address, StartupError> {
        self.store.as_ref().ok_or_else(|| {
            let kind = ConfigErrorKind::MissingKey { key: "store.url".into(), example: None };
            StartupError::config(&self.path, vec![ConfigError { line: 1, kind }])
        })
    }

    pub fn connection(&self, access: Access) -> Result<Connection, StartupError> {
        Ok(Connection::new(self.store()?.clone(), access, self.limits.call_timeout))
    }
}
