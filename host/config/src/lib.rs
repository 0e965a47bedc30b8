//! Reads and checks a pipeline's YAML file. docs/reference/configuration.md describes each key.
//!
//! | module | job |
//! | --- | --- |
//! | `sections` | The file's keys, as serde structs, and the rules that involve several keys. |
//! | `syntax` | How a value is written: a size, a duration, a number in a range, one of several words. |
//! | `reader` | Parses the YAML, expands `${…}`, fills the structs, and collects every error with its line. |
//! | `masking` | Keeps secrets out of the errors that name a key or repeat a plugin's words. |
//! | `schema` | Derives the JSON Schema from the same structs. |
//!
//! # Adding a key
//!
//! Add a field to its section's struct. The field's doc comment is its description in the schema, and the
//! struct's `Default` has its default.
//!
//! ```text
//! /// Holds a record whose version is this much higher than the key's applied version.
//! #[serde(with = "One::<Integer<u64, 1, 1_000_000_000>>")]
//! pub max_version_jump: Option<u64>,
//! ```
//!
//! A string, boolean, number, list, enum or struct needs no attribute; `serde(flatten)` and `serde(untagged)` are not
//! supported. If a command that doesn't use the key must work without the key's variables, list it in [`Part`].

mod config;
mod error;
mod files;
mod masking;
mod reader;
mod schema;
mod sections;
#[cfg(test)]
mod step_tests;
mod syntax;
#[cfg(test)]
mod tests;
pub mod time;

pub use config::{Config, Part};
pub use error::{ConfigError, ConfigErrorKind, MAX_ERRORS, StartupError, YamlError};
pub use files::{is_yaml, pipeline_file, pipeline_files, read_bytes, read_text};
pub use masking::{is_name, plugin_message};
pub use schema::schema;
pub use sections::{Errors, Limits, PluginConfig, RegistryAddress, Source, Start, Topics};
