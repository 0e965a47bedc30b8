//! A pipeline's settings as flat text, as Kafka Connect shows a connector's. Only what is known to be no secret is shown.

use std::collections::BTreeMap;

use keylane_config::Topics;
use serde_json::Value;

use super::{Pipeline, bundled};

const MASK: &str = "********";

/// The ends of the names of librdkafka's settings that are no secrets.
const OPEN_KAFKA_SETTINGS: &[&str] = &[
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

/// The same for the bundled plugins. A webhook's URL may hold a token, so only its host is shown.
const OPEN_PLUGIN_SETTINGS: &[&str] = &[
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

impl Pipeline {
    pub(super) fn shown_settings(&self) -> BTreeMap<String, String> {
        let (config, contract, source) = (&self.config, self.plugin.contract(), &self.config.source);
        let (terms, plugin) = (contract.to_stored(), config.plugin.as_ref());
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
            ("contract.key", terms.key.join(",")),
            ("contract.version", terms.version.join(",")),
            ("contract.mode", terms.mode),
            ("contract.tables", contract.needs.tables.join(",")),
            ("contract.hosts", contract.needs.hosts.join(",")),
        ];
        let shown = |is_open, value: &str| if is_open { value } else { MASK }.to_owned();
        let kafka = source.kafka.iter().map(|(name, value)| {
            (
                format!("source.kafka.{name}"),
                shown(OPEN_KAFKA_SETTINGS.iter().any(|end| name.ends_with(end)), value),
            )
        });
        let is_bundled = plugin.is_some_and(|plugin| bundled(&plugin.name).is_some());
        let settings: BTreeMap<String, Value> =
            plugin.and_then(|plugin| serde_json::from_str(&plugin.json).ok()).unwrap_or_default();
        let of_plugin = settings.into_iter().map(|(name, value)| {
            let is_open = is_bundled && OPEN_PLUGIN_SETTINGS.contains(&name.to_lowercase().as_str());
            (format!("plugin.config.{name}"), shown(is_open, value.as_str().unwrap_or(&value.to_string())))
        });
        let own = own
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.to_owned(), value));
        own.chain(kafka).chain(of_plugin).collect()
    }
}
