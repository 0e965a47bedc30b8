//! `source.kafka`: settings that are passed to librdkafka.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::reader::{Cursor, Entries, nearest};

/// A setting that keylane controls.
struct Reserved {
    names: &'static [&'static str],
    /// The value that keylane always uses, if there is one. A file may repeat that value.
    fixed_value: Option<&'static str>,
    reason: &'static str,
}

const RESERVED: &[Reserved] = &[
    Reserved {
        names: &["bootstrap.servers", "metadata.broker.list"],
        fixed_value: None,
        reason: "use `source.brokers`",
    },
    Reserved { names: &["group.id"], fixed_value: None, reason: "use `source.group`" },
    Reserved {
        names: &["auto.offset.reset"],
        fixed_value: None,
        reason: "use `source.start`. An offset that is out of range stops the pipeline",
    },
    Reserved {
        names: &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"],
        fixed_value: Some("false"),
        reason: "the consumer would commit records that are not yet applied",
    },
    Reserved {
        names: &["isolation.level"],
        fixed_value: Some("read_committed"),
        reason: "the pipeline would apply records of aborted transactions",
    },
    Reserved {
        names: &["offset.store.method"],
        fixed_value: Some("broker"),
        reason: "instances share their offsets through the broker",
    },
    Reserved {
        names: &["enable.partition.eof"],
        fixed_value: Some("false"),
        reason: "keylane finds the end of a partition itself",
    },
    Reserved {
        names: &["enable.idempotence"],
        fixed_value: Some("true"),
        reason: "`keylane produce` could reorder records",
    },
];

/// The settings that are suggested for a name that librdkafka doesn't know.
const SUGGESTIONS: &[&str] = &[
    "client.id",
    "fetch.max.bytes",
    "group.instance.id",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "sasl.mechanism",
    "sasl.password",
    "sasl.username",
    "security.protocol",
    "session.timeout.ms",
    "ssl.ca.location",
];

/// The valid settings, with their names in lower case.
pub fn build(section: &Cursor<'_>, entries: Entries<String>) -> Vec<(String, String)> {
    section.check_entries(entries, |name, value| {
        let name = name.to_ascii_lowercase();
        check_setting(&name, &value).map(|()| (name, value))
    })
}

fn check_setting(name: &str, value: &str) -> Result<(), String> {
    let unprefixed = name.strip_prefix("topic.").unwrap_or(name);
    if let Some(reserved) = RESERVED.iter().find(|reserved| reserved.names.contains(&unprefixed))
        && !reserved.fixed_value.is_some_and(|fixed| fixed.eq_ignore_ascii_case(value))
    {
        return Err(format!("this setting can't be changed: {}", reserved.reason));
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => Err(format!(
            "librdkafka has no such setting; did you mean `{}`?",
            nearest(name, SUGGESTIONS).unwrap_or_default()
        )),
        // librdkafka's message quotes the value, which may be a secret.
        Err(KafkaError::ClientConfig(_, reason, ..)) if !value.is_empty() => {
            Err(reason.replace(value, "…").trim().to_owned())
        }
        Err(_) => Err("librdkafka rejects the value".to_owned()),
    }
}
