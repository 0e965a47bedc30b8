//! Periodic checks of the topics and the group, for problems that librdkafka doesn't report.

use std::collections::{BTreeMap, BTreeSet};

use keylane_config::Topics;
use keylane_core::{Failure, Offset};
use rdkafka::consumer::Consumer;

use crate::kafka::client::metadata::TopicMetadata;
use crate::kafka::client::partition::PartitionName;
use crate::kafka::client::{REQUEST_TIMEOUT, describe, topics};
use crate::kafka::observer::Observer;

/// The most partitions or topics that one log line names.
const MAX_NAMED: usize = 10;

pub(super) struct Inspected {
    pub metadata: TopicMetadata,
    /// The last stable offset of each partition that was asked for, or `None` if its leader didn't answer.
    pub ends: BTreeMap<PartitionName, Option<Offset>>,
}

/// The current metadata of the `subscribed` topics, and the ends of the `still` partitions.
pub(super) fn inspect(
    observer: &Observer,
    subscribed: &[String],
    still: BTreeSet<PartitionName>,
) -> Result<Inspected, Failure> {
    let metadata = describe::topics(&observer.client, subscribed, REQUEST_TIMEOUT)
        .map_err(|error| observer.request_failure(&observer.source.topics.to_string(), &error))?;
    let (ranges, _) = observer.ranges(&metadata, &still);
    let with_end = |name: PartitionName| {
        let end = ranges.get(&name).map(|range| range.end);
        (name, end)
    };
    let ends = still.into_iter().map(with_end).collect();
    // Old errors would accumulate, and be reported as the cause of a later failure.
    observer.poll_error_events();
    observer.client.context().clear();
    Ok(Inspected { metadata, ends })
}

/// A message that names the `wanted` topics that don't exist, if there are any.
pub(super) fn missing_topics(wanted: &Topics, metadata: &TopicMetadata) -> Option<String> {
    let missing = topics::missing(wanted, metadata);
    let named = missing[..missing.len().min(MAX_NAMED)].join("; ");
    match missing.len() {
        0 => None,
        1..=MAX_NAMED => Some(named),
        count => Some(format!("{named}; {} more topics don't exist", count - MAX_NAMED)),
    }
}

/// A message that names the `wanted` partitions with no leader, if there are any.
pub(super) fn leaderless(
    metadata: &TopicMetadata,
    wanted: impl Fn(&PartitionName) -> bool,
) -> Option<String> {
    let without = metadata.leaders().filter(|(name, leader)| leader.is_none() && wanted(name));
    let names: Vec<PartitionName> = without.map(|(name, _)| name).collect();
    let named = PartitionName::join(&names[..names.len().min(MAX_NAMED)]);
    match names.len() {
        0 => None,
        1..=MAX_NAMED => Some(format!("Kafka has no leader for {named}")),
        count => Some(format!("Kafka has no leader for {named} and {} more", count - MAX_NAMED)),
    }
}

/// Whether the group's assignment differs from the partitions of the `subscribed` topics. A static member
/// that restarts gets its old partitions back with no rebalance, even if the topics have changed. If Kafka
/// doesn't answer, this returns true, because a rebalance is always safe.
pub(super) fn needs_rebalance(observer: &Observer, subscribed: &[String]) -> bool {
    let Ok(metadata) = describe::topics(&observer.client, subscribed, REQUEST_TIMEOUT) else { return true };
    let existing: BTreeSet<PartitionName> = metadata.leaders().map(|(name, _)| name).collect();
    match describe::assigned_in_group(observer.client.client(), &observer.source.group, REQUEST_TIMEOUT) {
        Ok(assigned) => assigned.is_some_and(|assigned| assigned != existing),
        Err(_) => true,
    }
}
