//! Names of partitions, and positions in them.

use std::collections::VecDeque;
use std::fmt;

use keylane_core::Offset;
use rdkafka::TopicPartitionList;
use rdkafka::error::KafkaResult;

use super::{ffi, topics};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartitionName {
    pub topic: String,
    pub number: i32,
}

impl PartitionName {
    pub fn new(topic: &str, number: i32) -> Self {
        Self { topic: topic.to_owned(), number }
    }

    pub fn all_in(list: &TopicPartitionList) -> Vec<Self> {
        list.elements().iter().map(|element| Self::new(element.topic(), element.partition())).collect()
    }

    pub fn list(names: impl IntoIterator<Item = Self>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for name in names {
            list.add_partition(&name.topic, name.number);
        }
        list
    }

    /// For a message.
    pub fn join(names: &[Self]) -> String {
        let names: Vec<String> = names.iter().map(Self::to_string).collect();
        if names.is_empty() { "none".to_owned() } else { names.join(", ") }
    }
}

impl fmt::Display for PartitionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

/// The next offset to read. With a leader epoch, the broker checks that the log still has that epoch's
/// messages up to the offset, which is how a truncated log is noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub offset: Offset,
    pub leader_epoch: Option<i32>,
}

impl Position {
    pub fn in_list(list: &TopicPartitionList, name: &PartitionName) -> Option<Self> {
        Some(Self {
            offset: Offset(topics::offset_of(list, &name.topic, name.number)?),
            leader_epoch: ffi::leader_epoch(list, &name.topic, name.number),
        })
    }

    pub fn add_to(
        self,
        list: &mut TopicPartitionList,
        name: &PartitionName,
        metadata: &str,
    ) -> KafkaResult<()> {
        let mut element = list.add_partition(&name.topic, name.number);
        element.set_offset(rdkafka::Offset::Offset(self.offset.0))?;
        if !metadata.is_empty() {
            element.set_metadata(metadata);
        }
        if let Some(epoch) = self.leader_epoch {
            ffi::set_last_leader_epoch(list, epoch);
        }
        Ok(())
    }
}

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

    /// `offset`, with the first epoch that is known to reach it. An older epoch could have ended in a
    /// gap below the offset, and the broker would take that for truncation. Offsets must not go back.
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
