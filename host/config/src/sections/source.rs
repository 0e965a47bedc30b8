//! The section `source`.

use jiff::Timestamp;
use keylane_core::contract::filter::{Condition, Test};
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::record::context::SourceOperation;
use keylane_core::zones::{Ambiguous, Zone};
use keylane_formats::{Format, Settings, Tombstones};
use schemars::JsonSchema;
use serde::Deserialize;

use super::registry::{RegistryAddress, RegistrySection};
use super::topics::{TopicPattern, Topics};
use super::{filter, kafka};
use crate::reader::{Cursor, Entries, JsonText};
use crate::syntax::{Choice, List, One, Printable, Syntax, TopicName};
use crate::time;

/// The size of the store's column for a group's name.
const MAX_GROUP_BYTES: usize = 1_024;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SourceSection {
    /// Kafka's bootstrap servers, as `host:port`.
    #[serde(with = "List::<kafka::Brokers>")]
    brokers: Vec<String>,
    /// The topics to read.
    #[serde(with = "List::<TopicName>")]
    topics: Vec<String>,
    /// A regular expression that matches whole topic names, in place of `topics`.
    #[serde(with = "One::<TopicPattern>")]
    topic_pattern: Option<Topics>,
    /// The consumer group. The default is the pipeline's name.
    #[serde(with = "One::<GroupName>")]
    group: Option<String>,
    /// Where a new group starts: `earliest` (the default), `latest`, a time, or `group:NAME`.
    #[serde(with = "One::<Start>")]
    start: Start,
    /// How message values are encoded. The default is `json`.
    #[serde(with = "One::<Format>")]
    format: Format,
    /// How message keys are encoded. The default depends on `format`.
    #[serde(with = "One::<KeyFormat>")]
    key_format: Option<Format>,
    /// A Kafka key that is one value is read as an object with this field.
    #[serde(with = "One::<Printable>")]
    key_field: Option<String>,
    /// With `keep`, a row's `__deleted` is an ordinary field. The default is `apply`.
    #[serde(with = "One::<DeleteFlag>")]
    delete_flag: DeleteFlag,
    /// With `keep`, a change stream's envelope is an ordinary value. The default is `detect`.
    #[serde(with = "One::<Envelopes>")]
    envelopes: Envelopes,
    /// What a message with no value means. The default is `delete`.
    #[serde(with = "One::<Tombstones>")]
    tombstones: Tombstones,
    /// With `ignore`, no delete, tombstone or TRUNCATE reaches the plugin. With `rewrite`, a change stream's delete is an
    /// upsert of the deleted row. The default is `apply`.
    #[serde(with = "One::<Deletes>")]
    deletes: Deletes,
    /// The zone of the times in messages that have no UTC offset, such as `Europe/Berlin` or `"+08:00"`. The default is
    /// `store.time_zone`.
    #[serde(with = "One::<Zone>")]
    pub time_zone: Option<Zone>,
    /// What to do with such a time if a change of the clocks skips or repeats it. The default is `hold`.
    #[serde(with = "One::<Ambiguous>")]
    pub ambiguous_times: Ambiguous,
    /// Which records to apply. Each key is a selector, with the values that it must find, or with a condition such as
    /// `{ not: test }`, `{ gte: 100 }` or `{ matches: 'eu-.*' }`.
    filter: Entries<JsonText>,
    /// Settings of librdkafka, such as `security.protocol`.
    kafka: Entries<String>,
    /// The schema registry, if the format needs one: a URL, or a mapping with `url` and credentials.
    schema_registry: Option<RegistrySection>,
}

/// This type has no `Debug`, since `kafka` may hold passwords.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Source {
    pub brokers: String,
    pub topics: Topics,
    pub group: String,
    pub start: Start,
    /// Whether the file has `start`.
    pub is_start_set: bool,
    pub kafka: Vec<(String, String)>,
    pub decoding: Settings,
    pub registry: Option<RegistryAddress>,
}

impl Source {
    /// Each setting of `kafka`, and whether its value is known not to be a secret.
    pub fn kafka_settings(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        self.kafka.iter().map(|(name, value)| (name.as_str(), value.as_str(), kafka::is_public(name, value)))
    }
}

impl SourceSection {
    /// Checks for the keys that a command needs in order to read Kafka.
    pub fn require_kafka_keys(&self, section: &Cursor<'_>) {
        section.require("brokers", "localhost:9092");
        let pattern = section.child("topic_pattern");
        if !pattern.is_set() {
            section.require("topics", "[user-events]");
        } else if section.child("topics").is_set() {
            pattern.reject("set either `topics` or `topic_pattern`, but not both");
        }
        if self.format.needs_registry() || self.key_format.is_some_and(Format::needs_registry) {
            section.require("schema_registry", "http://localhost:8081");
        }
    }

