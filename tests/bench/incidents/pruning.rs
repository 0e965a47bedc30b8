//! Receipts that expire while the pipeline writes as fast as it can. Their number should level off.

use std::time::Instant;

use keylane_harness::{Database, Pipeline, Server, until};
use serde_json::json;

const RECORDS: u64 = 1_000_000;
const KEYS: u64 = 10_000;

pub fn run() {
    let events =
        Vec::from_iter((0..RECORDS).map(|index| json!({ "id": index % KEYS, "v": index }).to_string()));
    println!("| `store.keep_receipts` | records/s | most receipts at once |");
    println!("| --- | --- | --- |");
    for keep in ["14d", "1s"] {
        let database = Database::new(Server::usual());
        database.run("CREATE TABLE t (id BIGINT, v BIGINT PRIMARY KEY)");
        let pipeline = (Pipeline::new(crate::BINARY, &database).set("store/keep_receipts", keep))
            .config("write", "append")
            .config("mode", "every");
        let mut instance = pipeline.start_on(&events);
        instance.await_log("started on");
        let started = Instant::now();
        let mut most = 0;
        until("all records are written", || {
            // Counting is not free, so it must not take a large share of the database's time.
            std::thread::sleep(std::time::Duration::from_secs(1));
            most = database.number("SELECT COUNT(written_at) FROM keylane_receipts").max(most);
            database.number("SELECT COUNT(*) FROM t") == RECORDS
        });
        println!("| {keep} | {:.0} | {most} |", RECORDS as f64 / started.elapsed().as_secs_f64());
        instance.wait().expect(0, "");
    }
}
