//! Peak memory under a backlog of distinct keys, with the target flowing and stalled.
//! docs/reference/performance.md has the method.

use std::time::Duration;

use keylane_harness::{Database, Endpoint, Event, Pipeline, Process, Reply, Server, Topic, history};
use serde_json::json;

const MAX_MEGABYTES: u64 = 200;

/// How long a stall lasts once the buffer is full.
const STALL: Duration = Duration::from_secs(30);

fn main() {
    let mut highest = 0;
    println!("     keys  flowing  stalled, then flowing  endpoint down");
    for keys in [200_000, 2_000_000] {
        let topic = Topic::new(6);
        let event = |id: u64| Event::new(json!({ "id": id, "v": 1, "note": "x".repeat(160) })).key(id);
        topic.send((0..keys).map(|id| event(id).on((id % 6) as i32)));
        let peaks @ [flowing, stalled, down] =
            [drain(&topic, keys, false), drain(&topic, keys, true), call(&topic)];
        println!("{keys:>9} {flowing:>5} MB {stalled:>19} MB {down:>11} MB");
        highest = peaks.into_iter().fold(highest, u64::max);
    }
    assert!((1..MAX_MEGABYTES).contains(&highest), "the target of {MAX_MEGABYTES} MB is missed");
}

fn pipeline(database: &Database, topic: &Topic) -> Pipeline {
    let pipeline = Pipeline::new(env!("CARGO_BIN_EXE_keylane"), database).reading(topic);
    pipeline.set("source/group", database.name.as_str()).set("source/kafka", json!({}))
}

fn stall(instance: &mut Process) {
    instance.await_log("reading is paused");
    std::thread::sleep(STALL);
}

fn drain(topic: &Topic, keys: u64, is_stalled: bool) -> u64 {
    let database = Database::new(Server::Mysql);
    database.run("CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT, note VARCHAR(200))");
    let mut gate = database.session();
    if is_stalled {
        gate.run("BEGIN; SELECT * FROM t FOR UPDATE");
    }
    let mut instance = pipeline(&database, topic).spawn("run {} --until-caught-up --verbose", "");
    if is_stalled {
        stall(&mut instance);
        gate.run("COMMIT");
    }
    let megabytes = instance.wait().expect(0, "").peak_megabytes;
    let sent = (0..keys).map(|id| (id.to_string(), 1)).collect();
    assert_eq!(history::check_latest(&sent, &history::parse(database.rows("SELECT id, v FROM t"))), []);
    megabytes
}

fn call(topic: &Topic) -> u64 {
    let database = Database::new(Server::Mysql);
    let endpoint = Endpoint::new(|_| Reply::status(503));
    let mut instance = pipeline(&database, topic).calling(&endpoint.url).spawn("run {} --verbose", "");
    stall(&mut instance);
    instance.peak_megabytes();
    instance.terminate().expect(0, "").peak_megabytes
}
