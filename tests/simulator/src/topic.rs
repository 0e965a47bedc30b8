//! A topic, which remembers the event that each of its messages stands for.

use std::sync::Arc;

use keylane_checker::Event;
use keylane_core::control::ResetNumber;
use keylane_core::{Log, LogId, Message, Offset};

pub struct Partition {
    pub log: Arc<Log>,
    pub messages: Vec<(Message, Event)>,
    /// Retention has removed the messages below this offset. They stay in the list, for the checks.
    pub start: Offset,
    /// It may be past the last message, as after a transaction's marker.
    pub end: Offset,
    pub committed: Offset,
    /// The reset number in the commit.
    pub committed_under: ResetNumber,
    /// The store's copy of the committed offset, which lags behind.
    pub saved: Offset,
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
            start: Offset(0),
            saved: Offset(0),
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

    pub fn partition_of(&self, log: LogId) -> usize {
        self.partitions.iter().position(|partition| partition.log.id == log).unwrap()
    }

    /// Each with its partition.
    pub fn events(&self) -> impl Iterator<Item = (&Event, i32)> {
        let messages = self.partitions.iter().flat_map(|partition| &partition.messages);
        messages.map(|(message, event)| (event, message.log.partition))
    }
}

impl Partition {
    pub fn events_between(&self, from: Offset, to: Offset) -> impl Iterator<Item = &Event> {
        let messages = self.messages.iter().filter(move |(message, _)| (from..to).contains(&message.offset));
        messages.map(|(_, event)| event)
    }

    pub fn next_from(&self, offset: Offset) -> Option<&(Message, Event)> {
        self.messages.get(self.messages.partition_point(|(message, _)| message.offset < offset))
    }
}
