//! Turns what an audit has seen into findings and a recommended mode.

use std::collections::BTreeMap;

use keylane_core::contract::{Mode, PartKind};
use keylane_core::record::Operation;
use keylane_core::record::version::Part;
use keylane_core::{Key, Version};

use super::{Audit, Cause, History, VersionRange, event_hash, quoted};

// A key is hot if it meets all three conditions.
const HOT_MIN_RECORDS: u64 = 100;
/// The key has at least one in this many of all records.
const HOT_ONE_IN: u64 = 20;
/// The key has at least this many times the mean of the other keys.
const HOT_TIMES_MEAN: u64 = 5;

#[derive(Debug)]
pub struct Finding {
    pub cause: Cause,
    /// Reads as "`count` of `of` `unit`". In a sampled audit, both numbers count only what was examined.
    pub count: u64,
    pub of: u64,
    pub unit: &'static str,
    pub example: String,
    /// More detail, such as the likely reason.
    pub evidence: Option<String>,
}

#[derive(Debug)]
pub struct Report {
    pub records: u64,
    /// How many keys were examined.
    pub keys: u64,
    /// One key in this many was examined.
    pub sample: u64,
    /// How many keys had more records than [`Limits::events_per_key`](crate::Limits::events_per_key).
    pub truncated_keys: u64,
    pub findings: Vec<Finding>,
    /// The recommended mode.
    pub mode: Mode,
    /// Why that mode is recommended.
    pub reason: &'static str,
}

/// The integer versions that a key should have, and how many of them it has.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Span<'a> {
    key: &'a Key,
    first: i64,
    expected: u64,
    present: u64,
}

impl Audit {
    /// `partitions` has the partition count of each topic. `is_whole` says that Kafka has deleted nothing from the
    /// start of any partition.
    pub fn report(mut self, partitions: &BTreeMap<String, u32>, is_whole: bool) -> Report {
        let mut examples = std::mem::take(&mut self.examples);
        let sum = |count: fn(&History) -> u32| {
            self.keys.values().map(|history| u64::from(count(history))).sum::<u64>()
        };
        let mut finding = |cause, count, of, evidence| {
            Some(Finding { cause, count, of, unit: "records", example: examples.remove(&cause)?, evidence })
        };
        let examined =
            self.keys.values().map(|history| history.records.min(self.limits.events_per_key)).sum();
        let out_of_order = sum(|key| key.out_of_order);
        let resent = sum(|key| key.resent);
        let likely_reasons = format!(
            "{resent} with an earlier timestamp than the higher version, which suggests producer retries, and {} \
             without, which suggests several producers",
            out_of_order - resent
        );
        let (gaps, is_counter) = self.gaps(is_whole);
        let findings = [
            finding(Cause::Invalid, self.invalid, self.records, None),
            finding(Cause::Duplicates, sum(|key| key.duplicates), examined, None),
            finding(Cause::Conflicts, sum(|key| key.conflicts), examined, None),
            self.too_high_versions(),
            gaps,
            finding(Cause::OutOfOrder, out_of_order, examined, Some(likely_reasons)),
            self.split_keys(partitions),
            self.hot_keys(),
        ];
        let findings: Vec<Finding> =
            findings.into_iter().flatten().filter(|finding| finding.count > 0).collect();
        let (mode, reason) = self.recommend(&findings, is_counter);
        Report {
            records: self.records,
            keys: self.keys.len() as u64,
            sample: 1_u64.checked_shl(self.level).unwrap_or(u64::MAX),
            truncated_keys: self.keys.values().filter(|history| self.is_truncated(history)).count() as u64,
            findings,
            mode,
            reason,
        }
    }

    fn is_truncated(&self, history: &History) -> bool {
        history.records > self.limits.events_per_key
    }

    /// Also returns whether the versions are a counter (1, 2, 3) for each key. Other versions, such as
    /// timestamps, are not expected to be consecutive, so they have no gaps.
    fn gaps(&self, is_whole: bool) -> (Option<Finding>, bool) {
        let is_sequence = self.contract.mode == Mode::Sequence;
        let complete_keys = self.keys.iter().filter(|(_, history)| !self.is_truncated(history));
        let spans: Vec<Span<'_>> = complete_keys
            .filter_map(|(key, history)| {
                let VersionRange { lowest, highest, count } = history.numbers?;
                let first = if is_sequence && is_whole { self.contract.first } else { lowest };
                let expected = highest.abs_diff(first).saturating_add(1);
                (highest > first).then_some(Span { key, first, expected, present: count.into() })
            })
            .collect();
        let with_gaps = || spans.iter().filter(|span| span.expected > span.present);
        let expected = spans.iter().fold(0_u64, |sum, span| sum.saturating_add(span.expected));
        let missing = expected - spans.iter().map(|span| span.present).sum::<u64>();
        let is_counter = is_sequence
            || (!spans.is_empty() && (missing <= expected / 3 || with_gaps().count() <= spans.len() / 2));
        let finding = with_gaps().min().filter(|_| is_counter).map(|span| Finding {
            cause: Cause::Gaps,
            count: missing,
            of: expected,
            unit: "versions",
            example: format!("key {} has no version {}", quoted(span.key), self.first_missing(span)),
            evidence: Some(in_keys(with_gaps().count())),
        });
        (finding, is_counter)
    }

