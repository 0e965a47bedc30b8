//! A pipeline's settings as flat text, in the way that Kafka Connect shows a connector's settings.
//!
//! A value is masked unless it is known not to be a secret.

use std::collections::BTreeMap;

use keylane_config::Topics;
use serde_json::Value;

use super::{PipelineDefinition, bundled};

const MASK: &str = "********";

/// A librdkafka setting is public if its name ends in one of these.
const PUBLIC_KAFKA_SETTINGS: &[&str] = &[
    ".ms",
    "bytes",
    ".messages",
    ".protocol",
    ".mechanism",
    ".mechanisms",
    ".location",
    ".strategy",
    "client.id",
    "instance.id",
];

/// The public settings of the bundled plugins. A webhook's URL may contain a token, so only its host is shown.
const PUBLIC_PLUGIN_SETTINGS: &[&str] = &[
    "table",
    "key",
    "version",
    "mode",
    "first",
    "id",
    "write",
    "columns",
    "unknown_fields",
    "method",
    "timeout",
];

impl PipelineDefinition {
    pub(crate) fn public_settings(&self) -> BTreeMap<String, String> {
        let config = &self.config;
        let source = &config.source;
        let contract = self.plugin.contract();
        let stored = contract.to_stored();
        let plugin = config.plugin.as_ref();
        let own = [
            ("name", config.name.clone()),
            ("connector.class", plugin.map(|plugin| plugin.name.clone()).unwrap_or_default()),
            ("tasks.max", "1".into()),
            match &source.topics {
                Topics::Named(names) => ("topics", names.join(",")),
                Topics::Matching(pattern, _) => ("topics.regex", pattern.clone()),
            },
            ("source.brokers", source.brokers.clone()),
            ("source.group", source.group.clone()),
            ("source.format", source.decoding.format.name().into()),
            (
                "source.schema_registry",
                source.registry.as_ref().map(|registry| registry.urls[0].to_string()).unwrap_or_default(),
            ),
            ("store.url", config.store().map(ToString::to_string).unwrap_or_default()),
            ("contract.key", stored.key.join(",")),
            ("contract.version", stored.version.join(",")),
            ("contract.mode", stored.mode),
            ("contract.tables", contract.needs.tables.join(",")),
            ("contract.hosts", contract.needs.hosts.join(",")),
        ];
        let masked = |is_public, value: &str| if is_public { value } else { MASK }.to_owned();
        let kafka = source.kafka.iter().map(|(name, value)| {
            (
                format!("source.kafka.{name}"),
                masked(PUBLIC_KAFKA_SETTINGS.iter().any(|end| name.ends_with(end)), value),
            )
        });
        let is_bundled = plugin.is_some_and(|plugin| bundled(&plugin.name).is_some());
        let settings: BTreeMap<String, Value> =
            plugin.and_then(|plugin| serde_json::from_str(&plugin.json).ok()).unwrap_or_default();
        let of_plugin = settings.into_iter().map(|(name, value)| {
            let is_public = is_bundled && PUBLIC_PLUGIN_SETTINGS.contains(&name.to_lowercase().as_str());
            (format!("plugin.config.{name}"), masked(is_public, value.as_str().unwrap_or(&value.to_string())))
        });
        let own = own
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.to_owned(), value));
        own.chain(kafka).chain(of_plugin).collect()
    }
}
