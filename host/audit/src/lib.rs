//! Finds disorder in topics, and its causes. Partitions may be read in any order, each from its start.
//!
//! To limit memory, an audit examines only the keys whose hashes end in enough zero bits. So it examines all
//! records of a key or none, and the rates among the sampled keys estimate the rates in the topics.

mod cause;
mod hot;
mod report;
#[cfg(test)]
mod tests;
mod too_high;

use std::cmp::Ordering::{Greater, Less};
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

pub use cause::Cause;
use foldhash::HashMap;
use keylane_core::record::version::Part;
use keylane_core::record::{Body, Change, Operation};
use keylane_core::text::quote;
use keylane_core::{Contract, Key, Log, Record, Version};
pub use report::{Finding, Report};

use self::hot::FrequentKeys;
use self::too_high::Spread;

/// When an audit exceeds `key_bytes` or `events`, it halves its sample of keys.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The memory for all key histories.
    pub key_bytes: usize,
    /// How many distinct events are remembered.
    pub events: usize,
    /// A key's events beyond this number are not examined.
    pub events_per_key: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { key_bytes: 48 << 20, events: 1_750_000, events_per_key: 500_000 }
    }
}

/// The bytes that a [`History`] and a [`PartitionHigh`] use, not counting their text.
const KEY_OVERHEAD: usize = 200;
const PARTITION_OVERHEAD: usize = 112;

pub struct Audit {
    contract: Contract,
    limits: Limits,
    /// A key is examined if its hash ends in this many zero bits, so one key in `2^level` is.
    level: u32,
    keys: HashMap<Key, History>,
    key_bytes: usize,
    /// By a hash of the event's key and ID, or of its key, version and operation.
    events: HashMap<u64, SeenEvent>,
    frequent_keys: FrequentKeys,
    records: u64,
    invalid: u64,
    /// The first example of each cause. Its key may since have left the sample.
    examples: HashMap<Cause, String>,
}

struct SeenEvent {
    content_hash: u32,
    /// The highest level at which the event's key is in the sample.
    key_level: u32,
}

/// What an audit has seen of one key.
#[derive(Default)]
struct History {
    records: u64,
    duplicates: u32,
    conflicts: u32,
    out_of_order: u32,
    /// The out-of-order records that have an earlier timestamp than the record that overtook them.
    resent: u32,
    /// `None` unless the key's versions are plain integers.
    numbers: Option<VersionRange>,
    spread: Option<Spread>,
    /// The Java partitioner's hash of the Kafka key, if all messages of this key have the same Kafka key.
    kafka_hash: Option<u32>,
    partitions: Vec<PartitionHigh>,
}

#[derive(Clone, Copy)]
struct VersionRange {
    lowest: i64,
    highest: i64,
    /// How many distinct versions were seen.
    count: u32,
}

/// A key's highest version in one partition, and the timestamp of that message.
struct PartitionHigh {
    log: Arc<Log>,
    version: Version,
    timestamp: Option<i64>,
}

impl Audit {
    pub fn new(contract: Contract, limits: Limits) -> Self {
        Self {
            contract,
            limits,
            level: 0,
            keys: HashMap::default(),
            key_bytes: 0,
            events: HashMap::default(),
            frequent_keys: FrequentKeys::default(),
            records: 0,
            invalid: 0,
            examples: HashMap::default(),
        }
    }

    pub fn add(&mut self, record: &Record) {
        self.records += 1;
        match &record.body {
            Body::Valid { key, id, change } => {
                self.frequent_keys.add(key);
                if level_of(key) >= self.level {
                    self.examine(record, key, id.as_deref(), change);
                }
            }
            Body::Invalid { error, .. } => {
                self.invalid += 1;
                self.examples
                    .entry(Cause::Invalid)
                    .or_insert_with(|| format!("{}: {error}", address(record)));
            }
            Body::Ignored | Body::Placeholder { .. } => {}
        }
        while self.key_bytes > self.limits.key_bytes || self.events.len() > self.limits.events {
            self.halve_sample();
        }
    }

