//! How long a record takes at a steady rate, and how long a writer takes to start.

use std::time::{Duration, Instant};

use keylane_harness::{Database, Server, Session, Topic, until};

use crate::connect::{self, Worker};
use crate::data::{Load, event};
use crate::report::{Measure, Results};
use crate::{CONNECT, KEYLANE, tables};

const RATE: u64 = 5_000;

/// The first seconds are not counted.
const WARM_UP: u64 = 2 * RATE;
const COUNTED: u64 = 8 * RATE;

/// Between two looks at the table. A row's time ends with the look that finds it.
const LOOK_EVERY: Duration = Duration::from_millis(5);

pub fn run(worker: Option<&Worker>, results: &mut Results) {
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

/// The 99th percentile, in milliseconds, from when a record is due to be sent until another connection sees its row.
fn steady<W>(start: impl FnOnce(&Database, &Load) -> W) -> f64 {
    let (first, end) = (6, WARM_UP + COUNTED);
    let mut load = Load::unique(first);
    let database = load.database(Server::Mysql);
    let (_writer, mut session) = (start(&database, &load), database.session());
    until("every partition is being read", || count(&mut session) == first);

    let (producer, started) = (Topic::producer(&[]), Instant::now());
    let due = |id: u64| started + Duration::from_secs(id - first) / RATE as u32;
    let mut seen: Vec<Option<Instant>> = vec![None; end as usize];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in first..end {
                std::thread::sleep(due(id - (id - first) % 5).saturating_duration_since(Instant::now()));
                load.topic.enqueue(&producer, [event(&(id, 1))]);
            }
        });
        let mut lowest = first as usize;
        while lowest < seen.len() {
            std::thread::sleep(LOOK_EVERY);
            let (rows, now) =
                (session.rows(&format!("SELECT id FROM t WHERE id >= {lowest}")), Instant::now());
            rows.iter().for_each(|id| _ = seen[id.parse::<usize>().unwrap()].get_or_insert(now));
            lowest += seen[lowest..].iter().take_while(|time| time.is_some()).count();
        }
    });
    load.note_sent((first..end).map(|id| (id, 1)));
    assert_eq!(load.wrong_rows(&database), 0);
    let mut times: Vec<Duration> =
        (WARM_UP..end).map(|id| seen[id as usize].unwrap() - due(id - (id - first) % 5)).collect();
    times.sort_unstable();
    eprintln!(
        "steady: the median is {:.0?}, and the 90th percentile {:.0?}",
        times[times.len() / 2],
        times[times.len() * 9 / 10]
    );
    times[times.len() * 99 / 100].as_secs_f64() * 1e3
}

fn count(session: &mut Session) -> u64 {
    session.rows("SELECT COUNT(*) FROM t")[0].parse().unwrap()
}

/// The broker has no delay for a new group.
pub fn start(has_peers: bool, results: &mut Results) {
    fn first_write<W>(load: &Load, start: impl FnOnce(&Database) -> W) -> f64 {
        let database = load.database(Server::Mysql);
        let (mut session, started, _writer) = (database.session(), Instant::now(), start(&database));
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
