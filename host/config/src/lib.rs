//! A pipeline's YAML file. docs/reference/configuration.md describes each key.

mod expand;
mod files;
mod filter;
mod registry;
mod schema;
mod section;
mod source;
#[cfg(test)]
mod tests;
pub mod time;
mod topics;
mod yaml;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use files::{is_yaml, pipeline_file, pipeline_files, read_bytes, read_text};
use keylane_core::contract::{Grants, Problem};
use keylane_core::guard::OnConflict;
use keylane_store::{Access, Address, Connection};
use keylane_wasm::Tls;
pub use registry::RegistryAddress;
pub use schema::schema;
pub use source::{Source, Start};
pub use topics::Topics;

use self::expand::Expander;
use self::section::{Reader, Section};

const DAY: Duration = Duration::from_secs(86_400);

/// Reading stops at so many, since the file is then hardly a pipeline.
const MAX_MISTAKES: usize = 100;

/// An error from before anything was read or changed. It gives exit code 2, and any other gives 1.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartupError(pub String);

/// The parts of a file that a command uses. The variables of the others needn't be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Kafka,
    Store,
    Plugin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    pub line: usize,
    pub message: String,
}

pub struct Config {
    pub path: PathBuf,
    pub name: String,
    pub source: Source,
    store: Option<Address>,
    pub keep_receipts: Duration,
    /// `None` if it has mistakes, or wasn't asked for.
    pub plugin: Option<PluginConfig>,
    pub allow: Grants,
    pub tls: Tls,
    pub errors: Errors,
    pub limits: Limits,
    /// The fields above have defaults in their place.
    pub mistakes: Vec<ConfigError>,
}

pub struct PluginConfig {
    /// A bundled plugin's name, or a path from the pipeline's folder.
    pub name: String,
    pub line: usize,
    /// `plugin.config` as JSON.
    pub json: String,
    config_line: usize,
    setting_lines: Vec<(String, usize)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Errors {
    pub attempts: u32,
    pub max_held: u64,
    pub on_conflict: OnConflict,
    pub dead_letter_topic: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub buffer: usize,
    pub concurrency: Option<usize>,
    /// `rate`, as the time between two records.
    pub interval: Option<Duration>,
    pub plugin: keylane_wasm::Limits,
}

impl Config {
    /// Fails only if the file is not YAML. Any other mistake is left in `mistakes`, for more to join it.
    pub fn read(path: &Path, parts: &[Part]) -> Result<Self, StartupError> {
        let text =
            files::read_text(path).map_err(|error| StartupError(format!("{}: {error}", path.display())))?;
        Self::parse(path, &text, parts, &|name| std::env::var(name).ok())
    }

