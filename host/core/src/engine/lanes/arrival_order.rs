//! Batches in arrival order, for a target whose rows are joined by foreign keys.
//!
//! A usual batch takes whole lanes, so it may have a child whose parent was read earlier and is in a later batch. These
//! batches take the records that were read first, whatever their lanes. Only one of them runs at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::{Lanes, Quota};
use crate::engine::batch::Batch;
use crate::guard::held::RowId;
use crate::guard::{Entry, Handling, LaneId, Origin};

/// A retry waits this much longer while other records are ready. One of those may be the parent that it needs.
const RETRY_PATIENCE: Duration = Duration::from_secs(5);

/// A held row's record was read before every record that is not held.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Arrival {
    Held(RowId),
    Read(u64),
}

fn arrival(entry: &Entry) -> Arrival {
    match entry.origin {
        Origin::Held(row) => Arrival::Held(row),
        Origin::Read { serial, .. } => Arrival::Read(serial),
    }
}

impl Lanes {
    /// Like [`Lanes::take`], for a plugin that makes no calls.
    pub fn take_in_arrival_order(
        &mut self,
        now: Duration,
        quota: Quota,
        applied_count: u64,
    ) -> Option<(Batch, usize)> {
        let patience = if self.ready.is_empty() { Duration::ZERO } else { RETRY_PATIENCE };
        let (mut batch, record_count) =
            if self.next_retry().is_some_and(|retry_at| retry_at + patience <= now) {
                self.last_was_a_retry = false;
                let (mut batch, record_count) = self.take(now, quota, applied_count)?;
                batch.entries_mut().sort_by_key(arrival);
                (batch, record_count)
            } else {
                self.take_earliest(quota)?
            };
        batch.entries_mut().iter_mut().for_each(|entry| entry.handling = Handling::ArrivalOrder);
        Some((batch, record_count))
    }

    /// Merges the ready lanes, until the next record would exceed the quota.
    fn take_earliest(&mut self, mut quota: Quota) -> Option<(Batch, usize)> {
        let front =
            |(index, id): (usize, &LaneId)| Some(Reverse((arrival(self.queues.get(id)?.front()?), index)));
        let mut fronts: BinaryHeap<_> = self.ready.iter().enumerate().filter_map(front).collect();
        let mut is_taken = vec![false; self.ready.len()];
        let mut lanes = Vec::new();
        let mut entries = Vec::new();
        while quota.bytes > 0
            && entries.len() < quota.records
            && let Some(Reverse((_, index))) = fronts.pop()
            && (is_taken[index] || lanes.len() < quota.lanes)
            && let Some(queue) = self.queues.get_mut(&self.ready[index])
            && let Some(entry) = queue.pop_front()
        {
            if !std::mem::replace(&mut is_taken[index], true) {
                lanes.push(self.ready[index].clone());
            }
            fronts.extend(queue.front().map(|next| Reverse((arrival(next), index))));
            quota.bytes = quota.bytes.saturating_sub(entry.cost());
            entries.push(entry);
        }
        let mut is_taken = is_taken.into_iter();
        self.ready.retain(|_| is_taken.next() == Some(false));
        let record_count = entries.len();
        (record_count > 0).then(|| (Batch::new(lanes, entries, foldhash::HashMap::default()), record_count))
    }
}
