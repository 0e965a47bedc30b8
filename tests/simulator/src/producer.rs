//! A producer that reorders, repeats, drops and garbles its events, and whose keys move between partitions.

use std::sync::Arc;

use fastrand::Rng;
use keylane_checker::Event;
use keylane_core::contract::Mode;
use keylane_core::record::message::Header;
use keylane_core::{Message, Record};
use keylane_formats::Decoder;

use crate::plan::{Flaw, Plan, Upserts, Versions, pick};
use crate::too_high::HIGHEST_HONEST;
use crate::world::World;

pub const KEYS: [&str; 3] = ["a", "b", "c"];
const MAX_PARTITIONS: usize = 4;
const ALL_FIELDS: &str = "xyz";
/// The header of an upsert that says that it is partial.
const PARTIAL: &str = "partial";

/// Only change streams have partial records, and their versions are not the simulator's. So a header stands in.
pub fn decode(decoder: &Decoder, message: Message) -> Vec<Record> {
    let is_partial = message.headers.iter().any(|header| header.name == PARTIAL && header.value.is_some());
    let mut records = decoder.decode(message);
    for record in records.iter_mut().filter(|_| is_partial) {
        Arc::make_mut(record.context.get_or_insert_default()).is_partial = true;
    }
    records
}

#[derive(Clone, Copy)]
struct UnsentEvent {
    key: usize,
    number: u64,
    /// `None` for a delete.
    content: Option<u64>,
    /// One letter for each field that an upsert has.
    fields: &'static str,
    is_poison: bool,
}

impl UnsentEvent {
    fn good_upsert(key: usize, number: u64) -> Self {
        Self { key, number, content: Some(0), fields: ALL_FIELDS, is_poison: false }
    }
}

pub struct Producer {
    unsent: Vec<UnsentEvent>,
    /// Each key's partition.
    partitions: [usize; KEYS.len()],
    /// Each key's highest number so far.
    highest: [u64; KEYS.len()],
    /// Counts messages, and is their timestamp.
    serial: u64,
    /// How many events were sent beyond the plan.
    extra_events: u64,
}

impl Producer {
    pub fn new(plan: &Plan, partitions: usize, random: &mut Rng) -> Self {
        let mut unsent = Vec::new();
        for (number, key) in (1..=plan.events_per_key).flat_map(|n| (0..plan.keys).map(move |key| (n, key))) {
            let content = (random.u8(..5) > 0).then_some(0);
            let is_poison = plan.happens(Flaw::Poison, 6, random);
            let fields = match plan.upserts {
                Upserts::Replace => ALL_FIELDS,
                _ => pick(random, &[ALL_FIELDS, "xy", "yz", "x", "x"]),
            };
            if !plan.happens(Flaw::Gaps, 10, random) {
                unsent.push(UnsentEvent { key, number, content, fields, is_poison });
            }
        }
        Self {
            unsent,
            partitions: KEYS.map(|_| random.usize(..partitions)),
            highest: Default::default(),
            serial: 0,
            extra_events: 0,
        }
    }
}

impl World {
    pub fn produce(&mut self) {
        let Self { plan, random, producer: Producer { unsent, .. }, .. } = self;
        if plan.happens(Flaw::Garbage, 40, random) {
            return self.send_garbage();
        } else if unsent.is_empty() {
            return;
        } else if plan.has_too_high_versions() && random.u8(..5) == 0 {
            let key = random.usize(..plan.keys);
            let number = 2 * HIGHEST_HONEST + random.u64(..3);
            self.send(UnsentEvent::good_upsert(key, number));
            return;
        }
        let reach = if plan.happens(Flaw::Reordering, 3, random) { unsent.len().min(8) } else { 1 };
        let event = unsent.remove(random.usize(..reach));
        if plan.happens(Flaw::Resends, 4, random) {
            unsent.insert(random.usize(..=unsent.len()), event);
        }
        if plan.is_counted() && plan.happens(Flaw::Conflicts, 8, random) {
            let conflicting = UnsentEvent { content: Some(random.u64(1..3)), is_poison: false, ..event };
            unsent.insert(random.usize(..=unsent.len()), conflicting);
        }
        self.send(event);
    }

