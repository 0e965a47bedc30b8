//! Tracks the leader epochs of the messages that were read, so that each commit has the right epoch.

use std::collections::VecDeque;

use keylane_core::Offset;

use crate::kafka::client::position::Position;

/// How far a partition has been read, and under which leader epochs.
pub(super) struct Cursor {
    pub next: Position,
    /// The furthest position in each earlier epoch that may still be committed, oldest first.
    earlier: VecDeque<Position>,
}

impl Cursor {
    pub fn new(start: Position) -> Self {
        Self { next: start, earlier: VecDeque::new() }
    }

    pub fn advance(&mut self, position: Position) {
        if position.offset > self.next.offset {
            if position.leader_epoch != self.next.leader_epoch {
                self.earlier.push_back(self.next);
            }
            self.next = position;
        }
    }

    /// `offset`, with the first leader epoch that is known to reach it. An older epoch could have ended in a
    /// gap below the offset, which the broker would report as truncation. `offset` must not decrease between
    /// calls.
    pub fn position_at(&mut self, offset: Offset) -> Position {
        self.earlier.retain(|end| end.offset >= offset);
        Position { offset, leader_epoch: self.earlier.front().unwrap_or(&self.next).leader_epoch }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_gets_the_first_epoch_that_reaches_it() {
        let position = |offset, leader_epoch| Position { offset: Offset(offset), leader_epoch };
        let mut cursor = Cursor::new(position(2, None));
        for (offset, epoch) in [(3, 0), (5, 0), (9, 4), (7, 5)] {
            cursor.advance(position(offset, Some(epoch)));
        }
        assert_eq!(cursor.next, position(9, Some(4)));
        let epochs = [2, 3, 5, 6, 9].map(|offset| cursor.position_at(Offset(offset)).leader_epoch);
        assert_eq!(epochs, [None, Some(0), Some(0), Some(4), Some(4)]);
    }
}