    fn first_missing(&self, span: &Span<'_>) -> i64 {
        let is_missing = |number: &i64| {
            let version = Version::from_iter([Part::Integer((*number).into())]);
            let was_seen = |operation| self.events.contains_key(&event_hash(span.key, &version, operation));
            !was_seen(Operation::Upsert) && !was_seen(Operation::Delete)
        };
        (span.first..i64::MAX).find(is_missing).unwrap_or(span.first)
    }

    fn split_keys(&self, partition_counts: &BTreeMap<String, u32>) -> Option<Finding> {
        let mut count = 0;
        let mut example = None;
        // For a topic and an earlier partition count: how many split keys growth from that count would explain.
        let mut explained = BTreeMap::<(&str, u32), u64>::new();
        for (key, history) in &self.keys {
            let Some((topic, mut partitions)) = history.split_topic() else { continue };
            count += 1;
            if let Some((hash, &now)) = history.kafka_hash.zip(partition_counts.get(topic)) {
                let explains = |earlier: &u32| {
                    partitions.iter().all(|partition| [hash % earlier, hash % now].contains(partition))
                };
                for earlier in (1..now).filter(explains) {
                    *explained.entry((topic, earlier)).or_default() += 1;
                }
            }
            partitions.sort_unstable();
            example = example.into_iter().chain([(key, topic, partitions)]).min();
        }
        let (key, topic, partitions) = example?;
        // Any count explains a few keys by chance, so it must explain more than half of them.
        let best = explained.into_iter().max_by_key(|(_, keys)| *keys).filter(|(_, keys)| 2 * keys > count);
        let evidence = match best {
            Some(((topic, earlier), keys)) => format!(
                "with the Java client's partitioner, growing `{topic}` from {earlier} to {} partitions explains {keys} \
                 of them",
                partition_counts[topic]
            ),
            None => {
                "no earlier partition count explains them, so the producers use different partitioners or \
                     different Kafka keys"
                    .into()
            }
        };
        Some(Finding {
            cause: Cause::SplitKeys,
            count,
            of: self.keys.len() as u64,
            unit: "keys",
            example: format!("key {} is in partitions {partitions:?} of `{topic}`", quoted(key)),
            evidence: Some(evidence),
        })
    }

    fn hot_keys(&self) -> Option<Finding> {
        let other_keys = ((self.keys.len() as u64) << self.level.min(32)).saturating_sub(1).max(1);
        // A key that is in the sample has an exact count.
        let best_count =
            |(key, estimate)| (self.keys.get(key).map_or(estimate, |history: &History| history.records), key);
        let is_hot = |(count, _): &(u64, &Key)| {
            *count >= HOT_MIN_RECORDS
                && count * HOT_ONE_IN >= self.records
                && *count >= HOT_TIMES_MEAN * (self.records - count) / other_keys
        };
        let hot: Vec<(u64, &Key)> = self.frequent_keys.counts().map(best_count).filter(is_hot).collect();
        let (most, key) = hot.iter().max()?;
        Some(Finding {
            cause: Cause::HotKeys,
            count: hot.iter().map(|(count, _)| count).sum(),
            of: self.records,
            unit: "records",
            example: format!("key {} has {most} records", quoted(key)),
            evidence: Some(in_keys(hot.len())),
        })
    }

    fn recommend(&self, findings: &[Finding], is_counter: bool) -> (Mode, &'static str) {
        let has = |cause| findings.iter().any(|finding| finding.cause == cause);
        let has_disorder = has(Cause::OutOfOrder) || has(Cause::SplitKeys);
        let current = self.contract.mode;
        if self.keys.is_empty() {
            (current, "no record with a key and a version was found, so nothing is known about the order")
        } else if has_disorder && is_counter && !has(Cause::Gaps) {
            let reason = "the versions are consecutive, so this mode can put every event back in order. If each record \
                          holds the key's whole state, `latest` also works, and does less work";
            (Mode::Sequence, reason)
        } else if has_disorder {
            let reason = "this mode corrects the order, provided that each record holds the key's whole state. \
                          `sequence` needs versions without gaps, and `every` would hold the late records";
            (Mode::Latest, reason)
        } else if self.contract.version.iter().any(|part| part.kind == PartKind::Position) {
            let reason = "the version is a position, which can't show disorder that the producer caused. To see such \
                          disorder, audit with a version from the value";
            (current, reason)
        } else if current == Mode::Sequence && has(Cause::Gaps) {
            (Mode::Every, "each key's records are in order, and `sequence` would wait at the gaps")
        } else {
            (current, "each key's records are in order, so the pipeline can keep its mode")
        }
    }
}

impl History {
    /// The first topic in which the key is in more than one partition, and those partitions.
    fn split_topic(&self) -> Option<(&str, Vec<u32>)> {
        let logs = || self.partitions.iter().map(|high| &high.log);
        logs().find_map(|log| {
            let in_topic = logs().filter(|other| other.topic == log.topic);
            let partitions: Vec<u32> = in_topic.map(|other| other.partition.cast_unsigned()).collect();
            (partitions.len() > 1).then_some((log.topic.as_str(), partitions))
        })
    }
}

fn in_keys(count: usize) -> String {
    format!("they are in {count} {}", if count == 1 { "key" } else { "keys" })
}
