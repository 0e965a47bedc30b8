//! The producer of the one topic that every target's pipeline reads. Each event goes to a random partition.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use keylane_checker::Event;
use keylane_harness::{Event as Message, Topic};
use serde_json::json;

pub const PARTITIONS: i32 = 6;
const KEYS: usize = 60;
const HOT_KEYS: usize = 5;

/// One event in this many is sent again later, and the same share is only sent later.
const DISORDER: u32 = 50;

pub struct Load<'a> {
    topic: &'a Topic,
    /// New events a second.
    rate: u64,
    /// How many new events may still be sent. Without this limit, a slow machine's backlog would only grow.
    pub allowance: u64,
    last_tick: Duration,
    random: Rng,
    versions: [u64; KEYS],
    delayed: Vec<Event>,
    /// Each event with its partition.
    pub sent: Vec<(Event, i32)>,
    pub deletes: BTreeSet<Event>,
}

/// The keys of the steady load.
pub fn keys() -> impl Iterator<Item = String> {
    (0..KEYS).map(key)
}

fn key(index: usize) -> String {
    format!("key-{index:02}")
}

impl<'a> Load<'a> {
    pub fn new(topic: &'a Topic, rate: u64, random: Rng) -> Self {
        Self {
            topic,
            rate,
            allowance: 0,
            last_tick: Duration::ZERO,
            random,
            versions: [0; KEYS],
            delayed: Vec::new(),
            sent: Vec::new(),
            deletes: BTreeSet::new(),
        }
    }

    pub fn tick(&mut self, elapsed: Duration) {
        let mut events: Vec<Event> = self.delayed.extract_if(.., |_| self.random.u8(..20) == 0).collect();
        let due_at = |time: Duration| (time.as_secs_f64() * self.rate as f64) as u64;
        let due = self.allowance.min(due_at(elapsed) - due_at(self.last_tick));
        self.allowance -= due;
        self.last_tick = elapsed;
        for _ in 0..due {
            let among = if self.random.bool() { HOT_KEYS } else { KEYS };
            let index = self.random.usize(..among);
            self.versions[index] += 1;
            let event = Event::from((key(index), self.versions[index]));
            self.deletes.extend((self.random.u8(..5) == 0).then(|| event.clone()));
            let roll = self.random.u32(..DISORDER);
            self.delayed.extend((roll <= 1).then(|| event.clone()));
            events.extend((roll != 0).then_some(event));
        }
        self.send(events);
    }

    pub fn send_the_delayed_events(&mut self) {
        let delayed = std::mem::take(&mut self.delayed);
        self.send(delayed);
    }

    /// An event is a tombstone if it is in `deletes`. The version is in a header, so the target doesn't know
    /// that `n` is the version.
    pub fn send(&mut self, events: Vec<Event>) {
        self.topic.send(events.into_iter().map(|event| {
            let partition = self.random.i32(0..PARTITIONS);
            let message = match self.deletes.contains(&event) {
                true => Message::tombstone(json!({ "id": event.key })),
                false => Message::new(json!({ "id": event.key, "n": event.version })),
            };
            let message = message.header("version", event.version).on(partition);
            self.sent.push((event, partition));
            message
        }));
    }
}
