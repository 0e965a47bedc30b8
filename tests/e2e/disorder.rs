//! The main promise, while instances are killed and frozen.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use keylane_harness::history::{self, Effect};
use keylane_harness::{Database, Event, Pipeline, Server, Topic, until};
use serde_json::json;

use crate::BINARY;

const KEYS: u64 = 300;

/// Sets a flag when it is dropped, so that a failing test doesn't wait indefinitely for its producer.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Sends every key's next version, round after round, until `done`. Some events are delayed to later rounds,
/// some are sent twice, and each goes to a random partition.
pub fn send_disorder(
    topic: &Topic,
    keys: u64,
    done: &AtomicBool,
    event: impl Fn(u64, u64) -> Event,
) -> BTreeSet<Effect> {
    let lag = |_| topic.ends().iter().zip(topic.committed()).map(|(end, at)| (end - at).max(0) as u64).sum();
    send_disorder_paced(topic, keys, done, event, lag)
}

/// `backlog` returns how many of the sent events are unfinished. The load slows down while that number is
/// large, because a slow machine could otherwise never catch up.
pub fn send_disorder_paced(
    topic: &Topic,
    keys: u64,
    done: &AtomicBool,
    event: impl Fn(u64, u64) -> Event,
    backlog: impl Fn(u64) -> u64,
) -> BTreeSet<Effect> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sent = BTreeSet::new();
    let mut waiting = Vec::new();
    for version in 1.. {
        let last = done.load(Ordering::Relaxed);
        for key in 0..keys {
            sent.insert((key.to_string(), version));
            waiting.extend(std::iter::repeat_n((key, version), if random.u8(..5) == 0 { 2 } else { 1 }));
        }
        random.shuffle(&mut waiting);
        let now = waiting.split_off(if last { 0 } else { waiting.len() / 3 });
        topic.send(
            now.into_iter().map(|(key, version)| event(key, version).on(random.i32(0..topic.partitions()))),
        );
        if last {
            break;
        }
        // This only sets the pace of the load.
        let is_behind = backlog(sent.len() as u64) > 10 * keys;
        std::thread::sleep(Duration::from_millis(if is_behind { 1_000 } else { 100 }));
    }
    sent
}

#[track_caller]
pub fn await_more(database: &Database, table: &str, rows: u64) {
    let count = || database.number(&format!("SELECT COUNT(*) FROM {table}"));
    let target = count() + rows;
    until("more is written", || count() >= target);
}

#[test]
fn no_row_goes_backward_while_one_instance_is_killed_and_one_is_frozen() {
    // The plugin doesn't know that `n` is the version, so only the guard protects the table.
    let database = Database::new(Server::usual());
    database.create_watched_table("t");
    let pipeline = Pipeline::new(BINARY, &database);
    let topic = Topic::new(6);
    let pipeline =
        pipeline.reading(&topic).config("version", ["header.version"]).set("limits/call_timeout", "5s");
    let [mut survivor, killed, mut frozen] = [(); 3].map(|()| pipeline.start());
    until("all three have partitions", || {
        [&survivor, &killed, &frozen].iter().all(|instance| instance.partitions() == 2)
    });

    let done = AtomicBool::new(false);
    let sent = std::thread::scope(|scope| {
        let event = |key, version| Event::new(json!({ "id": key, "n": version })).header("version", version);
        let topic = &topic;
        let done = &done;
        let producer = scope.spawn(move || send_disorder(topic, KEYS, done, event));
        let stop_producer = SetOnDrop(done);

        await_more(&database, "t_log", 3 * KEYS);
        killed.signal("KILL");
        until("two share the partitions", || survivor.partitions() == 3 && frozen.partitions() == 3);
        await_more(&database, "t_log", 3 * KEYS);
        frozen.signal("STOP");
        until("one has all the partitions", || survivor.partitions() == 6);
        await_more(&database, "t_log", 3 * KEYS);
        frozen.signal("CONT");
        frozen.await_log("partitions lost");
        survivor.await_log("partitions revoked");
        await_more(&database, "t_log", 3 * KEYS);

        drop(stop_producer);
        producer.join().unwrap()
    });
    topic.await_committed();

    let writes = database.logged("t");
    assert_eq!(history::check_latest(&sent, &writes), []);
    assert_eq!(history::check_latest(&sent, &history::parse(database.rows("SELECT id, n FROM t"))), []);
    pipeline.expect_held(&[]);
    for instance in [survivor, frozen] {
        let summary = instance.terminate().json().remove(0);
        assert!(summary["applied"] != 0 && summary["stale"] != 0, "{summary}");
    }
}
