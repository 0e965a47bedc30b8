//! The section `plugin`.

use keylane_core::contract::Problem;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{ConfigError, ConfigErrorKind};
use crate::masking::plugin_message;
use crate::reader::{Cursor, Entries, JsonText};
use crate::syntax::{One, Printable};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PluginSection {
    /// `table`, `webhook`, `elasticsearch`, `opensearch`, `redis`, `valkey`, or the path of a .wasm file, relative to this
    /// file.
    #[serde(rename = "use", with = "One::<Printable>")]
    name: Option<String>,
    /// The plugin's own settings. The bundled plugins need `key` and `version`, and `table` or `url`.
    config: Entries<JsonText>,
}

pub struct PluginConfig {
    /// A bundled plugin's name, or a path that starts at the pipeline's folder.
    pub name: String,
    /// `plugin.config` as a JSON object.
    pub json: String,
    use_line: usize,
    config_line: usize,
    setting_lines: Vec<(String, usize)>,
}

impl PluginSection {
    /// Returns `None` if `config` has an error, since the plugin would then report false errors about it.
    pub fn build(self, section: &Cursor<'_>) -> Option<PluginConfig> {
        if section.has_error("config") {
            return None;
        }
        let config = section.child("config");
        Some(PluginConfig {
            name: self.name?,
            json: self.config.to_json(),
            use_line: section.child("use").line(),
            config_line: config.line(),
            setting_lines: config.key_lines(),
        })
    }
}

impl PluginConfig {
    /// An error about the plugin as a whole, on the line of `plugin.use`.
    pub fn error(&self, reason: &str) -> ConfigError {
        let kind = ConfigErrorKind::Plugin { name: self.name.clone(), reason: reason.to_owned() };
        ConfigError { line: self.use_line, kind }
    }

    /// An error in `plugin.config`, on the line of the setting that `problem` names.
    pub fn setting_error(&self, Problem { setting, message }: Problem) -> ConfigError {
        let named = setting.and_then(|setting| {
            self.setting_lines.iter().find(|(name, _)| name.eq_ignore_ascii_case(&setting))
        });
        ConfigError {
            line: named.map_or(self.config_line, |(_, line)| *line),
            kind: ConfigErrorKind::InvalidValue {
                key: "plugin.config".into(),
                reason: self.masked(&message),
            },
        }
    }

    /// A `message` of the plugin, without the keys and values of `plugin.config` that may be secrets.
    pub fn masked(&self, message: &str) -> String {
        plugin_message(message, &serde_json::from_str(&self.json).unwrap_or_default())
    }
}
