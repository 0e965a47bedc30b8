//! Explains why a partition doesn't have the next offset to read. Continuing would skip records.

use std::collections::BTreeMap;
use std::ops::Range;

use keylane_core::Offset;

use crate::kafka::client::metadata::TopicMetadata;
use crate::kafka::client::partition::PartitionName;
use crate::kafka::observer::Observer;

const RESET: &str = "reset the group's offsets to the earliest, with `keylane pause`, \
    `keylane offsets reset --to earliest` and `keylane resume`";

/// librdkafka's `reason` names no partition, so this compares each partition's `next` offset with its range.
pub(super) fn explain(
    observer: &Observer,
    metadata: &TopicMetadata,
    next: &BTreeMap<PartitionName, Offset>,
    reason: &str,
) -> String {
    let (ranges, _) = observer.ranges(metadata, &next.keys().cloned().collect());
    let mut truncated = Vec::new();
    let mut past_end = None;
    for (name, &offset) in next {
        let range = ranges.get(name);
        if let Some(range) = range.filter(|range| offset < range.start) {
            return deleted(name, offset..range.start);
        }
        // Only the broker's check of the leader epoch proves a truncation. librdkafka reports it as text.
        if reason.contains(&format!("at offset {} (", offset.0)) {
            truncated.push(name.clone());
        } else if let Some(range) = range.filter(|range| offset > range.end) {
            past_end.get_or_insert_with(|| past_the_end(name, offset, range.end));
        }
    }
    if truncated.is_empty() {
        return past_end.unwrap_or_else(|| {
            format!("an offset is no longer in its partition ({reason}). To continue, {RESET}")
        });
    }
    format!(
        "the log of {} was truncated, as after an unclean leader election, so other records take offsets \
         that were already read ({reason}). To read those records, {RESET}. With `offset` as the version, \
         run `keylane guard reset` too",
        PartitionName::join(&truncated)
    )
}

fn past_the_end(name: &PartitionName, offset: Offset, end: Offset) -> String {
    format!(
        "the next offset to read, {}, is past the end of {name}, which is {}. There are two possible causes.\n  \
         The group's offset was set too high, by hand or by copying it from another cluster. Reset it to the \
         right offset, with `keylane pause`, `keylane offsets reset --to TIME` and `keylane resume`.\n  \
         Or the log of {name} was truncated or replaced: by an unclean leader election, a lost disk, a restore \
         from a backup, or a re-created topic. To read its new records, {RESET}. With `offset` as the version, \
         run `keylane guard reset` too",
        offset.0, end.0
    )
}

pub(super) fn deleted(name: &PartitionName, offsets: Range<Offset>) -> String {
    format!(
        "Kafka has deleted offsets {} to {} of {name}, which were not yet applied. To continue without them, {RESET}",
        offsets.start.0,
        offsets.end.0 - 1
    )
}
