//! Finds the disorder in topics, by cause. Partitions may be read in any order, each from its start.
//!
//! Memory is bounded by examining only the keys whose hashes end in enough zeros. So a key is examined
//! whole or not at all, and the rates among those keys estimate the topics' own.

mod hot;
mod report;
#[cfg(test)]
mod tests;

use std::cmp::Ordering::{Greater, Less};
use std::collections::hash_map::Entry as Slot;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use keylane_core::record::version::Part;
use keylane_core::record::{Body, Change, Operation};
use keylane_core::text::quote;
use keylane_core::{Contract, Key, Log, Record, Version};
pub use report::{Cause, Finding, Report};

use self::hot::Heaviest;

#[derive(Clone, Copy)]
pub struct Limits {
    /// For what is kept of each key.
    pub key_bytes: usize,
    pub events: usize,
    /// Past this many, one key's further events are not examined.
    pub events_of_a_key: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { key_bytes: 48 << 20, events: 1_750_000, events_of_a_key: 500_000 }
    }
}

/// What a key's history costs, and each of its partitions, beside their text.
const KEY_OVERHEAD: usize = 160;
const TRAIL_OVERHEAD: usize = 112;

pub struct Audit {
    contract: Contract,
    limits: Limits,
    /// One key in two to this power is examined.
    level: u32,
    keys: HashMap<Key, History>,
    key_bytes: usize,
    /// By a hash of key, version and operation: a hash of the content, and the key's level.
    events: HashMap<u64, (u32, u32)>,
    heaviest: Heaviest,
    records: u64,
    invalid: u64,
    /// Among the records that were examined when they were read.
    examples: HashMap<Cause, String>,
}

#[derive(Default)]
struct History {
    records: u64,
    duplicates: u32,
    conflicts: u32,
    /// Out of order, and of those the ones that were sent before what overtook them.
    overtaken: u32,
    resent: u32,
    /// The lowest and the highest of its versions, if they are plain integers, and how many there are.
    numbers: Option<(i64, i64, u32)>,
    /// Java's hash of its Kafka key, if all of its messages have the same one.
    kafka_hash: Option<u32>,
    trails: Vec<Trail>,
}

/// A key's highest version in one partition, and that message's timestamp.
struct Trail {
    log: Arc<Log>,
    version: Version,
    timestamp: Option<i64>,
}

impl Audit {
    pub fn new(contract: Contract, limits: Limits) -> Self {
        let (level, keys, key_bytes, events, heaviest, records, invalid, examples) = Default::default();
        Self { contract, limits, level, keys, key_bytes, events, heaviest, records, invalid, examples }
    }

    pub fn add(&mut self, record: &Record) {
        self.records += 1;
        match &record.body {
            Body::Valid { key, id, change } => {
                self.heaviest.add(key);
                if level_of(key) >= self.level {
                    self.examine(record, key, id.as_deref(), change);
                }
            }
            Body::Invalid { error, .. } => {
                self.invalid += 1;
                self.examples.entry(Cause::Invalid).or_insert_with(|| format!("{}: {error}", place(record)));
            }
            Body::Ignored | Body::Unread { .. } => {}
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
        let trail =
            history.trails.iter().position(|trail| trail.log.id == message.log.id).unwrap_or_else(|| {
                self.key_bytes += TRAIL_OVERHEAD;
                history.trails.reserve_exact(1);
                history.trails.push(Trail {
                    log: Arc::clone(&message.log),
                    version: Version::default(),
                    timestamp: None,
                });
                history.trails.len() - 1
            });
        let Some(version) = change.version().filter(|_| history.records <= self.limits.events_of_a_key)
        else {
            return;
        };

        let content = if let Change::Upsert { content, .. } = change { hash(content.0) as u32 } else { 0 };
        let event = id.map_or_else(|| event(key, version, change.operation()), |id| hash((key, id)));
        let trail = &mut history.trails[trail];
        let order = version.compare(&trail.version);
        let found = match self.events.entry(event) {
            Slot::Occupied(seen) if seen.get().0 == content || id.is_some() => {
                history.duplicates += 1;
                Some((Cause::Duplicates, "comes again".to_owned()))
            }
            Slot::Occupied(_) => {
                history.conflicts += 1;
                Some((Cause::Conflicts, "comes again with other content".to_owned()))
            }
            Slot::Vacant(slot) => {
                slot.insert((content, level_of(key)));
                let other = if change.operation() == Operation::Upsert {
                    Operation::Delete
                } else {
                    Operation::Upsert
                };
                if let [Part::Integer(number)] = version.0[..]
                    && let Ok(number) = i64::try_from(number)
                    && id.is_none()
                    && !self.events.contains_key(&self::event(key, version, other))
                {
                    let (low, high, count) = history.numbers.unwrap_or((number, number, 0));
                    history.numbers = Some((low.min(number), high.max(number), count + 1));
                }
                (order == Some(Less)).then(|| {
                    history.overtaken += 1;
                    history.resent += u32::from(message.timestamp < trail.timestamp);
                    (Cause::OutOfOrder, format!("comes after version {}", trail.version))
                })
            }
        };
        if let Some((cause, what)) = found {
            let example =
                || format!("{}: version {version} of key {} {what}", place(record), quote(&key.to_string()));
            self.examples.entry(cause).or_insert_with(example);
        }
        if order == Some(Greater) {
            self.key_bytes = self.key_bytes + text_bytes(version) - text_bytes(&trail.version);
            trail.version.0.clone_from(&version.0);
            trail.timestamp = message.timestamp;
        }
    }

    fn halve_sample(&mut self) {
        self.level += 1;
        self.keys.retain(|key, _| level_of(key) >= self.level);
        // Removing in place leaves marks that would make the table grow.
        let kept: Vec<_> = self.events.drain().filter(|(_, (_, level))| *level >= self.level).collect();
        self.events.extend(kept);
        let trails = |history: &History| {
            history.trails.iter().map(|trail| TRAIL_OVERHEAD + text_bytes(&trail.version)).sum::<usize>()
        };
        self.key_bytes = self
            .keys
            .iter()
            .map(|(key, history)| KEY_OVERHEAD + key.as_bytes().len() + trails(history))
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

fn event(key: &Key, version: &Version, operation: Operation) -> u64 {
    match version.0[..] {
        [Part::Integer(number)] => hash((key, number, operation.name())),
        _ => hash((key, version.encode(), operation.name())),
    }
}

fn place(record: &Record) -> String {
    format!("{} offset {}", record.message.log, record.message.offset.0)
}
