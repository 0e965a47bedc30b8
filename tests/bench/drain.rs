//! Drains a topic into MySQL, and sets the rate beside unguarded upserts of the same rows.
//! docs/benchmarks.md has the method.

use std::time::Instant;

use keylane_harness::{Database, Event, Pipeline, Server, Topic, history};
use serde_json::json;

const RECORDS: u64 = 1_000_000;
const MAX_MEGABYTES: u64 = 200;

/// The unguarded writer has as many connections as keylane, and statements as large as its batches.
const CONNECTIONS: usize = 4;
const ROWS_PER_STATEMENT: usize = 2_048;

const COLUMNS: &str = "id BIGINT PRIMARY KEY, v BIGINT NOT NULL, name VARCHAR(40), email VARCHAR(60), \
                       balance DECIMAL(12,2), updated_at DATETIME, note VARCHAR(100)";
const NOTE: &str = "a line of text that brings the record to its size";

fn main() {
    let (database, topic) = (Database::new(Server::Mysql), Topic::new(6));
    database.run(&format!("CREATE TABLE t ({COLUMNS}); CREATE TABLE unguarded ({COLUMNS})"));
    topic.send((0..RECORDS).map(|id| Event::new(as_json(id)).key(id).on((id % 6) as i32)));
    let bytes = (0..RECORDS).map(|id| as_json(id).len() as u64).sum::<u64>() / RECORDS;
    println!("{RECORDS} records of {bytes} bytes, each with a key of its own");

    let unguarded = unguarded_rate(&database);
    println!("unguarded, ready-made upserts  {unguarded:>7.0} rows/s");

    let pipeline = Pipeline::new(env!("CARGO_BIN_EXE_keylane"), &database)
        .reading(&topic)
        .set("source/kafka", json!({}));
    let (statements_before, started) = (statements(&database), Instant::now());
    let run = pipeline.command("run {} --until-caught-up --json");
    let guarded = RECORDS as f64 / started.elapsed().as_secs_f64();
    let (megabytes, statements) = (run.peak_megabytes, statements(&database) - statements_before);
    println!(
        "keylane, from start to exit    {guarded:>7.0} records/s, {:.2} times that",
        guarded / unguarded
    );
    println!("keylane used {statements} statements, and at most {megabytes} MB");

    assert_eq!(run.outcomes(), format!("{RECORDS} applied"));
    let sent = (0..RECORDS).map(|id| (id.to_string(), 1)).collect();
    assert_eq!(history::check_latest(&sent, &history::parse(database.rows("SELECT id, v FROM t"))), []);
    let same = "SELECT COUNT(*) FROM t NATURAL JOIN unguarded";
    assert_eq!(database.number(same), RECORDS, "the two tables differ");
    assert!((1..MAX_MEGABYTES).contains(&megabytes), "the target of {MAX_MEGABYTES} MB is missed");
}

fn as_json(id: u64) -> String {
    format!(
        r#"{{"id":{id},"v":1,"name":"User {id:08}","email":"user{id:08}@example.com","balance":{}.25,"updated_at":"2026-03-01T10:00:00Z","note":"{NOTE}"}}"#,
        id % 100_000
    )
}

fn as_sql(id: &u64) -> String {
    format!(
        "({id},1,'User {id:08}','user{id:08}@example.com',{}.25,'2026-03-01 10:00:00','{NOTE}')",
        id % 100_000
    )
}

/// The statements are built before the clock starts, so this is the database's own speed.
fn unguarded_rate(database: &Database) -> f64 {
    let assignments = ["v", "name", "email", "balance", "updated_at", "note"]
        .map(|name| format!("{name} = VALUES({name})"));
    let statement = |ids: &[u64]| {
        let rows: Vec<String> = ids.iter().map(as_sql).collect();
        format!(
            "INSERT INTO unguarded VALUES {} ON DUPLICATE KEY UPDATE {}",
            rows.join(","),
            assignments.join(", ")
        )
    };
    let statements: Vec<String> =
        (0..RECORDS).collect::<Vec<_>>().chunks(ROWS_PER_STATEMENT).map(statement).collect();
    let (queue, started) = (std::sync::Mutex::new(statements.iter()), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| {
                let mut session = database.session();
                session.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
                std::iter::from_fn(|| queue.lock().unwrap().next())
                    .for_each(|statement| session.run(statement));
            });
        }
    });
    RECORDS as f64 / started.elapsed().as_secs_f64()
}

fn statements(database: &Database) -> u64 {
    database.rows("SHOW GLOBAL STATUS LIKE 'Questions'")[0].trim_start_matches("Questions|").parse().unwrap()
}
