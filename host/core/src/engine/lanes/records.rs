//! Which of one lane's records go into a batch.

use std::collections::VecDeque;

use super::Quota;
use crate::guard::{Entry, LastAttempt};

/// Moves a lane's answered record to a batch's `entries`. If its call has succeeded, the records that it overtook go
/// with it, and end in the same transaction.
pub(super) fn take_answer(queue: &mut VecDeque<Entry>, entries: &mut Vec<Entry>) {
    let Some(answer) = queue.pop_front() else { return };
    let has_superseded =
        !answer.overtaken && matches!(answer.last_attempt.as_deref(), Some(LastAttempt::Done));
    entries.push(answer);
    if has_superseded {
        let overtaken = queue.iter().take_while(|entry| entry.overtaken).count();
        entries.extend(queue.drain(..overtaken));
        shrink(queue);
    }
}

/// Moves records from the front of one lane's `queue` to a batch's `entries`, and charges them to `quota`.
pub(super) fn take_records(queue: &mut VecDeque<Entry>, quota: &mut Quota, entries: &mut Vec<Entry>) {
    let has_overtaken = quota.newest_first && move_newest_to_front(queue);
    let records_per_lane = if has_overtaken { 1 } else { quota.records_per_lane };
    let first = entries.len();
    while let Some(entry) = queue.pop_front_if(|entry| {
        // Overtaken records need no call, so a run of them goes into one batch. They do need calls if the newest record
        // was rejected, and a batch has then deferred them.
        let is_superseded = |entry: &Entry| entry.overtaken && !entry.was_deferred;
        // A key's queue is not in the order of versions, because a lane's newest record joins it first.
        let is_in_run = |last: &Entry| entry.may_overtake_in_queue(last) || last.may_overtake_in_queue(entry);
        let lane_has_room = entries.len() - first < records_per_lane
            || (is_superseded(entry) && is_superseded(&entries[first]))
            || (quota.newest_first && entries[first..].last().is_some_and(is_in_run));
        lane_has_room && quota.bytes > 0 && quota.records > 0
    }) {
        quota.bytes = quota.bytes.saturating_sub(entry.cost());
        quota.records -= 1;
        entries.push(entry);
    }
    shrink(queue);
}

/// If the lane starts with records that each supersede the one before, the last of them moves to the front. Only that
/// record then needs a call. The overtaken records stay in the lane, since they are needed if it is rejected.
///
/// Returns whether a record has moved. No record is overtaken twice, so the work is linear in a lane's records.
fn move_newest_to_front(queue: &mut VecDeque<Entry>) -> bool {
    let pairs = queue.iter().zip(queue.iter().skip(1));
    let overtaken = pairs.take_while(|(older, newer)| newer.may_overtake(older)).count();
    if overtaken > 0
        && let Some(newest) = queue.remove(overtaken)
    {
        queue.iter_mut().take(overtaken).for_each(|entry| entry.overtaken = true);
        queue.push_front(newest);
    }
    overtaken > 0
}

/// Otherwise the queue would keep its largest capacity for as long as its key is busy. Shrinking copies the records, so
/// it must not happen for each record that is taken.
fn shrink(queue: &mut VecDeque<Entry>) {
    if queue.capacity() > 4 * queue.len() {
        queue.shrink_to(2 * queue.len());
    }
}
