//! What each language's plugin costs, and how long writing pauses while one replaces another.
//! docs/reference/performance.md has the method.

use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use keylane_harness::{
    Database, Event, LANGUAGES, Pipeline, Process, Project, Server, Topic, Write, history, until,
};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_keylane");
const KEYS: u64 = 1_000;
const RECORDS: u64 = 100_000;
const SWAPS: usize = 20;

/// The steady load: so many records, so often.
const BURST: (u64, Duration) = (10, Duration::from_millis(5));
const MAX_PAUSE_MS: f64 = 100.0;

fn main() {
    let scratch = Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/bench"));
    let plugins = LANGUAGES.map(|language| Project::new(BINARY, language, scratch).build());
    println!("language    size  load, cold  cached  µs a record  its memory");
    for (language, wasm) in LANGUAGES.iter().zip(&plugins) {
        let (database, pipeline) = ledger(wasm);
        let [cold, cached] = [(); 2].map(|()| {
            let started = Instant::now();
            start(&pipeline, "plugin inspect").wait().expect(0, "");
            started.elapsed().as_secs_f64()
        });
        let topic = Topic::new(1);
        topic.send((0..RECORDS).map(|n| Event::new(entry(n))));
        let pipeline = pipeline.reading(&topic).set("limits/concurrency", 1);
        let writes =
            Write::in_log(&start(&pipeline, "run --until-caught-up --verbose").wait().expect(0, "").stderr);
        check(&database, RECORDS);
        let cost = writes.iter().map(|write| write.microseconds).sum::<u64>() as f64 / RECORDS as f64;
        let size = wasm.len() as f64 / 1e6;
        let memory = writes[writes.len() - 1].kibibytes as f64 / 1_024.0;
        println!(
            "{language:<8} {size:>5.2} MB {cold:>8.2} s {:>4.0} ms {cost:>12.1} {memory:>7.0} MiB",
            cached * 1e3
        );
    }
    swap(&plugins);
}

fn entry(n: u64) -> Value {
    json!({ "account": (n % KEYS).to_string(), "seq": 1 + n / KEYS, "cents": n, "memo": "x".repeat(140) })
}

fn ledger(wasm: &[u8]) -> (Database, Pipeline) {
    let database = Database::new(Server::Mysql);
    database.run(
        "CREATE TABLE ledger (n BIGINT AUTO_INCREMENT PRIMARY KEY, account VARCHAR(40), seq BIGINT, cents BIGINT,
                              at DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6))",
    );
    std::fs::write(database.folder().join("plugin.wasm"), wasm).unwrap();
    let pipeline = Pipeline::new(BINARY, &database).set("plugin", json!({ "use": "plugin.wasm" }));
    (database, pipeline.set("allow/tables", ["ledger"]))
}

/// With a compile cache of the pipeline's own, which starts empty.
fn start(pipeline: &Pipeline, words: &str) -> Process {
    let mut command = Command::new(BINARY);
    command
        .args(words.split(' '))
        .arg(&pipeline.file)
        .env("XDG_CACHE_HOME", pipeline.file.with_file_name("cache"));
    Process::start(&mut command, "")
}

fn check(database: &Database, records: u64) {
    let sent = (0..records).map(|n| ((n % KEYS).to_string(), 1 + n / KEYS)).collect();
    let written = history::parse(database.rows("SELECT account, seq FROM ledger ORDER BY n"));
    assert_eq!(history::check_every(&sent, &written), []);
}

/// Sends bursts until the channel is closed. Returns how many records that was.
fn steady_load(topic: &Topic, stopped: mpsc::Receiver<()>) -> u64 {
    let producer = Topic::producer(&[("linger.ms", "0")]);
    let mut due = Instant::now();
    let mut sent = 0;
    while stopped.recv_timeout(due.saturating_duration_since(Instant::now()))
        == Err(RecvTimeoutError::Timeout)
    {
        topic.enqueue(&producer, (sent..sent + BURST.0).map(|n| Event::new(entry(n))));
        (due, sent) = (due + BURST.1, sent + BURST.0);
    }
    topic.send_with(&producer, []);
    sent
}

fn swap(plugins: &[Vec<u8>]) {
    let (database, pipeline) = ledger(&plugins[0]);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    let instance = start(&pipeline, "run");
    let mut session = database.session();
    let mut last_row = || session.rows("SELECT COALESCE(MAX(n), 0) FROM ledger")[0].parse::<u64>().unwrap();
    let mut after = |rows: u64| {
        let wanted = last_row() + rows;
        until("more is written", || last_row() >= wanted);
        wanted
    };
    let (marks, records) = std::thread::scope(|scope| {
        let (stop, stopped) = mpsc::channel();
        let load = scope.spawn(|| steady_load(&topic, stopped));
        let warm = after(4_000);
        let calm = after(40_000);
        for swap in 1..=SWAPS {
            std::fs::write(database.folder().join("next"), &plugins[swap % plugins.len()]).unwrap();
            std::fs::rename(database.folder().join("next"), database.folder().join("plugin.wasm")).unwrap();
            until("it is swapped in", || instance.log().matches("swapped in").count() == swap);
            after(500);
        }
        let swapped = after(500);
        drop(stop);
        ([warm, calm, swapped], load.join().unwrap())
    });
    topic.await_committed();
    check(&database, records);

    let [calm, swapping] = [&marks[..2], &marks[1..]].map(|span| {
        let gaps = format!(
            "SELECT TIMESTAMPDIFF(MICROSECOND, LAG(at) OVER (ORDER BY at), at) AS gap FROM ledger WHERE n BETWEEN {} AND {}",
            span[0], span[1]
        );
        database.number(&format!("SELECT MAX(gap) FROM ({gaps}) AS gaps")) as f64 / 1e3
    });
    println!("the longest pause between two writes, with no swap             {calm:>4.0} ms");
    println!("the same in {SWAPS} swaps among all five, with their cold compiles {swapping:>4.0} ms");
    assert!(swapping < MAX_PAUSE_MS, "the target of {MAX_PAUSE_MS} ms is missed");
}
