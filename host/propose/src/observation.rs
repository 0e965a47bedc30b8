//! The parts of a sampled record that a proposal looks at.

use std::collections::BTreeMap;

use bytes::Bytes;
use keylane_core::contract::selector::Selector;
use keylane_core::contract::{Declaration, Problem};
use keylane_core::record::{Body, Operation, Payload};
use keylane_core::value::json::Json;
use keylane_core::{Contract, Record};
use keylane_formats::Format;

/// The most fields of one record that can become a key or a version.
const MAX_FIELDS: usize = 500;
const MAX_DEPTH: usize = 3;
const MAX_FIELD_BYTES: usize = 1_024;

/// A field is common if at least this many percent of the records have it.
const COMMON_PERCENT: usize = 80;

#[derive(Debug, Default)]
pub struct Observation {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) timestamp: Option<i64>,
    pub(crate) is_delete: bool,
    pub(crate) is_tombstone: bool,
    pub(crate) has_kafka_key: bool,
    /// The canonical text of each scalar in the key, the value and the headers, by its selector.
    pub(crate) fields: BTreeMap<String, String>,
    /// The value's top-level fields, if the value is an object.
    pub(crate) columns: Option<Vec<String>>,
    /// Equal for two copies of a record.
    pub(crate) content: Bytes,
    pub(crate) source: Option<Origin>,
}

/// What a change stream says about a record.
#[derive(Debug)]
pub(crate) struct Origin {
    pub table: String,
    pub primary_key: Result<Vec<String>, String>,
    pub position: Result<(), &'static str>,
}

/// A contract under which every message that can be decoded gives a valid record, with its whole key and value.
pub fn probe_contract(format: Format) -> Result<Contract, Vec<Problem>> {
    let select = ["key", "value"].into_iter().chain(format.captures_changes().then_some("source.key"));
    Contract::new(Declaration {
        select: select.map(str::to_owned).collect(),
        ..Declaration::new(&["partition"], &["offset"])
    })
}

impl Observation {
    /// `record` was decoded under [`probe_contract`]. An invalid or ignored record gives nothing.
    pub fn of(record: &Record) -> Option<Self> {
        let Body::Valid { change, .. } = &record.body else { return None };
        let message = &record.message;
        let context = record.context.as_deref();
        let mut observation = Self {
            partition: message.log.partition,
            offset: message.offset.0,
            timestamp: message.timestamp,
            is_delete: change.operation() == Operation::Delete
                || context.is_some_and(|context| context.flagged_deleted),
            is_tombstone: message.value.is_none(),
            has_kafka_key: message.key.is_some(),
            source: context.and_then(|context| context.source.as_ref()).map(|source| Origin {
                table: source.table.clone(),
                primary_key: match &source.key {
                    Ok(columns) => Ok(columns.iter().map(|(name, _)| name.clone()).collect()),
                    Err(reason) => Err(reason.to_string()),
                },
                position: source.position.as_ref().map(drop).map_err(|reason| *reason),
            }),
            ..Self::default()
        };
        let key = record.select(&[Selector::Key(Vec::new())]).pop().flatten().and_then(|key| key.into_text());
        match key.as_ref().map(|key| (key, Json::parse(key.as_bytes()))) {
            Some((_, Ok(json @ Json::Object { .. }))) => observation.add_fields(Selector::Key, &json, &[]),
            Some((key, _)) if !key.is_empty() => observation.add(&Selector::Key(Vec::new()), key),
            _ => {}
        }
        for header in &message.headers {
            if let (Ok(name), Some(Ok(value))) =
                (str::from_utf8(&header.name), header.value.as_deref().map(str::from_utf8))
            {
                observation.add(&Selector::Header(name.to_owned()), value);
            }
        }
        let row = match record.payload() {
            Some(Payload::Json(text)) => Some(text),
            Some(Payload::Raw(_)) => None,
            None => context.and_then(|context| context.before.as_ref()),
        };
        if let Some(Ok(json @ Json::Object { .. })) = row.map(|text| Json::parse(text)) {
            observation.columns = Some(json.fields().iter().map(|(name, _)| name.to_string()).collect());
            observation.add_fields(Selector::Value, &json, &[]);
        }
        observation.content = row.or(message.value.as_ref()).cloned().unwrap_or_default();
        Some(observation)
    }

    /// An object's own scalars come before those that are nested in it.
    fn add_fields(&mut self, root: fn(Vec<String>) -> Selector, object: &Json<'_>, path: &[String]) {
        let path_to = |name: &str| [path, &[name.to_owned()]].concat();
        for (name, json) in object.fields() {
            if let Ok(text) = json.canonical_text() {
                self.add(&root(path_to(name)), &text);
            }
        }
        for (name, json) in object.fields().iter().filter(|_| path.len() + 1 < MAX_DEPTH) {
            self.add_fields(root, json, &path_to(name));
        }
    }

    /// Text with control characters is usually a number in binary, which would make a poor key.
    fn add(&mut self, selector: &Selector, text: &str) {
        if self.fields.len() < MAX_FIELDS && text.len() <= MAX_FIELD_BYTES && !text.contains(char::is_control)
        {
            self.fields.insert(selector.to_string(), text.to_owned());
        }
    }

    /// As in a pipeline, a delete takes a field of its value from its Kafka key.
    pub(crate) fn get(&self, selector: &str) -> Option<&str> {
        let in_key =
            || self.fields.get(&format!("key{}", selector.strip_prefix("value").filter(|_| self.is_delete)?));
        self.fields.get(selector).or_else(in_key).map(String::as_str)
    }
}

pub(crate) fn is_common(count: usize, total: usize) -> bool {
    count > 0 && count * 100 >= total * COMMON_PERCENT
}

/// The selectors that find something in most of the `records`.
pub(crate) fn common_fields<'a>(records: impl Iterator<Item = &'a Observation>) -> Vec<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    let mut total = 0;
    for record in records {
        total += 1;
        record.fields.keys().for_each(|selector| *counts.entry(selector).or_default() += 1);
    }
    counts.into_iter().filter(|(_, count)| is_common(*count, total)).map(|(selector, _)| selector).collect()
}

/// The records of one key, oldest first.
pub(crate) type History<'a> = Vec<&'a Observation>;

/// Records in several partitions are ordered by their timestamps.
pub(crate) fn histories<'a>(records: &'a [Observation], key: &[String]) -> Vec<History<'a>> {
    let mut by_key = BTreeMap::<Vec<&str>, History<'a>>::new();
    for record in records.iter().filter(|_| !key.is_empty()) {
        if let Some(parts) = key.iter().map(|selector| record.get(selector)).collect() {
            by_key.entry(parts).or_default().push(record);
        }
    }
    let sorted = |mut history: History<'a>| {
        let is_spread = is_spread(&history);
        history
            .sort_by_key(|record| (record.timestamp.filter(|_| is_spread), record.partition, record.offset));
        history
    };
    by_key.into_values().map(sorted).collect()
}

fn is_spread(history: &History<'_>) -> bool {
    history.windows(2).any(|pair| pair[0].partition != pair[1].partition)
}

/// How many keys have records in more than one partition.
pub(crate) fn spread_keys(histories: &[History<'_>]) -> usize {
    histories.iter().filter(|history| is_spread(history)).count()
}
