//! The first and the end offset of each partition, asked of each leader separately.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use keylane_core::Offset;
use rdkafka::TopicPartitionList;
use rdkafka::error::{KafkaError, KafkaResult};

use super::Observer;
use crate::kafka::client::metadata::TopicMetadata;
use crate::kafka::client::partition::PartitionName;
use crate::kafka::client::{SHORT_TIMEOUT, topics};

impl Observer {
    /// The range of offsets in each `wanted` partition. If a leader doesn't answer, only its own partitions are
    /// left out, and its error is returned too.
    pub(in crate::kafka) fn ranges(
        &self,
        metadata: &TopicMetadata,
        wanted: &BTreeSet<PartitionName>,
    ) -> (BTreeMap<PartitionName, Range<Offset>>, Option<KafkaError>) {
        let mut by_leader: BTreeMap<i32, Vec<PartitionName>> = BTreeMap::new();
        for (name, leader) in metadata.leaders().filter(|(name, _)| wanted.contains(name)) {
            if let Some(leader) = leader {
                by_leader.entry(leader).or_default().push(name);
            }
        }
        let mut ranges = BTreeMap::new();
        let mut error = None;
        std::thread::scope(|scope| {
            let asked: Vec<_> = by_leader
                .into_values()
                .map(|names| scope.spawn(|| self.ranges_of_one_leader(names)))
                .collect();
            for answer in asked {
                match answer.join().unwrap_or(Err(KafkaError::Canceled)) {
                    Ok(more) => ranges.extend(more),
                    Err(request_failure) => error = Some(request_failure),
                }
            }
        });
        (ranges, error)
    }

    fn ranges_of_one_leader(
        &self,
        names: Vec<PartitionName>,
    ) -> KafkaResult<Vec<(PartitionName, Range<Offset>)>> {
        let list = PartitionName::list(names.iter().cloned());
        let firsts = topics::list_offsets(&self.client, &list, rdkafka::Offset::Beginning, SHORT_TIMEOUT)?;
        let ends = topics::list_offsets(&self.client, &list, rdkafka::Offset::End, SHORT_TIMEOUT)?;
        let offset = |list_offsets: &TopicPartitionList, name: &PartitionName| {
            topics::offset_of(list_offsets, &name.topic, name.number)
                .map(Offset)
                .ok_or(KafkaError::NoMessageReceived)
        };
        let range = |name| {
            let range = offset(&firsts, &name)?..offset(&ends, &name)?;
            Ok((name, range))
        };
        names.into_iter().map(range).collect()
    }
}