    fn parse(
        path: &Path,
        text: &str,
        parts: &[Part],
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, StartupError> {
        Self::parse_with(
            &Reader::new(Expander::new(path.parent().unwrap_or(path), variable)),
            path,
            text,
            parts,
        )
    }

    fn parse_with(
        reader: &Reader<'_>,
        path: &Path,
        text: &str,
        parts: &[Part],
    ) -> Result<Self, StartupError> {
        let root = yaml::parse(text).map_err(|mistake| refusal(path, vec![mistake]))?;
        let (folder, mut top) = (path.parent().unwrap_or(path), Section::new(reader, "", root));
        let name =
            top.require("name", "user-profiles").parse("name", |text| name(text, 100)).unwrap_or_default();
        let source = Source::read(top.section("source"), &name, parts.contains(&Part::Kafka));
        let mut store = top.section("store");
        let mut config = Self {
            path: path.to_owned(),
            keep_receipts: (store.duration(
                "keep_receipts",
                Duration::from_secs(1)..=3_650 * DAY,
                "from 1s to 3650d",
            ))
            .unwrap_or(14 * DAY),
            store: read_store(store, folder, parts),
            tls: if parts.contains(&Part::Plugin) {
                read_tls(top.section("http"))
            } else {
                top.skip(&["http"]);
                Tls::default()
            },
            plugin: PluginConfig::read(top.section("plugin"), reader, parts),
            allow: read_allow(top.section("allow")),
            errors: Errors::read(top.section("errors"), &source),
            limits: Limits::read(top.section("limits")),
            mistakes: Vec::new(),
            name,
            source,
        };
        drop(top);
        config.mistakes = reader.mistakes.take();
        Ok(config)
    }

    /// Reports all the mistakes at once, if there are any.
    pub fn checked(self) -> Result<Self, StartupError> {
        if self.mistakes.is_empty() { Ok(self) } else { Err(self.refusal()) }
    }

    pub fn is_mistaken(&self, key: &str) -> bool {
        self.mistakes.iter().any(|mistake| mistake.message.starts_with(&format!("`{key}`")))
    }

    pub fn refusal(&self) -> StartupError {
        refusal(&self.path, self.mistakes.clone())
    }

    /// Takes from `running` the settings that a reload can't change. Returns those that differed.
    pub fn keep_fixed(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(new: &mut T, old: &T) -> bool {
            std::mem::replace(new, old.clone()) != *old
        }
        let settings = [
            ("name", keep(&mut self.name, &running.name)),
            ("source", keep(&mut self.source, &running.source)),
            ("store.url", keep(&mut self.store, &running.store)),
            ("store.keep_receipts", keep(&mut self.keep_receipts, &running.keep_receipts)),
        ];
        settings.into_iter().filter_map(|(name, differed)| differed.then_some(name)).collect()
    }

    pub fn store(&self) -> Result<&Address, StartupError> {
        self.store
            .as_ref()
            .ok_or_else(|| refusal(&self.path, vec![ConfigError::new(1, "`store.url` is missing")]))
    }

    pub fn connection(&self, access: Access) -> Result<Connection, StartupError> {
        Ok(Connection::new(self.store()?.clone(), access, self.limits.plugin.call_timeout))
    }
}

impl ConfigError {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

fn refusal(path: &Path, mut mistakes: Vec<ConfigError>) -> StartupError {
    mistakes.sort_by_key(|mistake| mistake.line);
    let lines =
        mistakes.iter().map(|ConfigError { line, message }| format!("{}:{line}: {message}", path.display()));
    let more = if mistakes.len() >= MAX_MISTAKES { ", and there may be more" } else { "" };
    let heading = (mistakes.len() > 1).then(|| format!("{} mistakes{more}", mistakes.len()));
    StartupError(heading.into_iter().chain(lines).collect::<Vec<_>>().join("\n"))
}

/// Kafka's rule for a topic's name, which suits a pipeline's too.
fn name(text: &str, max_length: usize) -> Result<String, String> {
    let text = text.trim();
    let valid = (1..=max_length).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    valid
        .then(|| text.to_owned())
        .ok_or_else(|| format!("a name has 1 to {max_length} letters, digits, dots, dashes or underscores"))
}

fn any_text(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_owned())
}

fn read_store(mut section: Section<'_>, folder: &Path, parts: &[Part]) -> Option<Address> {
    if !parts.contains(&Part::Store) {
        section.skip(&["url"]);
        return None;
    }
    section
        .require("url", "mysql://user:password@host:3306/database")
        .parse("url", |url| Address::parse(url, folder))
}

fn read_tls(mut section: Section<'_>) -> Tls {
    let mut tls = Tls::default();
    section.parse("ca", |pem| tls.trust(pem));
    if section.line_of("certificate").or(section.line_of("key")).is_some() {
        section.require("certificate", "${file:client.pem}").require("key", "${file:client.key}");
    }
    let chain = section.parse("certificate", any_text);
    section.parse("key", |key| chain.map_or(Ok(()), |chain| tls.identify(&chain, key)));
    tls
}

/// Records a second, or with `/s`, `/min` or `/h`. Returns the time between two.
fn rate(text: &str) -> Result<Duration, &'static str> {
    let text = text.to_lowercase().replace('_', "");
    let (count, unit) = text.split_once('/').unwrap_or((&text, "s"));
    let seconds = match unit.trim() {
        "s" | "sec" | "second" => Some(1.0),
        "m" | "min" | "minute" => Some(60.0),
        "h" | "hour" => Some(3_600.0),
        _ => None,
    };
    let interval = seconds.zip(count.trim().parse::<f64>().ok()).map(|(seconds, count)| seconds / count);
    (interval.filter(|seconds| (1e-7..=3_600.0).contains(seconds)).map(Duration::from_secs_f64)).ok_or(
        "it must be records a second, such as 500, or with a unit, such as 100/min; from 1/h to 10000000/s",
    )
}

fn read_allow(mut section: Section<'_>) -> Grants {
    Grants {
        tables: section.list("tables", any_text),
        hosts: section.list("hosts", any_text),
        raw_sql: section.flag("raw_sql").unwrap_or(false),
    }
}

impl PluginConfig {
    fn read(mut section: Section<'_>, reader: &Reader<'_>, parts: &[Part]) -> Option<Self> {
        if !parts.contains(&Part::Plugin) {
            section.skip(&["use", "config"]);
            return None;
        }
        let earlier = reader.mistakes.borrow().len();
        let line = section.line_of("use").unwrap_or(section.line);
        let name = section.require("use", "table").parse("use", any_text);
        let config = section.section("config");
        let (config_line, (json, setting_lines)) = (config.line, config.into_json());
        let name = name.filter(|_| reader.mistakes.borrow().len() == earlier)?;
        Some(Self { name, line, json, config_line, setting_lines })
    }

