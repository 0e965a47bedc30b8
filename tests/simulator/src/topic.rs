//! A topic, which remembers the event that each of its messages stands for.

use std::sync::Arc;

use keylane_checker::Event;
use keylane_core::control::ResetNumber;
use keylane_core::{Log, Message, Offset};

pub struct Partition {
    pub log: Arc<Log>,
    pub messages: Vec<(Message, Event)>,
    /// It may be past the last message, as after a transaction's marker.
    pub end: Offset,
    pub committed: Offset,
    /// The reset number in the commit.
    pub committed_under: ResetNumber,
}

#[derive(Default)]
pub struct Topic {
    pub partitions: Vec<Partition>,
}

impl Topic {
    /// Returns the new partition's number.
    pub fn grow(&mut self) -> usize {
        let number = self.partitions.len();
        let log = Log::new("events", 1, number as i32);
        self.partitions.push(Partition {
            log,
            messages: Vec::new(),
            end: Offset(0),
            committed: Offset(0),
            committed_under: ResetNumber::default(),
        });
        number
    }

    pub fn event_at(&self, partition: i32, offset: Offset) -> &Event {
        &self.partitions[partition as usize].next_from(offset).unwrap().1
    }

    pub fn event_of(&self, message: &Message) -> &Event {
        self.event_at(message.log.partition, message.offset)
    }

    /// Each with its partition.
    pub fn events(&self) -> impl Iterator<Item = (&Event, i32)> {
        let messages = self.partitions.iter().flat_map(|partition| &partition.messages);
        messages.map(|(message, event)| (event, message.log.partition))
    }
}

impl Partition {
    pub fn next_from(&self, offset: Offset) -> Option<&(Message, Event)> {
        self.messages.get(self.messages.partition_point(|(message, _)| message.offset < offset))
    }
}
