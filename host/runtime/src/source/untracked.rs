//! Pushes messages into the engine for a source that commits no offsets.

use std::time::Duration;

use keylane_core::guard::AssignmentId;
use keylane_core::{Offset, Record};

use crate::engine::{DecodedMessage, SharedEngine};

/// How often a wait checks whether the engine is stopping.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Since nothing is committed, all messages count as messages of one partition.
pub(super) struct UntrackedPartition<'a> {
    engine: &'a SharedEngine,
    assignment_id: AssignmentId,
}

impl<'a> UntrackedPartition<'a> {
    pub fn new(engine: &'a SharedEngine) -> Self {
        Self { engine, assignment_id: engine.assign(Offset(0)) }
    }

    /// Waits for room in the buffer first.
    pub fn push(&self, messages: impl IntoIterator<Item = (Offset, Vec<Record>)>) {
        while !self.engine.is_stopping() && !self.engine.await_room(STOP_CHECK_INTERVAL) {}
        let assignment_id = self.assignment_id;
        self.engine.push(messages.into_iter().map(|(offset, records)| DecodedMessage {
            assignment_id,
            offset,
            records,
        }));
    }

    /// Waits until every record has its outcome, or the engine stops.
    pub fn finish(self) {
        while !self.engine.is_stopping() && !self.engine.await_drained(STOP_CHECK_INTERVAL) {}
    }
}
