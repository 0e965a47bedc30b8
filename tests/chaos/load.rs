//! The producer. It sends at a fixed rate, sends some events late and some twice, and records each event's
//! partition and offset.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use fastrand::Rng;
use keylane_checker::Event;
use rdkafka::producer::BaseProducer;

use crate::workload::{Kind, Workload};

const KEYS: usize = 500;

/// The webhook's rate is low, because a key's calls run one at a time with two transactions each, and the
/// other pipelines keep the machine busy.
const MAX_CALL_RATE: u64 = 30;
const TICK: Duration = Duration::from_millis(50);

/// One event in this many is sent again later. Except in `every`, the same share is only sent later.
const DISORDER: u32 = 100;

/// A key and a version.
type KeyVersion = (usize, u64);

pub struct Sent {
    /// Each partition's events, in the order of their offsets.
    partitions: Vec<Vec<KeyVersion>>,
    /// The events that were sent late or twice.
    pub disordered: BTreeSet<Event>,
}

impl Sent {
    pub fn at(&self, partition: usize, offset: usize) -> Event {
        let (key, version) = self.partitions[partition][offset];
        (key.to_string(), version).into()
    }

    pub fn events(&self) -> Vec<(Event, i32)> {
        let of = |partition: usize| {
            (0..self.partitions[partition].len())
                .map(move |offset| (self.at(partition, offset), partition as i32))
        };
        (0..self.partitions.len()).flat_map(of).collect()
    }

    pub fn ends(&self) -> Vec<i64> {
        self.partitions.iter().map(|events| events.len() as i64).collect()
    }
}

struct Stream<'a> {
    workload: &'a Workload,
    producer: BaseProducer,
    versions: [u64; KEYS],
    /// New events a second.
    rate: u64,
    hot_keys: usize,
    /// Each tick sends about half of these.
    delayed: Vec<KeyVersion>,
    sent: Sent,
}

pub struct Load<'a> {
    streams: Vec<Stream<'a>>,
    random: Rng,
}

impl<'a> Load<'a> {
    /// `rate` is the events a second of the four pipelines that write to tables.
    pub fn new(workloads: &'a [Workload], rate: u64, random: Rng) -> Self {
        let stream = |workload: &'a Workload| Stream {
            workload,
            producer: keylane_harness::Topic::producer(&[]),
            versions: [0; KEYS],
            rate: match workload.kind {
                Kind::Latest => rate * 4 / 10,
                Kind::Changes | Kind::Sequence | Kind::Every => rate * 2 / 10,
                Kind::Webhook => MAX_CALL_RATE.min(rate / 10),
            },
            hot_keys: if workload.kind == Kind::Webhook { 100 } else { 10 },
            delayed: Vec::new(),
            sent: Sent {
                partitions: vec![Vec::new(); workload.topic.partitions() as usize],
                disordered: BTreeSet::new(),
            },
        };
        Self { streams: workloads.iter().map(stream).collect(), random }
    }

    pub fn records(&self) -> u64 {
        self.sent().flat_map(Sent::ends).sum::<i64>() as u64
    }

    /// What was sent to each workload.
    pub fn sent(&self) -> impl Iterator<Item = &Sent> {
        self.streams.iter().map(|stream| &stream.sent)
    }

    /// Most keys then move to another partition, while their old partition may still have a backlog.
    pub fn add_a_partition(&mut self) {
        for stream in &mut self.streams {
            stream.flush();
            stream.sent.partitions.push(Vec::new());
            stream.workload.topic.grow_to(stream.sent.partitions.len() as i32);
            stream.producer = keylane_harness::Topic::producer(&[]);
        }
    }

    fn tick(&mut self, elapsed: Duration) {
        for stream in &mut self.streams {
            let due = (elapsed.as_secs_f64() * stream.rate as f64) as u64;
            stream.tick(due.saturating_sub(stream.versions.iter().sum()), &mut self.random);
        }
    }
}

impl Stream<'_> {
    fn tick(&mut self, records: u64, random: &mut Rng) {
        let mut now = Vec::new();
        let due = self.delayed.extract_if(.., |_| random.bool()).collect::<Vec<_>>();
        for _ in 0..records {
            // A few keys are hot, as in real traffic, so that their events race.
            let among = if random.bool() { self.hot_keys } else { KEYS };
            let key = random.usize(..among);
            self.versions[key] += 1;
            let event = (key, self.versions[key]);
            let roll = random.u32(..DISORDER);
            if roll <= 1 {
                self.delayed.push(event);
                self.sent.disordered.insert((key.to_string(), event.1).into());
            }
            now.extend((roll != 0 || self.workload.kind == Kind::Every).then_some(event));
        }
        self.send([now, due].concat());
    }

    fn send(&mut self, events: Vec<KeyVersion>) {
        let messages = |event @ (key, version): KeyVersion| {
            let partition = key % self.sent.partitions.len();
            let messages = self.workload.kind.messages(key, version);
            self.sent.partitions[partition].extend(messages.iter().map(|_| event));
            messages.into_iter().map(move |message| message.on(partition as i32))
        };
        self.workload.topic.enqueue(&self.producer, events.into_iter().flat_map(messages));
    }

    fn flush(&self) {
        self.workload.topic.send_with(&self.producer, []);
    }
}

/// Calls `tick` with the elapsed time, on another thread, until `work` ends.
pub fn tick_during(tick: impl Fn(Duration) + Send, work: impl FnOnce()) {
    std::thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let started = Instant::now();
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                tick(started.elapsed());
            }
        });
        work();
    });
}

/// Sends events while `work` runs, and then sends the delayed events.
pub fn run_during(load: &Mutex<Load<'_>>, work: impl FnOnce()) {
    tick_during(|elapsed| load.lock().unwrap().tick(elapsed), work);
    for stream in &mut load.lock().unwrap().streams {
        let delayed = std::mem::take(&mut stream.delayed);
        stream.send(delayed);
        stream.flush();
    }
}
