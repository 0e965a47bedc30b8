//! What an audit has found, the remedies, and the mode that suits.

use std::collections::BTreeMap;

use keylane_core::contract::{Mode, PartKind};
use keylane_core::record::Operation;
use keylane_core::record::version::Part;
use keylane_core::text::quote;
use keylane_core::{Key, Version, named};

use super::{Audit, History, event};

/// A key is hot with this many records, this part of all, and this many times the mean of the other keys.
const HOT: (u64, u64, u64) = (100, 20, 5);

named! {
    Cause {
        Invalid = "invalid",
        Duplicates = "duplicates",
        Conflicts = "conflicts",
        Gaps = "gaps",
        OutOfOrder = "out_of_order",
        SplitKeys = "split_keys",
        HotKeys = "hot_keys",
    }
}

#[derive(Debug)]
pub struct Finding {
    pub cause: Cause,
    /// So many `of` so many `unit`. In a sample, both count only what was examined.
    pub count: u64,
    pub of: u64,
    pub unit: &'static str,
    pub example: String,
    /// What the evidence says of why, if anything.
    pub evidence: Option<String>,
}

#[derive(Debug)]
pub struct Report {
    pub records: u64,
    /// Those that were examined.
    pub keys: u64,
    /// One key in so many was.
    pub sample: u64,
    /// Keys whose later records were not.
    pub cut_keys: u64,
    pub findings: Vec<Finding>,
    pub mode: Mode,
    pub reason: &'static str,
}

impl Cause {
    pub fn title(self) -> &'static str {
        match self {
            Self::Invalid => "Invalid records",
            Self::Duplicates => "Duplicates",
            Self::Conflicts => "Conflicts",
            Self::Gaps => "Gaps",
            Self::OutOfOrder => "Out of order inside a partition",
            Self::SplitKeys => "Keys in several partitions",
            Self::HotKeys => "Hot keys",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Invalid => {
                "keylane would hold them. Check `source.format` and the selectors, or drop them with `source.filter`."
            }
            Self::Duplicates => {
                "keylane skips them in every mode. To have fewer, set enable.idempotence=true on the producer."
            }
            Self::Conflicts => {
                "Give each change a version of its own. Until then keylane holds them, or with `errors.on_conflict: skip` keeps the first."
            }
            Self::Gaps => {
                "Mode `sequence` would wait at each. Compaction leaves gaps; otherwise look for sends that failed unnoticed, \
                 which an outbox table cures."
            }
            Self::OutOfOrder => {
                "For retries, set enable.idempotence=true on the producer; for several producers, give each key one. \
                 `latest` and `sequence` undo it, and `every` holds them as late."
            }
            Self::SplitKeys => {
                "Key every message by the contract's key, with one partitioner in all producers. `latest` and `sequence` \
                 keep order across partitions, unless the version is `offset`."
            }
            Self::HotKeys => {
                "A key's records go one at a time. `latest` skips to the newest; in other modes, use a finer key."
            }
        }
    }
}

impl Audit {
    /// `partitions` has each topic's count. `is_whole` says that Kafka has deleted nothing from their starts.
    pub fn report(mut self, partitions: &BTreeMap<String, u32>, is_whole: bool) -> Report {
        let mut examples = std::mem::take(&mut self.examples);
        let sum = |count: fn(&History) -> u32| {
            self.keys.values().map(|history| u64::from(count(history))).sum::<u64>()
        };
        let examined =
            self.keys.values().map(|history| history.records.min(self.limits.events_of_a_key)).sum();
        let (overtaken, resent) = (sum(|key| key.overtaken), sum(|key| key.resent));
        let mut counted = |cause, count, of, evidence| {
            Some(Finding { cause, count, of, unit: "records", example: examples.remove(&cause)?, evidence })
        };
        let blame = format!(
            "{resent} were sent before what overtook them, which points at producer retries; {} were not, which points at several producers",
            overtaken - resent
        );
        let (gaps, counts) = self.gaps(is_whole);
        let findings = [
            counted(Cause::Invalid, self.invalid, self.records, None),
            counted(Cause::Duplicates, sum(|key| key.duplicates), examined, None),
            counted(Cause::Conflicts, sum(|key| key.conflicts), examined, None),
            gaps,
            counted(Cause::OutOfOrder, overtaken, examined, Some(blame)),
            self.split_keys(partitions),
            self.hot_keys(),
        ];
        let findings: Vec<Finding> =
            findings.into_iter().flatten().filter(|finding| finding.count > 0).collect();
        let (mode, reason) = self.recommend(&findings, counts);
        let cut_keys =
            self.keys.values().filter(|key| key.records > self.limits.events_of_a_key).count() as u64;
        let (keys, sample) = (self.keys.len() as u64, 1_u64.checked_shl(self.level).unwrap_or(u64::MAX));
        Report { records: self.records, keys, sample, cut_keys, findings, mode, reason }
    }

