//! The section `source`.

use jiff::Timestamp;
use keylane_formats::{Format, Settings, Tombstones};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::section::{Section, nearest};
use super::{RegistryAddress, Topics, filter};

/// librdkafka's settings that keylane sets itself, the value if there is only one, and why.
const RESERVED: &[(&[&str], Option<&str>, &str)] = &[
    (&["bootstrap.servers", "metadata.broker.list"], None, "use `source.brokers`"),
    (&["group.id"], None, "use `source.group`"),
    (&["auto.offset.reset"], None, "use `source.start`; an offset that is out of range stops the pipeline"),
    (
        &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"],
        Some("false"),
        "it would commit records that are not yet applied",
    ),
    (&["isolation.level"], Some("read_committed"), "it would apply records of aborted transactions"),
    (&["offset.store.method"], Some("broker"), "instances share their offsets through the broker"),
    (&["enable.partition.eof"], Some("false"), "keylane finds a partition's end itself"),
    (&["enable.idempotence"], Some("true"), "`produce` could reorder records"),
];

/// Offered in place of a name that librdkafka doesn't know.
const COMMON: &[&str] = &[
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

/// What the store has room for.
const MAX_GROUP_BYTES: usize = 1_024;

const KEY_FORMATS: &[(&str, Format)] = &[
    ("text", Format::Raw),
    ("raw", Format::Raw),
    ("json", Format::Json),
    ("connect-json", Format::ConnectJson),
    ("debezium", Format::Debezium),
    ("avro", Format::Avro),
    ("protobuf", Format::Protobuf),
];

/// Where a new group starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    Time(Timestamp),
    /// Where that group has committed.
    Group(String),
}

impl Start {
    fn parse(text: &str) -> Result<Self, String> {
        let (word, group) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        match (word.to_lowercase().as_str(), group.trim()) {
            ("earliest", "") => Ok(Self::Earliest),
            ("latest", "") => Ok(Self::Latest),
            ("group", group) => Ok(Self::Group(filled(group)?)),
            _ => (crate::time::absolute(text).map(Self::Time))
                .map_err(|how| format!("it must be earliest, latest, group:NAME or a time; {how}")),
        }
    }
}

/// It has no `Debug`, since `kafka` may hold passwords.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Source {
    pub brokers: String,
    pub topics: Topics,
    pub group: String,
    pub start: Start,
    pub kafka: Vec<(String, String)>,
    pub decoding: Settings,
    pub registry: Option<RegistryAddress>,
}

impl Source {
    pub(super) fn read(mut section: Section<'_>, name: &str, uses_kafka: bool) -> Self {
        let mut source = Self {
            decoding: Settings {
                format: section.choice("format", Format::NAMES).unwrap_or_default(),
                key_format: section.choice("key_format", KEY_FORMATS),
                tombstones: (section
                    .choice("tombstones", &[("delete", Tombstones::Delete), ("ignore", Tombstones::Ignore)]))
                .unwrap_or_default(),
                filter: filter::read(&mut section),
            },
            start: section.parse("start", Start::parse).unwrap_or_default(),
            ..Self::default()
        };
        if !uses_kafka {
            section.skip(&["brokers", "topics", "topic_pattern", "group", "kafka", "schema_registry"]);
            return source;
        }
        source.brokers = section.require("brokers", "localhost:9092").list("brokers", filled).join(",");
        source.topics = Topics::read(&mut section);
        if source.decoding.format.needs_registry()
            || source.decoding.key_format.is_some_and(Format::needs_registry)
        {
            section.require("schema_registry", "http://localhost:8081");
        }
        source.registry = RegistryAddress::read(&mut section);
        source.group = section.parse("group", group_name).unwrap_or_else(|| name.to_owned());
        source.kafka = section.section("kafka").entries(kafka_setting);
        source
    }
}

fn filled(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty"),
        text if text.contains(char::is_control) => Err("it has a control character"),
        text => Ok(text.to_owned()),
    }
}

fn group_name(text: &str) -> Result<String, String> {
    match filled(text)? {
        name if name.len() > MAX_GROUP_BYTES => Err(format!("it is longer than {MAX_GROUP_BYTES} bytes")),
        name => Ok(name),
    }
}

fn kafka_setting(name: &str, value: &str) -> Result<(String, String), String> {
    let name = name.to_ascii_lowercase();
    let bare = name.strip_prefix("topic.").unwrap_or(&name);
    if let Some((_, only, why)) = RESERVED.iter().find(|(names, ..)| names.contains(&bare))
        && !only.is_some_and(|only| only.eq_ignore_ascii_case(value))
    {
        return Err(format!("it can't be set: {why}"));
    }
    match ClientConfig::new().set(&name, value).create_native_config() {
        Ok(_) => Ok((name, value.to_owned())),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => Err(format!(
            "librdkafka has no such setting; did you mean `{}`?",
            nearest(&name, COMMON).unwrap_or_default()
        )),
        Err(KafkaError::ClientConfig(_, why, ..)) if !value.is_empty() => {
            Err(why.replace(value, "…").trim().to_owned())
        }
        Err(_) => Err("librdkafka refuses its value".to_owned()),
    }
}