    pub fn build(self, section: &Cursor<'_>, default_group: &str) -> Source {
        let mut filter = filter::build(&section.child("filter"), self.filter);
        filter.0.extend((self.deletes == Deletes::Ignore).then(is_not_a_delete));
        let rewrites_deletes = self.deletes == Deletes::Rewrite;
        if rewrites_deletes && !self.format.captures_changes() {
            section
                .child("deletes")
                .reject("`rewrite` needs the deleted row, so the format must be a change stream's");
        }
        let keeps_envelopes = self.envelopes == Envelopes::Keep;
        if keeps_envelopes && self.format.captures_changes() {
            section.child("envelopes").reject("a change stream's format always reads the envelope; to keep it, use `connect-json`, `json` or `avro`");
        }
        Source {
            brokers: self.brokers.join(","),
            topics: self.topic_pattern.unwrap_or_else(|| Topics::named(self.topics)),
            group: self.group.unwrap_or_else(|| default_group.to_owned()),
            start: self.start,
            is_start_set: section.child("start").is_set(),
            kafka: kafka::build(&section.child("kafka"), self.kafka),
            decoding: Settings {
                format: self.format,
                key_format: self.key_format,
                tombstones: self.tombstones,
                rewrites_deletes,
                keeps_delete_flag: self.delete_flag == DeleteFlag::Keep,
                keeps_envelopes,
                key_field: self.key_field,
                filter,
            },
            registry: self
                .schema_registry
                .and_then(|registry| registry.build(&section.child("schema_registry"))),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Deletes {
    #[default]
    Apply,
    Ignore,
    Rewrite,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum DeleteFlag {
    #[default]
    Apply,
    Keep,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Envelopes {
    #[default]
    Detect,
    Keep,
}

/// `deletes: ignore` is one more condition of the filter.
fn is_not_a_delete() -> Condition {
    let values =
        [SourceOperation::Delete, SourceOperation::Truncate].map(|kind| Some(kind.name().to_owned()));
    Condition {
        selector: Selector::Source(SourceField::Operation),
        test: Test::Not(Test::OneOf(values.into()).into()),
    }
}

/// Where a new consumer group starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    Time(Timestamp),
    /// At the offsets that another group has committed.
    Group(String),
}

impl Syntax for Start {
    type Value = Self;

    fn parse(text: &str) -> Result<Self, String> {
        let (word, group) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        match (word.to_lowercase().as_str(), group.trim()) {
            ("earliest", "") => Ok(Self::Earliest),
            ("latest", "") => Ok(Self::Latest),
            ("group", "") => Err("expected a consumer group's name after `group:`".into()),
            ("group", group) => Printable::parse(group).map(Self::Group),
            _ => time::absolute(text)
                .map(Self::Time)
                .map_err(|advice| format!("expected earliest, latest, group:NAME or a time; {advice}")),
        }
    }
}

struct GroupName;

impl Syntax for GroupName {
    type Value = String;

    fn parse(text: &str) -> Result<String, String> {
        match Printable::parse(text)? {
            name if name.len() > MAX_GROUP_BYTES => {
                Err(format!("the name is longer than {MAX_GROUP_BYTES} bytes"))
            }
            name => Ok(name),
        }
    }
}

impl Choice for Format {
    type Value = Self;

    fn choices() -> impl Iterator<Item = (&'static str, Self)> {
        Self::NAMES.iter().copied()
    }
}

struct KeyFormat;

impl Choice for KeyFormat {
    type Value = Format;

    fn choices() -> impl Iterator<Item = (&'static str, Format)> {
        Format::key_choices().into_iter()
    }
}

impl Choice for Tombstones {
    type Value = Self;

    fn choices() -> impl Iterator<Item = (&'static str, Self)> {
        [("delete", Self::Delete), ("ignore", Self::Ignore)].into_iter()
    }
}

impl Choice for Deletes {
    type Value = Self;

    fn choices() -> impl Iterator<Item = (&'static str, Self)> {
        [("apply", Self::Apply), ("ignore", Self::Ignore), ("rewrite", Self::Rewrite)].into_iter()
    }
}

impl Choice for DeleteFlag {
    type Value = Self;

    fn choices() -> impl Iterator<Item = (&'static str, Self)> {
        [("apply", Self::Apply), ("keep", Self::Keep)].into_iter()
    }
}

impl Choice for Envelopes {
    type Value = Self;

    fn choices() -> impl Iterator<Item = (&'static str, Self)> {
        [("detect", Self::Detect), ("keep", Self::Keep)].into_iter()
    }
}

impl Choice for Ambiguous {
    type Value = Self;

    fn choices() -> impl Iterator<Item = (&'static str, Self)> {
        [("hold", Self::Hold), ("earlier", Self::Earlier), ("later", Self::Later)].into_iter()
    }
}

impl Syntax for Zone {
    type Value = Self;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }
}
