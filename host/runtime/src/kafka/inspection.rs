//! Regular checks of the topics and the group, for what librdkafka doesn't report.

use std::collections::BTreeSet;

use keylane_config::Topics;
use rdkafka::consumer::Consumer;

use super::describe::{self, Layout};
use super::position::PartitionName;
use super::{Observer, REQUEST_TIMEOUT, topics};

/// How many partitions a message names.
const MAX_NAMED: usize = 10;

/// The topics as they are now, or why Kafka doesn't say.
pub(super) fn inspect(observer: &Observer, subscribed: &[String]) -> Result<Layout, String> {
    let layout = describe::topics(&observer.client, subscribed, REQUEST_TIMEOUT)
        .map_err(|error| observer.unanswered(&observer.source.topics.to_string(), &error).to_string())?;
    // They would pile up, and be given as the cause of some later failure.
    observer.hear_explanations();
    observer.client.context().forget();
    Ok(layout)
}

/// Why an instance that has the `assigned` partitions can't read them all. A missing topic counts only
/// if there is no other, since connectors create a table's topic with its first change.
pub(super) fn obstacle(
    wanted: &Topics,
    layout: &Layout,
    assigned: impl Fn(&PartitionName) -> bool,
) -> Option<String> {
    if layout.topics.is_empty() {
        return topics::missing(wanted, layout).into_iter().next();
    }
    leaderless(layout, assigned)
}

/// A sentence on those of the `wanted` partitions that have no leader.
pub(super) fn leaderless(layout: &Layout, wanted: impl Fn(&PartitionName) -> bool) -> Option<String> {
    let without = layout.leaders().filter(|(name, leader)| leader.is_none() && wanted(name));
    let names: Vec<PartitionName> = without.map(|(name, _)| name).collect();
    let named = PartitionName::join(&names[..names.len().min(MAX_NAMED)]);
    match names.len() {
        0 => None,
        1..=MAX_NAMED => Some(format!("Kafka has no leader for {named}")),
        count => Some(format!("Kafka has no leader for {named} and {} more", count - MAX_NAMED)),
    }
}

/// Whether the group's members have other partitions than the `subscribed` topics do. A static member
/// that restarts gets its old ones back with no rebalance, though topics and partitions have changed.
/// When Kafka doesn't say, a rebalance is the safe answer.
pub(super) fn needs_rebalance(observer: &Observer, subscribed: &[String]) -> bool {
    let Ok(layout) = describe::topics(&observer.client, subscribed, REQUEST_TIMEOUT) else { return true };
    let existing: BTreeSet<PartitionName> = layout.leaders().map(|(name, _)| name).collect();
    match describe::assigned_in_group(observer.client.client(), &observer.source.group, REQUEST_TIMEOUT) {
        Ok(assigned) => assigned.is_some_and(|assigned| assigned != existing),
        Err(_) => true,
    }
}
