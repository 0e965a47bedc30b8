//! The Java consumer's settings: the worker's `consumer.*`, and the connector's `consumer.override.*`.

use super::security;
use crate::settings::Settings;
use crate::yaml::{Map, Text};

/// These mean the same in librdkafka.
const PASSED_ON: &[&str] = &["client.id", "client.rack", "session.timeout.ms", "heartbeat.interval.ms"];

const TUNING: &[&str] = &[
    "fetch.*",
    "max.*",
    "receive.buffer.bytes",
    "send.buffer.bytes",
    "request.timeout.ms",
    "default.api.timeout.ms",
    "retry.backoff.*",
    "reconnect.backoff.*",
    "connections.max.idle.ms",
    "metadata.max.age.ms",
    "client.dns.lookup",
    "partition.assignment.strategy",
    "group.protocol",
    "group.instance.id",
    "enable.auto.commit",
    "auto.commit.interval.ms",
    "allow.auto.create.topics",
    "metric*",
    "confluent.monitoring.*",
];

pub struct Consumer<'a> {
    overrides: Settings<'a>,
    worker: Option<Settings<'a>>,
    /// The worker's `consumer.*`.
    defaults: Option<Settings<'a>>,
}

impl<'a> Consumer<'a> {
    pub fn new(connector: &Settings<'a>, worker: Option<&Settings<'a>>) -> Self {
        if worker.is_none() && !connector.has("consumer.override.security.protocol") {
            connector.assume(
                "The worker adds no TLS, SASL or other consumer settings. If it does, import again with `--worker FILE`",
            );
        }
        connector.unneeded(
            &["producer.override.*", "admin.override.*"],
            "dead letters use the consumer's connection",
        );
        Self {
            overrides: connector.section("consumer.override"),
            defaults: worker.map(|worker| worker.section("consumer")),
            worker: worker.cloned(),
        }
    }

    /// The section whose value for `key` counts.
    pub fn holder(&self, key: &str) -> &Settings<'a> {
        match &self.defaults {
            Some(defaults) if !self.overrides.has(key) => defaults,
            Some(defaults) => {
                defaults.unneeded(&[key], "the connector overrides it");
                &self.overrides
            }
            None => &self.overrides,
        }
    }

    pub fn sections(&self) -> impl Iterator<Item = &Settings<'a>> {
        self.defaults.iter().chain([&self.overrides])
    }

    pub fn brokers(&self) -> Text {
        let key = "bootstrap.servers";
        let own = self.holder(key).template(key).or_else(|| self.worker.as_ref()?.template(key));
        own.unwrap_or_else(|| {
            self.overrides.report.variable("KAFKA_BROKERS", "the worker's `bootstrap.servers`")
        })
    }

    pub fn group(&self) -> Option<Text> {
        self.holder("group.id").template("group.id")
    }

    /// The pipeline's `source.kafka`.
    pub fn into_settings(self) -> Map {
        let mut kafka = security::read(&self);
        for key in PASSED_ON {
            kafka.set_some(key, self.holder(key).template(key));
        }
        for section in self.sections() {
            section.unneeded(
                TUNING,
                "keylane tunes its own consumer; `source.kafka` takes librdkafka's settings",
            );
            section
                .unneeded(&["auto.offset.reset"], "the pipeline starts at the connector's committed offsets");
            if section.choice("isolation.level", &[("read_committed", false), ("read_uncommitted", true)]) {
                section
                    .warn("isolation.level", "keylane never applies the records of an aborted transaction");
            }
            let only_watches = |class: &String| class.contains("Monitoring") || class.contains("Tracing");
            match section.list("interceptor.classes") {
                classes if classes.is_empty() => {}
                classes if classes.iter().all(only_watches) => {
                    section
                        .warn("interceptor.classes", "keylane runs no interceptors; it has its own metrics");
                }
                _ => section.refuse(
                    "interceptor.classes",
                    "keylane runs no interceptors, and one may change records",
                ),
            }
            for key in section.take_rest() {
                section
                    .warn(&key, "not translated; if librdkafka has such a setting, add it to `source.kafka`");
            }
        }
        kafka
    }
}
