//! How long a record takes at a steady rate, and how long a writer takes to start.

use std::time::{Duration, Instant};

use keylane_harness::{Database, Server, Session, Topic, until};
use rdkafka::Message;

use crate::connect::{self, Worker};
use crate::data::{Load, event};
use crate::idle::bare_consumer;
use crate::report::{Measure, Results};
use crate::{BARE_LOOP, CONNECT, KEYLANE, tables};

const RATE: u64 = 5_000;

/// The first seconds are not counted.
const WARM_UP: u64 = 2 * RATE;
const END: u64 = WARM_UP + 8 * RATE;

/// One record is in each partition beforehand.
const FIRST: u64 = 6;

/// Between two looks at the table. A row's time ends with the look that finds it.
const LOOK_EVERY: Duration = Duration::from_millis(5);

pub fn run(worker: Option<&Worker>, results: &mut Results) {
    results.add("steady", BARE_LOOP, Measure::Latency, kafka_alone());
    let p99 = steady(|database, load| tables::pipeline(database, load).start());
    results.add("steady", KEYLANE, Measure::Latency, p99);
    if let Some(worker) = worker {
        results.add(
            "steady",
            CONNECT,
            Measure::Latency,
            steady(|database, load| worker.connector(database, &load.topic)),
        );
    }
}

/// Until another connection sees each row.
fn steady<W>(start: impl FnOnce(&Database, &Load) -> W) -> f64 {
    let mut load = Load::unique(FIRST);
    let database = load.database(Server::Mysql);
    let _writer = start(&database, &load);
    let mut session = database.session();
    until("every partition is being read", || count(&mut session) == FIRST);
    let p99 = send_steadily(&load, |lowest| {
        std::thread::sleep(LOOK_EVERY);
        session
            .rows(&format!("SELECT id FROM t WHERE id >= {lowest}"))
            .iter()
            .map(|id| id.parse().unwrap())
            .collect()
    });
    load.note_sent((FIRST..END).map(|id| (id, 1)));
    assert_eq!(load.wrong_rows(&database), 0);
    p99
}

/// Until a consumer that does nothing has each record.
fn kafka_alone() -> f64 {
    let load = Load::unique(FIRST);
    let consumer = bare_consumer(&load);
    send_steadily(&load, |_| {
        let message = consumer.poll(Duration::from_secs(60)).unwrap().unwrap();
        vec![str::from_utf8(message.key().unwrap()).unwrap().parse().unwrap()]
    })
}

/// The 99th percentile, in milliseconds, from when a record is due to be sent until `look` finds its id.
/// That is told the lowest that it has yet to find.
fn send_steadily(load: &Load, mut look: impl FnMut(usize) -> Vec<usize>) -> f64 {
    let producer = Topic::producer(&[]);
    let started = Instant::now();
    let due = |id: u64| started + Duration::from_secs((id - FIRST) / 5 * 5) / RATE as u32;
    let mut seen: Vec<Option<Instant>> = vec![None; END as usize];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in FIRST..END {
                std::thread::sleep(due(id).saturating_duration_since(Instant::now()));
                load.topic.enqueue(&producer, [event(&(id, 1))]);
            }
        });
        let mut lowest = FIRST as usize;
        while lowest < seen.len() {
            let ids = look(lowest);
            let now = Instant::now();
            ids.into_iter().for_each(|id| _ = seen[id].get_or_insert(now));
            lowest += seen[lowest..].iter().take_while(|time| time.is_some()).count();
        }
    });
    let mut times: Vec<Duration> = (WARM_UP..END).map(|id| seen[id as usize].unwrap() - due(id)).collect();
    times.sort_unstable();
    let percentile = |share: usize| times[times.len() * share / 100];
    eprintln!("steady: the median is {:.0?}, and the 90th percentile {:.0?}", percentile(50), percentile(90));
    percentile(99).as_secs_f64() * 1e3
}

fn count(session: &mut Session) -> u64 {
    session.rows("SELECT COUNT(*) FROM t")[0].parse().unwrap()
}

/// The broker has no delay for a new group.
pub fn start(has_peers: bool, results: &mut Results) {
    fn first_write<W>(load: &Load, start: impl FnOnce(&Database) -> W) -> f64 {
        let database = load.database(Server::Mysql);
        let mut session = database.session();
        let started = Instant::now();
        let _writer = start(&database);
        until("it writes", || count(&mut session) > 0);
        let milliseconds = started.elapsed().as_secs_f64() * 1e3;
        until("it has finished", || count(&mut session) == load.records.len() as u64);
        assert_eq!(load.wrong_rows(&database), 0);
        milliseconds
    }
    let load = Load::unique(60);
    results.add(
        "start",
        KEYLANE,
        Measure::Latency,
        first_write(&load, |database| tables::pipeline(database, &load).start()),
    );
    if has_peers {
        results.add(
            "start",
            CONNECT,
            Measure::Latency,
            first_write(&load, |database| connect::alone(database, &load.topic)),
        );
    }
}
