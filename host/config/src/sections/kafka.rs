//! `source.brokers` and `source.kafka`: settings that are passed to librdkafka.

use keylane_core::secret::{MASK, has_credentials};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::reader::{Cursor, Entries, nearest};
use crate::syntax::{Printable, Syntax};

const REJECTED: &str = "librdkafka rejects the value";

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

/// A setting is public if its name ends in one of these.
const PUBLIC_ENDINGS: &[&str] =
    &[".ms", "bytes", ".messages", ".protocol", ".location", "client.id", "instance.id"];

/// The values of the settings whose words librdkafka checks only when it needs them.
const PUBLIC_WORDS: &[&str] = &[
    "gssapi",
    "oauthbearer",
    "plain",
    "scram-sha-256",
    "scram-sha-512",
    "cooperative-sticky",
    "range",
    "roundrobin",
];

/// Whether a setting's value is known not to be a secret.
pub fn is_public(name: &str, value: &str) -> bool {
    if [".mechanism", ".mechanisms", ".strategy"].iter().any(|ending| name.ends_with(ending)) {
        return value
            .split(',')
            .all(|word| PUBLIC_WORDS.contains(&word.trim().to_ascii_lowercase().as_str()));
    }
    PUBLIC_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !has_credentials(value)
}

/// One broker, or several with commas between them. The log shows the value, so it must have nothing else.
pub struct Brokers;

impl Syntax for Brokers {
    type Value = String;

    fn parse(text: &str) -> Result<String, String> {
        let is_broker = |broker: &str| {
            let address =
                broker.split_once("://").map_or(broker, |(_, address)| address).trim_end_matches('/');
            let is_ipv6 = address.starts_with('[') || address.parse::<std::net::Ipv6Addr>().is_ok();
            let port = address.split_once(':').map_or("", |(_, port)| port);
            (is_ipv6 || port.bytes().all(|byte| byte.is_ascii_digit()))
                && address
                    .chars()
                    .all(|character| character.is_alphanumeric() || "._-:[]%".contains(character))
        };
        if !text.split([',', ' ']).map(str::trim).all(is_broker) {
            return Err("expected `host:port`; put credentials in `source.kafka`, as `sasl.username` and `sasl.password`".into());
        }
        Printable::parse(text)
    }
}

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
    if name.ends_with(".location") && has_credentials(value) {
        return Err("expected a file's path; for PEM text, use the setting whose name ends in `.pem`".into());
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => Err(format!(
            "librdkafka has no such setting; did you mean `{}`?",
            nearest(name, SUGGESTIONS).unwrap_or_default()
        )),
        Err(KafkaError::ClientConfig(_, reason, ..)) if !value.is_empty() => {
            Err(without_value(reason.trim(), value).unwrap_or_else(|| REJECTED.to_owned()))
        }
        Err(_) => Err(REJECTED.to_owned()),
    }
}

/// librdkafka's `reason` may quote the value, which may be a secret: whole, cut short, or one item of its list.
fn without_value(reason: &str, value: &str) -> Option<String> {
    let between = |start: &str, end: &str| {
        let (before, rest) = reason.split_once(start)?;
        Some(format!("{before}{start}{MASK}{end}{}", rest.rsplit_once(end)?.1))
    };
    match reason {
        _ if reason.contains("value \"") => between("value \"", "\" for configuration property"),
        _ if reason.contains(" is outside") => between(" value ", " is outside"),
        _ => Some(reason.replace(value.trim(), MASK)),
    }
}