    /// Sends a whole upsert that is newer than all of the key's honest events.
    pub fn send_newest(&mut self, key: &str) -> Event {
        let key = KEYS.iter().position(|name| *name == key).unwrap();
        self.producer.extra_events += 1;
        self.send(UnsentEvent::good_upsert(key, self.plan.events_per_key + self.producer.extra_events))
    }

    fn send(&mut self, UnsentEvent { key, number, content, fields, is_poison }: UnsentEvent) -> Event {
        let plan = &self.plan;
        let highest = &mut self.producer.highest[key];
        let has_version =
            plan.versions != Versions::CountedOrNone || content.is_some() || self.random.u8(..4) == 0;
        if has_version {
            *highest = number.max(*highest);
        }
        // The checker's versions are integers. A delete comes just after the upsert of the same number.
        let (version, content_id) = match plan.versions {
            Versions::Offsets => (self.producer.serial + 1, 0),
            Versions::OffsetsWithIds => (self.producer.serial + 1, number),
            _ if plan.mode == Mode::Sequence => (number, content.unwrap_or(u64::from(u8::MAX))),
            _ if has_version => (2 * number + u64::from(content.is_none()), content.unwrap_or(0)),
            _ => (2 * *highest + 1, 0),
        };
        let event = Event { key: KEYS[key].to_owned(), version, content: content_id };
        // Two tombstones can be one event. A target that has accepted an event must not reject a repeat of it.
        if is_poison && self.topic.events().all(|(sent, _)| *sent != event) {
            self.target.poison.insert(event.clone());
        }
        let names: &[&'static str] = if has_version { &["version", "id"] } else { &[] };
        let header =
            |name: &&'static str| Header { name: (*name).into(), value: Some(number.to_string().into()) };
        let mut headers: Vec<Header> = names.iter().map(header).collect();
        if content.is_some() {
            self.target.fields.insert(event.clone(), fields.chars().collect());
        }
        if content.is_some() && plan.upserts == Upserts::MergeMarked {
            let is_partial = fields != ALL_FIELDS;
            // A whole upsert has the header too, with no value. It could otherwise supersede no partial one.
            headers.push(Header { name: PARTIAL.into(), value: is_partial.then(|| "true".into()) });
            self.target.marked_partial.extend(is_partial.then(|| event.clone()));
        }
        let fields: String = fields.chars().map(|field| format!(r#","{field}":0"#)).collect();
        let value = content.map(|content| format!(r#"{{"content":{content}{fields}}}"#));
        self.append(self.producer.partitions[key], event.clone(), value, headers);
        event
    }

    fn send_garbage(&mut self) {
        let event = Event { key: format!("garbage{}", self.producer.serial), version: 1, content: 0 };
        self.target.unreadable.insert(event.clone());
        self.append(self.producer.partitions[0], event, Some("{".to_owned()), Vec::new());
    }

    fn append(&mut self, partition: usize, event: Event, value: Option<String>, headers: Vec<Header>) {
        self.producer.serial += 1;
        let log = &mut self.topic.partitions[partition];
        let offset = log.end;
        let kind = if value.is_some() { "" } else { " (a delete)" };
        self.trace.note("sent", || format!("{event}{kind} at {partition}@{}", offset.0));
        let message = Message {
            log: log.log.clone(),
            offset,
            timestamp: Some(self.producer.serial as i64),
            key: Some(event.key.clone().into()),
            value: value.map(Into::into),
            headers,
        };
        log.messages.push((message, event));
        log.end = if self.random.u8(..8) == 0 { offset.next().next() } else { offset.next() };
    }

    pub fn move_key(&mut self) {
        let key = self.random.usize(..self.plan.keys);
        let partitions = self.topic.partitions.len();
        let is_added = partitions < MAX_PARTITIONS && self.random.bool();
        self.producer.partitions[key] =
            if is_added { self.topic.grow() } else { self.random.usize(..partitions) };
        self.trace.count("key moved");
    }
}