    fn examine(&mut self, record: &Record, key: &Key, id: Option<&str>, change: &Change) {
        let message = &record.message;
        let kafka_hash =
            message.key.as_deref().map(|key| murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff);
        let history = self.keys.entry(key.clone()).or_insert_with(|| {
            self.key_bytes += KEY_OVERHEAD + key.as_bytes().len();
            History { kafka_hash, ..History::default() }
        });
        history.kafka_hash = history.kafka_hash.filter(|_| history.kafka_hash == kafka_hash);
        history.records += 1;
        let partitions = &mut history.partitions;
        let index = partitions.iter().position(|high| high.log.id == message.log.id).unwrap_or_else(|| {
            self.key_bytes += PARTITION_OVERHEAD;
            let log = Arc::clone(&message.log);
            partitions.reserve_exact(1);
            partitions.push(PartitionHigh { log, version: Version::default(), timestamp: None });
            partitions.len() - 1
        });
        let Some(version) = change.version().filter(|_| history.records <= self.limits.events_per_key) else {
            return;
        };

        let content_hash =
            if let Change::Upsert { content, .. } = change { hash(content.0) as u32 } else { 0 };
        let operation = change.operation();
        let opposite = if operation == Operation::Upsert { Operation::Delete } else { Operation::Upsert };
        let event = id.map_or_else(|| event_hash(key, version, operation), |id| hash((key, id)));
        let high = &mut history.partitions[index];
        let order = version.compare(&high.version);
        let found = match self.events.entry(event) {
            Entry::Occupied(seen) if seen.get().content_hash == content_hash || id.is_some() => {
                history.duplicates += 1;
                Some((Cause::Duplicates, "is repeated".to_owned()))
            }
            Entry::Occupied(_) => {
                history.conflicts += 1;
                Some((Cause::Conflicts, "is repeated with different content".to_owned()))
            }
            Entry::Vacant(unseen) => {
                unseen.insert(SeenEvent { content_hash, key_level: level_of(key) });
                Spread::add(&mut history.spread, version);
                // An upsert and a delete with the same version count as one version.
                if let [Part::Integer(number)] = version.0[..]
                    && let Ok(number) = i64::try_from(number)
                    && id.is_none()
                    && !self.events.contains_key(&event_hash(key, version, opposite))
                {
                    let range = history.numbers.get_or_insert(VersionRange {
                        lowest: number,
                        highest: number,
                        count: 0,
                    });
                    range.lowest = range.lowest.min(number);
                    range.highest = range.highest.max(number);
                    range.count += 1;
                }
                (order == Some(Less)).then(|| {
                    history.out_of_order += 1;
                    history.resent += u32::from(message.timestamp < high.timestamp);
                    (Cause::OutOfOrder, format!("comes after version {}", high.version))
                })
            }
        };
        if let Some((cause, problem)) = found {
            let example =
                || format!("{}: version {version} of key {} {problem}", address(record), quoted(key));
            self.examples.entry(cause).or_insert_with(example);
        }
        if order == Some(Greater) {
            self.key_bytes = self.key_bytes + text_bytes(version) - text_bytes(&high.version);
            high.version.0.clone_from(&version.0);
            high.timestamp = message.timestamp;
        }
    }

    fn halve_sample(&mut self) {
        self.level += 1;
        self.keys.retain(|key, _| level_of(key) >= self.level);
        // `retain` would leave deleted slots in the hash table, and those would make it grow.
        let sampled: Vec<_> =
            self.events.drain().filter(|(_, event)| event.key_level >= self.level).collect();
        self.events.extend(sampled);
        let partition_bytes = |history: &History| {
            history
                .partitions
                .iter()
                .map(|high| PARTITION_OVERHEAD + text_bytes(&high.version))
                .sum::<usize>()
        };
        self.key_bytes = self
            .keys
            .iter()
            .map(|(key, history)| KEY_OVERHEAD + key.as_bytes().len() + partition_bytes(history))
            .sum();
    }
}

fn text_bytes(version: &Version) -> usize {
    version.0.iter().map(|part| if let Part::Text(text) = part { text.len() } else { 0 }).sum()
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

fn level_of(key: &Key) -> u32 {
    hash(key).trailing_zeros()
}

fn event_hash(key: &Key, version: &Version, operation: Operation) -> u64 {
    match version.0[..] {
        [Part::Integer(number)] => hash((key, number, operation.name())),
        _ => hash((key, version.encode(), operation.name())),
    }
}

fn address(record: &Record) -> String {
    format!("{} offset {}", record.message.log, record.message.offset.0)
}

fn quoted(key: &Key) -> String {
    quote(&key.to_string())
}
