//! A pipeline's settings as flat text, in the way that Kafka Connect shows a connector's settings.
//!
//! A value is masked unless it is known not to be a secret.

use std::collections::BTreeMap;

use keylane_config::{Topics, is_name};
use keylane_core::secret::has_credentials;
use serde_json::Value;

use super::{PipelineDefinition, bundled};

const MASK: &str = "********";

/// The public settings of the bundled plugins. A webhook's URL may contain a token, so only its host is shown.
const PUBLIC_PLUGIN_SETTINGS: &[&str] = &[
    "table",
    "key",
    "version",
    "mode",
    "first",
    "id",
    "write",
    "schema",
    "soft_delete",
    "keyless",
    "table_case",
    "columns",
    "unknown_fields",
    "method",
    "statuses",
    "timeout",
    "name",
    "type",
    "ttl",
    "index",
    "index_case",
    "create_index",
    "routing",
    "id_separator",
    "pipeline",
];

const PUBLIC_BATCH_SETTINGS: &[&str] = &["format", "item", "max_records", "max_bytes", "linger"];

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
            ("http.proxy", config.http.proxy.as_ref().map(|proxy| proxy.server.clone()).unwrap_or_default()),
            ("http.oauth", config.http.oauth.as_ref().map(|_| MASK.to_owned()).unwrap_or_default()),
            ("contract.key", stored.key.join(",")),
            ("contract.version", stored.version.join(",")),
            ("contract.mode", stored.mode),
            ("contract.tables", contract.needs.tables.join(",")),
            ("contract.redis", Vec::from_iter(self.plugin.redis_urls()).join(" ")),
            ("contract.hosts", contract.needs.hosts.join(",")),
        ];
        let masked = |is_public, value: &str| {
            if is_public && !has_credentials(value) { value } else { MASK }.to_owned()
        };
        let kafka = source
            .kafka_settings()
            .map(|(name, value, is_public)| (format!("source.kafka.{name}"), masked(is_public, value)));
        let is_bundled = plugin.is_some_and(|plugin| bundled(&plugin.name).is_some());
        let settings: BTreeMap<String, Value> =
            plugin.and_then(|plugin| serde_json::from_str(&plugin.json).ok()).unwrap_or_default();
        // A plugin may ignore a key that it doesn't know, and a mistyped key may hold its own value.
        let settings = settings.into_iter().filter(|(name, value)| is_name(name) && !value.is_null());
        let of_plugin = settings.map(|(name, value)| {
            // The text around a batch's items may have a key of the API.
            let is_plain_batch = name.eq_ignore_ascii_case("batch")
                && value.as_object().is_some_and(|batch| {
                    batch.keys().all(|key| PUBLIC_BATCH_SETTINGS.contains(&key.to_lowercase().as_str()))
                });
            let is_public = is_bundled
                && (is_plain_batch || PUBLIC_PLUGIN_SETTINGS.contains(&name.to_lowercase().as_str()));
            (format!("plugin.config.{name}"), masked(is_public, value.as_str().unwrap_or(&value.to_string())))
        });
        let own = own
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.to_owned(), value));
        own.chain(kafka).chain(of_plugin).collect()
    }
}