    /// A mistake of the plugin as a whole.
    pub fn blame(&self, why: &str) -> ConfigError {
        ConfigError::new(self.line, format!("the plugin `{}`: {why}", self.name))
    }

    /// Places a problem of the plugin's on the line that it is about.
    pub fn locate(&self, Problem { setting, message }: Problem) -> ConfigError {
        let is_it = |(name, _): &&(String, usize)| {
            setting.as_ref().is_some_and(|setting| setting.eq_ignore_ascii_case(name))
        };
        let line = self.setting_lines.iter().find(is_it).map_or(self.config_line, |(_, line)| *line);
        ConfigError::new(line, format!("`plugin.config`: {message}"))
    }
}

impl Errors {
    fn read(mut section: Section<'_>, source: &Source) -> Self {
        Self {
            dead_letter_topic: section.parse("dead_letter_topic", |text| match name(text, 249)? {
                topic if source.topics.include(&topic) => {
                    Err("the pipeline reads that topic, and would hold its own copies".to_owned())
                }
                topic => Ok(topic),
            }),
            attempts: section.number("attempts", 1..=1_000).unwrap_or(5),
            max_held: section.number("max_held", 1..=1_000_000_000).unwrap_or(100_000).into(),
            on_conflict: section
                .choice("on_conflict", &[("hold", OnConflict::Hold), ("skip", OnConflict::Skip)])
                .unwrap_or_default(),
        }
    }
}

impl Limits {
    pub const DEFAULT_PLUGIN: keylane_wasm::Limits =
        keylane_wasm::Limits { memory: 256 << 20, call_timeout: Duration::from_secs(30) };

    fn read(mut section: Section<'_>) -> Self {
        let timeouts = Duration::from_millis(100)..=Duration::from_secs(3_600);
        Self {
            buffer: section.size("buffer", 1..=65_536).unwrap_or(64 << 20),
            concurrency: section.number("concurrency", 1..=1_024).map(|calls| calls as usize),
            interval: section.parse("rate", rate),
            plugin: keylane_wasm::Limits {
                memory: section.size("plugin_memory", 2..=4_096).unwrap_or(Self::DEFAULT_PLUGIN.memory),
                call_timeout: section
                    .duration("call_timeout", timeouts, "from 100ms to 1h")
                    .unwrap_or(Self::DEFAULT_PLUGIN.call_timeout),
            },
        }
    }
}
