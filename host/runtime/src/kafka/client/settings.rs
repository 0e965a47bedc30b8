//! librdkafka's settings for each kind of client.

use std::time::Duration;

use keylane_config::Source;
use keylane_core::secret::MASK;
use keylane_core::{Cause, Failure};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

const SESSION_TIMEOUT_MS: u64 = 10_000;

/// A shorter value would match parts of the other words in a message.
const MIN_SECRET_BYTES: usize = 4;

/// `defaults`, overlaid with the pipeline's own settings.
pub fn client_config(source: &Source, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &source.brokers).set("client.id", "keylane");
    for (name, value) in defaults {
        config.set(*name, *value);
    }
    for (name, value) in &source.kafka {
        config.set(name, value);
    }
    config.set_log_level(RDKafkaLogLevel::Info);
    config
}

/// The failure to create a client. librdkafka's `error` may quote a value, which may be a secret under a wrong key.
pub fn rejected(source: &Source, error: &KafkaError) -> Failure {
    let private = source.kafka_settings().filter(|(_, _, is_public)| !is_public);
    let words = private
        .flat_map(|(_, value, _)| value.split([',', ' ']))
        .filter(|word| word.len() >= MIN_SECRET_BYTES);
    let reason = words.fold(error.to_string(), |reason, word| reason.replace(word, MASK));
    Failure::new(Cause::InvalidConfig, format!("`source.kafka`: {reason}"))
}

/// The settings of the group's member. `buffer` is the size in bytes of the engine's buffer.
pub fn for_member(source: &Source, buffer: usize) -> ClientConfig {
    // Prefetched messages are in addition to the buffer, and librdkafka counts only the bytes of their
    // values.
    let prefetch = (buffer / 16).clamp(1 << 20, 256 << 20);
    let defaults = [
        ("enable.auto.offset.store", "false"),
        ("auto.offset.reset", "error"),
        ("check.crcs", "true"),
        ("queued.max.messages.kbytes", &(prefetch / 1_024).to_string()),
        ("queued.min.messages", &(prefetch / 512).to_string()),
        ("fetch.queue.backoff.ms", "10"),
        ("topic.metadata.refresh.interval.ms", "10000"),
    ];
    let mut config = for_consumer(source, &defaults, prefetch);
    // librdkafka reports a re-created topic only in this debug log.
    let debug = config.get("debug").map_or_else(|| "metadata".to_owned(), |own| format!("{own},metadata"));
    config.set("debug", debug).set_log_level(RDKafkaLogLevel::Debug);
    config
}

pub fn for_observer(source: &Source) -> ClientConfig {
    let defaults = [
        ("auto.offset.reset", "earliest"),
        ("queued.max.messages.kbytes", "4096"),
        ("queued.min.messages", "16384"),
        ("fetch.queue.backoff.ms", "2"),
    ];
    let mut config = for_consumer(source, &defaults, 4 << 20);
    config
        .set("enable.partition.eof", "true")
        .set("allow.auto.create.topics", "false")
        .remove("group.instance.id");
    config
}

fn for_consumer(source: &Source, defaults: &[(&str, &str)], fetch_bytes: usize) -> ClientConfig {
    let common = [
        ("group.id", source.group.as_str()),
        ("enable.auto.commit", "false"),
        ("isolation.level", "read_committed"),
        ("fetch.wait.max.ms", "100"),
    ];
    let mut config = client_config(source, &[&common, defaults].concat());
    // `fetch.max.bytes` must not be below `message.max.bytes`. A larger message is still fetched.
    if config.get("fetch.max.bytes").or(config.get("message.max.bytes")).is_none() {
        config.set("fetch.max.bytes", fetch_bytes.to_string());
    }
    // The session timeout must not exceed the poll interval. With `group.protocol: consumer` the broker sets
    // it.
    if config.get("session.timeout.ms").is_none() && is_classic(&config) {
        let poll_interval = number(&config, "max.poll.interval.ms").unwrap_or(u64::MAX);
        config.set("session.timeout.ms", SESSION_TIMEOUT_MS.min(poll_interval).to_string());
    }
    config
}

fn is_classic(config: &ClientConfig) -> bool {
    !config.get("group.protocol").is_some_and(|protocol| protocol.eq_ignore_ascii_case("consumer"))
}

/// Whether a member that restarts gets its old partitions back, even if its subscription has changed.
pub fn keeps_old_assignment(config: &ClientConfig) -> bool {
    is_classic(config) && config.get("group.instance.id").is_some_and(|id| !id.is_empty())
}

/// How often a topic pattern is matched against the cluster's topics.
pub fn refresh_interval(config: &ClientConfig) -> Duration {
    number(config, "topic.metadata.refresh.interval.ms").map_or(Duration::MAX, Duration::from_millis)
}

fn number(config: &ClientConfig, name: &str) -> Option<u64> {
    config.get(name)?.trim().parse().ok()
}
