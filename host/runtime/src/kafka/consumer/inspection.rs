//! Periodic checks of the topics and the group, for problems that librdkafka doesn't report.

use std::collections::BTreeSet;

use keylane_config::Topics;
use keylane_core::Failure;
use rdkafka::consumer::Consumer;

use crate::kafka::client::metadata::TopicMetadata;
use crate::kafka::client::partition::PartitionName;
use crate::kafka::client::{REQUEST_TIMEOUT, describe, topics};
use crate::kafka::observer::Observer;

/// The most partitions that one log line names.
const MAX_NAMED: usize = 10;

/// The current metadata of the `subscribed` topics.
pub(super) fn inspect(observer: &Observer, subscribed: &[String]) -> Result<TopicMetadata, Failure> {
    let metadata = describe::topics(&observer.client, subscribed, REQUEST_TIMEOUT)
        .map_err(|error| observer.request_failure(&observer.source.topics.to_string(), &error))?;
    // Old errors would accumulate, and be reported as the cause of a later failure.
    observer.poll_error_events();
    observer.client.context().clear();
    Ok(metadata)
}

/// Why the instance can't read all its `assigned` partitions. A missing topic counts only if no topic exists,
/// because connectors create a table's topic at the table's first change.
pub(super) fn wait_reason(
    wanted: &Topics,
    metadata: &TopicMetadata,
    assigned: impl Fn(&PartitionName) -> bool,
) -> Option<String> {
    if metadata.topics.is_empty() {
        return topics::missing(wanted, metadata).into_iter().next();
    }
    leaderless(metadata, assigned)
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
