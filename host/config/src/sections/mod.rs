//! The keys of a pipeline's file. Each section is a struct, and each field's doc comment is the description that
//! editors show.
//!
//! A section's `build` or `check` method applies the rules that involve several keys.

mod allow;
mod errors;
mod filter;
mod http;
mod kafka;
mod limits;
mod oauth;
mod plugin;
mod proxy;
mod redis;
mod registry;
mod source;
mod store;
mod tls;
mod topics;
pub(crate) mod transform;

use schemars::JsonSchema;
use serde::Deserialize;

use self::allow::AllowSection;
pub use self::errors::Errors;
use self::http::HttpSection;
pub use self::limits::Limits;
pub use self::plugin::PluginConfig;
use self::plugin::PluginSection;
use self::redis::RedisSection;
pub use self::registry::RegistryAddress;
use self::source::SourceSection;
pub use self::source::{Source, Start};
use self::store::StoreSection;
pub use self::topics::Topics;
use self::transform::StepSection;
use crate::syntax::{Name, One};

/// Sections that can be written as the value of their main key alone, each with that key.
pub const SHORT_FORMS: &[(&str, &str)] = &[("source.schema_registry", "url"), ("http.proxy", "url")];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PipelineFile {
    /// Identifies the pipeline's guard rows and held records. It is also the default consumer group.
    #[serde(with = "One::<Name<100>>")]
    pub name: String,
    /// Where records come from.
    pub source: SourceSection,
    /// Steps that change each record, in order, before its key and version are read.
    pub transform: Vec<StepSection>,
    /// The database that holds the guard, and a transactional plugin's tables.
    pub store: StoreSection,
    /// The plugin that applies the records.
    pub plugin: PluginSection,
    /// What the plugin may use. A bundled plugin needs no grants.
    pub allow: AllowSection,
    /// Settings for the plugin's HTTP requests.
    pub http: HttpSection,
    /// Settings for the plugin's connections to Redis.
    pub redis: RedisSection,
    /// What happens to records that can't be applied.
    pub errors: Errors,
    /// Limits on memory, concurrency, rate and time.
    pub limits: Limits,
}
