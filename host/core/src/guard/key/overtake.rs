//! Lets the newest record of a queue go first, in mode `latest` with an external plugin.
//!
//! A key has one call at a time. If each queued record needed its own, a busy key's queue could grow faster than it
//! shrinks, and would never end. The overtaken records keep their rows, since they are needed if the newest one is
//! rejected. Otherwise they are stale when they reach the head. The engine does the same within a lane.

use super::KeyGuard;
use crate::guard::Entry;
use crate::guard::case::RowRef;
use crate::guard::held::{HeldRecord, HeldStatus, QueuePosition, QueueSlot, Reason};

impl KeyGuard<'_, '_> {
    /// `entries` are the key's entries, in the order of its queue. Returns the index of the one that may go first, if
    /// that is not the first one.
    pub fn choose_overtaking<'e>(&mut self, entries: impl Iterator<Item = &'e Entry>) -> Option<usize> {
        if !self.rules.overtakes() {
            return None;
        }
        let mut newest: Option<(usize, &Entry, RowRef)> = None;
        for (index, (entry, (row, held))) in entries.zip(self.held.queue()).enumerate() {
            if entry.held_row().map(RowRef::Stored) != Some(row) || !only_waits(held) {
                break;
            }
            match newest {
                // A lane's newest record joins the queue before the records that it has overtaken.
                Some((_, newer, _)) if newer.may_overtake_in_queue(entry) => {}
                Some((_, older, _)) if !entry.may_overtake_in_queue(older) => break,
                _ => newest = Some((index, entry, row)),
            }
        }
        let (index, _, row) = newest.filter(|(index, ..)| *index > 0)?;
        self.overtaking = Some(row);
        Some(index)
    }
}

/// Whether a record is held only because of the records before it.
fn only_waits(held: &HeldRecord) -> bool {
    held.reason == Reason::Waiting
        && matches!(
            held.status,
            HeldStatus::Queued(QueueSlot { position: QueuePosition::BY_ARRIVAL, request: None, .. })
        )
}
