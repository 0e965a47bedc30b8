//! The control group: a typical consumer with no guard. It reads the topic of `latest`, commits on a timer,
//! and passes the polled records to a pool of threads that upsert or delete.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use keylane_checker::History;
use keylane_harness::{Database, Server, Session, service, until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message};
use serde_json::Value;

use crate::load::Sent;
use crate::workload::{Workload, watched_history};

const THREADS: usize = 4;
const ROWS_PER_STATEMENT: usize = 50;

struct Row {
    id: u64,
    /// `None` for a tombstone.
    n: Option<u64>,
}

pub struct Control {
    /// Tells the reader where the partitions end.
    ends: Sender<Vec<i64>>,
    threads: Vec<JoinHandle<()>>,
}

impl Control {
    pub fn start(workload: &Workload, database: &Database) -> Self {
        database.create_watched_table("unguarded");
        let (ends, final_ends) = mpsc::channel();
        let (statements, queue) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));
        let topic = workload.topic.name.clone();
        let mut threads = vec![thread::spawn(move || read(&topic, &statements, &final_ends))];
        for _ in 0..THREADS {
            let queue = Arc::clone(&queue);
            let url = database.url.clone();
            threads.push(thread::spawn(move || write(&url, &queue)));
        }
        Self { ends, threads }
    }

    /// Waits until the control has written everything that was sent, and returns its history.
    pub fn history(self, database: &Database, sent: &Sent) -> History {
        self.ends.send(sent.ends()).unwrap();
        until("the control has caught up", || self.threads.iter().all(JoinHandle::is_finished));
        self.threads.into_iter().for_each(|thread| thread.join().unwrap());
        History { sent: sent.events(), ..watched_history(database, "unguarded", sent) }
    }
}

fn read(topic: &str, statements: &Sender<String>, final_ends: &Receiver<Vec<i64>>) {
    let consumer: BaseConsumer = (ClientConfig::new().set("bootstrap.servers", service("KAFKA_BROKERS")))
        .set("group.id", "control")
        .set("auto.offset.reset", "earliest")
        .set("topic.metadata.refresh.interval.ms", "1000")
        .create()
        .unwrap();
    consumer.subscribe(&[topic]).unwrap();
    let mut reached = std::collections::HashMap::new();
    let mut ends = None::<Vec<i64>>;
    loop {
        let polled = std::iter::from_fn(|| consumer.poll(Duration::from_millis(20)));
        let row = |message: rdkafka::message::BorrowedMessage<'_>| {
            reached.insert(message.partition(), message.offset() + 1);
            let value: Value = serde_json::from_slice(message.payload().or(message.key()).unwrap()).unwrap();
            Row { id: value["id"].as_u64().unwrap(), n: value["n"].as_u64() }
        };
        let rows: Vec<Row> = polled.take(ROWS_PER_STATEMENT).flatten().map(row).collect();
        if !rows.is_empty() {
            statements.send(statement(rows)).unwrap();
        }
        match final_ends.try_recv() {
            Ok(final_ends) => ends = Some(final_ends),
            Err(TryRecvError::Disconnected) => return,
            Err(TryRecvError::Empty) => {}
        }
        let is_reached = |(partition, end): (i32, &i64)| reached.get(&partition).unwrap_or(&0) >= end;
        if ends.as_ref().is_some_and(|ends| (0..).zip(ends).all(is_reached)) {
            return;
        }
    }
}

/// On MySQL the deletes go in one statement, and then the upserts that came after them in another.
///
/// PostgreSQL refuses an upsert that has one key twice, so there each row gets its own statement, all in one
/// transaction. The rows are sorted by key, because the threads would otherwise deadlock, and PostgreSQL
/// takes a second to detect each deadlock.
fn statement(mut rows: Vec<Row>) -> String {
    if !Server::usual().speaks_mysql() {
        rows.sort_by_key(|row| row.id);
        return rows.chunks(1).map(writes).collect();
    }
    writes(&rows)
}

fn writes(rows: &[Row]) -> String {
    let mut deleted = Vec::new();
    let mut upserted = Vec::new();
    for &Row { id, n } in rows {
        match n {
            Some(n) => upserted.push((id, n)),
            None => {
                upserted.retain(|(other, _)| *other != id);
                deleted.push(id.to_string());
            }
        }
    }
    let mut sql = String::new();
    if !deleted.is_empty() {
        sql += &format!("DELETE FROM unguarded WHERE id IN ({});", deleted.join(","));
    }
    if !upserted.is_empty() {
        let values: Vec<String> = upserted.iter().map(|(id, n)| format!("({id}, {n})")).collect();
        sql += &format!(
            "INSERT INTO unguarded VALUES {} {};",
            values.join(","),
            Server::usual().overwriting(&["n"])
        );
    }
    sql
}

/// Runs the queued statements. After any error it reconnects and repeats the statement.
fn write(url: &str, queue: &Mutex<Receiver<String>>) {
    let mut session = None::<Session>;
    for statement in std::iter::from_fn(|| queue.lock().unwrap().recv().ok()) {
        until("the control's statement succeeds", || {
            session = session.take().or_else(|| Session::try_open(url).ok());
            session.take_if(|session| session.try_run(&statement).is_err());
            session.is_some()
        });
    }
}