    /// Also says whether the versions count 1, 2, 3 for each key. Those that don't, such as times, have no gaps.
    fn gaps(&self, is_whole: bool) -> (Option<Finding>, bool) {
        let is_sequence = self.contract.mode == Mode::Sequence;
        let spans =
            self.keys.iter().filter(|(_, key)| key.records <= self.limits.events_of_a_key).filter_map(
                |(key, history)| {
                    let (low, high, count) = history.numbers?;
                    let low = if is_sequence && is_whole { self.contract.first } else { low };
                    Some((key, low, high.abs_diff(low).saturating_add(1), u64::from(count)))
                        .filter(|_| high > low)
                },
            );
        let spans: Vec<_> = spans.collect();
        let gapped = || spans.iter().filter(|(_, _, span, present)| span > present);
        let expected = spans.iter().fold(0_u64, |sum, (_, _, span, _)| sum.saturating_add(*span));
        let missing = expected - spans.iter().map(|(.., present)| present).sum::<u64>();
        let counts = is_sequence
            || (!spans.is_empty() && (missing <= expected / 3 || gapped().count() <= spans.len() / 2));
        let finding = gapped().min().filter(|_| counts).map(|&(key, low, ..)| {
            let has = |number: i64, operation| {
                self.events.contains_key(&event(
                    key,
                    &Version::from_iter([Part::Integer(number.into())]),
                    operation,
                ))
            };
            let first = (low..i64::MAX)
                .find(|number| !has(*number, Operation::Upsert) && !has(*number, Operation::Delete));
            Finding {
                cause: Cause::Gaps,
                count: missing,
                of: expected,
                unit: "versions",
                example: format!("key {} has no version {}", show(key), first.unwrap_or(low)),
                evidence: Some(format!("they are in {} keys", gapped().count())),
            }
        });
        (finding, counts)
    }

    fn split_keys(&self, partitions: &BTreeMap<String, u32>) -> Option<Finding> {
        let (mut count, mut example, mut explained) = (0, None, BTreeMap::<(&str, u32), u64>::new());
        for (key, history) in &self.keys {
            let places_in = |topic: &str| -> Vec<u32> {
                let trails = history.trails.iter().filter(|trail| trail.log.topic == topic);
                trails.map(|trail| trail.log.partition.cast_unsigned()).collect()
            };
            let mut topics = history.trails.iter().map(|trail| trail.log.topic.as_str());
            let Some((topic, mut places)) =
                topics.find_map(|topic| Some((topic, places_in(topic))).filter(|(_, all)| all.len() > 1))
            else {
                continue;
            };
            count += 1;
            if let Some((hash, &now)) = history.kafka_hash.zip(partitions.get(topic)) {
                let explains =
                    |earlier: &u32| places.iter().all(|place| [hash % earlier, hash % now].contains(place));
                (1..now)
                    .filter(explains)
                    .for_each(|earlier| *explained.entry((topic, earlier)).or_default() += 1);
            }
            places.sort_unstable();
            example = example.into_iter().chain([(key, topic, places)]).min();
        }
        let (key, topic, places) = example?;
        // With only a few keys, some count explains a few of them by chance.
        let best = explained.into_iter().max_by_key(|(_, keys)| *keys).filter(|(_, keys)| 2 * keys > count);
        let evidence = match best {
            Some(((topic, earlier), keys)) => format!(
                "by Java's partitioner, `{topic}` growing from {earlier} to {} partitions explains {keys} of them",
                partitions[topic]
            ),
            None => "no earlier partition count explains them, so the producers differ in their partitioner or their Kafka key".into(),
        };
        let example = format!("key {} is in the partitions {places:?} of `{topic}`", show(key));
        Some(Finding {
            cause: Cause::SplitKeys,
            count,
            of: self.keys.len() as u64,
            unit: "keys",
            example,
            evidence: Some(evidence),
        })
    }

    fn hot_keys(&self) -> Option<Finding> {
        let other_keys = ((self.keys.len() as u64) << self.level.min(32)).saturating_sub(1).max(1);
        let exact =
            |(key, count)| (self.keys.get(key).map_or(count, |history: &History| history.records), key);
        let is_hot = |(count, _): &(u64, &Key)| {
            *count >= HOT.0
                && count * HOT.1 >= self.records
                && *count >= HOT.2 * (self.records - count) / other_keys
        };
        let hot: Vec<(u64, &Key)> = self.heaviest.counts().map(exact).filter(is_hot).collect();
        let (most, key) = hot.iter().max()?;
        Some(Finding {
            cause: Cause::HotKeys,
            count: hot.iter().map(|(count, _)| count).sum(),
            of: self.records,
            unit: "records",
            example: format!("key {} has {most} records", show(key)),
            evidence: Some(format!("they are in {} keys", hot.len())),
        })
    }

    fn recommend(&self, findings: &[Finding], counts: bool) -> (Mode, &'static str) {
        let has = |cause| findings.iter().any(|finding| finding.cause == cause);
        let (own, disorder) = (self.contract.mode, has(Cause::OutOfOrder) || has(Cause::SplitKeys));
        match () {
            () if self.contract.version.iter().any(|part| part.kind == PartKind::Position) && !disorder => (
                own,
                "a position shows no disorder that the producer has caused; audit with a version from the value to see that",
            ),
            () if disorder && counts && !has(Cause::Gaps) => (
                Mode::Sequence,
                "the versions count up with no gap, so it can put every event back in order. If each record is a whole state, `latest` does too, with less work",
            ),
            () if disorder => (
                Mode::Latest,
                "it undoes the disorder if each record is a whole state. `sequence` needs versions without gaps, and `every` would hold the late ones",
            ),
            () if own == Mode::Sequence && has(Cause::Gaps) => {
                (Mode::Every, "each key's records are in order, and `sequence` would wait at the gaps")
            }
            () => (own, "each key's records are in order, so the pipeline's own mode suits them"),
        }
    }
}

fn show(key: &Key) -> String {
    quote(&key.to_string())
}
