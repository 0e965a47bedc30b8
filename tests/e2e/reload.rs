//! Hot reload: swaps under load, each way of replacing a file, and reloads that are refused.

use std::collections::BTreeSet;
use std::io::Write as _;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use keylane_harness::{
    Database, Endpoint, Event, Pipeline, Process, Project, Reply, Server, Topic, Write, history, until,
};
use serde_json::{Value, json};

use crate::disorder::{SetOnDrop, await_more, send_disorder, send_disorder_paced};
use crate::projects::scratch;
use crate::{COLUMNS, calling, effects, probe, record, repository, table};

const SWAPPED: &str = "swapped in the plugin";
const REFUSED: &str = "the reload is refused, and nothing has changed";

/// Runs `act`, and waits until the instance's log has one more line with `text`.
#[track_caller]
fn expect_log_after<T>(instance: &Process, text: &str, act: impl FnOnce() -> T) -> T {
    let before = instance.log().matches(text).count();
    let done = act();
    until(&format!("the log has {text:?} again"), || instance.log().matches(text).count() > before);
    done
}

fn rename_into_place(file: &Path, bytes: &[u8]) {
    std::fs::write(file.with_extension("new"), bytes).unwrap();
    std::fs::rename(file.with_extension("new"), file).unwrap();
}

fn overwrite_slowly(file: &Path, bytes: &[u8]) {
    let mut file = std::fs::File::create(file).unwrap();
    for piece in bytes.chunks(bytes.len() / 5 + 1) {
        // This sleep makes the write slow. It doesn't wait for a condition.
        std::thread::sleep(Duration::from_millis(150));
        file.write_all(piece).unwrap();
    }
}

/// As Kubernetes updates a volume: the file is a link through `..data`, which is moved to a new folder.
fn swap_by_symlink(file: &Path, bytes: &[u8]) {
    let name = file.file_name().unwrap();
    let version = format!("..{}", fastrand::u64(..));
    std::fs::create_dir(file.with_file_name(&version)).unwrap();
    std::fs::write(file.with_file_name(&version).join(name), bytes).unwrap();
    let relink = |target: &Path, link: &Path| {
        symlink(target, file.with_file_name("..link")).unwrap();
        std::fs::rename(file.with_file_name("..link"), link).unwrap();
    };
    relink(Path::new(&version), &file.with_file_name("..data"));
    if !file.is_symlink() {
        relink(&Path::new("..data").join(name), file);
    }
}

fn assert_never_rebalanced(log: &str) {
    assert_eq!(log.matches(": partitions ").count(), 1, "{log}");
}

#[test]
fn twenty_swaps_between_two_languages_under_load_lose_repeat_and_reorder_nothing() {
    let build =
        |language| Project::named(crate::BINARY, &format!("swapped-{language}"), language, scratch()).build();
    let plugins = ["rust", "c"].map(build);
    let topic = Topic::new(3);
    let database = Database::new(Server::usual());
    database.run("CREATE TABLE ledger (n BIGINT AUTO_INCREMENT PRIMARY KEY, account VARCHAR(40), seq BIGINT, cents BIGINT)");
    let file = database.folder().join("plugin.wasm");
    std::fs::write(&file, &plugins[0]).unwrap();
    let pipeline = (Pipeline::new(crate::BINARY, &database).reading(&topic))
        .set("plugin", json!({ "use": "plugin.wasm" }))
        .set("allow/tables", ["ledger"]);
    let instance = pipeline.spawn("run {} --json --verbose", "");

    let done = AtomicBool::new(false);
    let sent = std::thread::scope(|scope| {
        let event = |key, seq| Event::new(json!({ "account": format!("{key}"), "seq": seq, "cents": 1 }));
        let topic = &topic;
        let done = &done;
        let producer = scope.spawn(move || send_disorder(topic, 40, done, event));
        let stop_producer = SetOnDrop(done);
        for swap in 1..=20 {
            await_more(&database, "ledger", 100);
            let wasm = &plugins[swap % 2];
            let ways = [rename_into_place, overwrite_slowly, swap_by_symlink, swap_by_symlink];
            let put = ways[swap / 2 % 4];
            let broken = [b"<html>", &wasm[..wasm.len() / 2], b"\0asm\x01\0\0\0"][swap % 3];
            expect_log_after(&instance, REFUSED, || put(&file, broken));
            expect_log_after(&instance, SWAPPED, || put(&file, wasm));
        }
        await_more(&database, "ledger", 500);
        drop(stop_producer);
        producer.join().unwrap()
    });
    await_all(&database, "ledger", sent.len());
    topic.await_committed();

    let writes = history::parse(database.rows("SELECT account, seq FROM ledger ORDER BY n"));
    assert_eq!(history::check_every(&sent, &writes), []);
    pipeline.expect_held(&[]);
    let log = instance.log();
    assert_never_rebalanced(&log);
    assert_eq!(log.matches(SWAPPED).count(), 20);
    for after in log.split(SWAPPED).skip(1) {
        assert!(
            Write::in_log(after).iter().any(|write| after.trim_start().starts_with(&write.hash)),
            "{after}"
        );
    }
    instance.terminate().expect(0, "");
}

fn await_all(database: &Database, table: &str, rows: usize) {
    until("all is written", || database.number(&format!("SELECT COUNT(*) FROM {table}")) >= rows as u64);
}

#[test]
fn swaps_of_an_external_plugin_repeat_no_call_and_never_overlap_two_of_a_key() {
    let endpoint = Endpoint::new(|_| {
        // The server is slow, so that calls are in flight during each swap.
        std::thread::sleep(Duration::from_millis(20));
        Reply::status(200)
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(2);
    let mut pipeline = pipeline.reading(&topic).config("mode", "sequence");
    let instance = pipeline.spawn("run {} --no-watch", "");
    let done = AtomicBool::new(false);
    let sent = std::thread::scope(|scope| {
        let topic = &topic;
        let done = &done;
        let backlog = |sent: u64| sent.saturating_sub(endpoint.arrivals() as u64);
        let event = |key, version| Event::new(record(key, version));
        let producer = scope.spawn(move || send_disorder_paced(topic, 30, done, event, backlog));
        let stop_producer = SetOnDrop(done);
        until("calls are made", || endpoint.count(|_| true) > 0);
        for round in 0..8 {
            pipeline = (pipeline.config("headers", json!({ "Round": round })))
                .set("limits", json!({ "concurrency": if round % 2 == 0 { 2 } else { 16 }, "call_timeout": format!("{}s", 20 + round) }));
            expect_log_after(&instance, SWAPPED, || instance.signal("HUP"));
            until("the new header is sent", || {
                endpoint.count(|call| call.headers.get("round") == Some(&round.to_string())) > 20
            });
        }
        drop(stop_producer);
        producer.join().unwrap()
    });
    until("all are accepted", || endpoint.accepted().len() >= sent.len());
    assert_eq!((history::check_every(&sent, &endpoint.accepted()), endpoint.overlaps()), (vec![], 0));
    assert_never_rebalanced(&instance.log());
    instance.terminate().expect(0, "");
}

#[test]
fn what_does_not_load_is_named_and_changes_nothing() {
    let (database, pipeline) = probe(Server::usual());
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("limits/call_timeout", "3s").with_short_waits();
    let good = std::fs::read_to_string(&pipeline.file).unwrap();
    let mut instance = pipeline.start();
    instance.await_log("partitions assigned");
    let with = |changes: &[(&str, Value)]| {
        let mut settings: Value = serde_json::from_str(&good).unwrap();
        for (path, value) in changes {
            *path.split('/').fold(&mut settings, |settings, key| &mut settings[key]) = value.clone();
        }
        format!("{settings:#}")
    };
    let external = [("plugin/config/hosts", json!("127.0.0.1")), ("allow/hosts", json!("127.0.0.1"))];
    let cases = [
        ("{ name: [".to_owned(), ".yaml:"),
        (with(&[("limits/bufer", json!(1))]), "did you mean `buffer`"),
        (with(&[("plugin/use", json!("absent.wasm"))]), "No such file"),
        (with(&[("plugin/config/key", json!([]))]), "the contract has no key"),
        (with(&[("plugin/config/version", json!("offset"))]), "version: was [value.v], is now [offset]"),
        (with(&external), "`effect` has changed, which takes a restart"),
        (with(&[("allow/raw_sql", json!(false))]), "it needs more than `allow` grants"),
        (with(&[("plugin/config/on_describe", json!("loop"))]), "stopped in `describe`: it ran for longer"),
        (with(&[("plugin/config/on_open", json!("loop"))]), "stopped in `open`: it ran for longer"),
        (with(&[("plugin/config/on_open", json!("hoard"))]), "more than limits.plugin_memory"),
        (with(&[("plugin/config/on_open", json!("panic"))]), "the probe was told to panic"),
    ];
    for (version, (text, cause)) in (1..).zip(&cases) {
        expect_log_after(&instance, REFUSED, || rename_into_place(&pipeline.file, text.as_bytes()));
        assert!(instance.log().rsplit(REFUSED).next().unwrap().contains(cause), "{cause}");
        topic.send([Event::new(record(1, version))]);
        await_all(&database, "effects", version);
    }
    assert!(!instance.log().contains(SWAPPED));

    // A file that is named before it exists is loaded when it appears.
    expect_log_after(&instance, REFUSED, || rename_into_place(&pipeline.file, cases[2].0.as_bytes()));
    expect_log_after(&instance, SWAPPED, || {
        std::fs::copy(repository("tests/probe/probe.wasm"), database.folder().join("absent.wasm")).unwrap()
    });
    assert_never_rebalanced(&instance.log());
    assert_eq!(instance.terminate().outcomes(), format!("{} applied", cases.len()));
}

#[test]
fn settings_that_reload_take_effect_and_others_ask_for_a_restart() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    database.run(&format!("CREATE TABLE u ({COLUMNS})"));
    let pipeline = pipeline.reading(&topic).set("limits/rate", "1/h");
    let mut instance = pipeline.start();
    topic.send((1..=3).map(|id| Event::new(record(id, 1))));
    await_all(&database, "t", 1);

    let changed = std::fs::read_to_string(&pipeline.file)
        .unwrap()
        .replace("1/h", "1000")
        .replace("\"t\"", "\"u\"")
        .replace(&topic.name, "other");
    expect_log_after(&instance, SWAPPED, || overwrite_slowly(&pipeline.file, changed.as_bytes()));
    instance.await_log("`source` has changed, which takes effect only after a restart");
    topic.await_committed();
    assert_eq!(
        [database.number("SELECT COUNT(*) FROM t"), database.number("SELECT COUNT(*) FROM u")],
        [1, 2]
    );
    assert!(!instance.log().contains(REFUSED));
}

#[test]
fn a_swap_ends_the_wait_that_the_old_plugin_asked_for() {
    let busy = Endpoint::new(|_| Reply::with_header(429, "Retry-After", "3000"));
    let free = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::Sqlite, &busy);
    let mut instance = pipeline.start_on(&[record(1, 1)]);
    instance.await_log("waiting: the server answered 429");
    pipeline.config("url", free.url.as_str());
    assert_eq!(instance.wait().outcomes(), "1 applied");
    assert_eq!(free.calls()[0].token, busy.calls()[0].token);
}

#[test]
fn a_wait_that_the_old_plugin_asks_for_after_the_swap_is_ignored() {
    let (gate, opened) = std::sync::mpsc::channel::<()>();
    let opened = std::sync::Mutex::new(opened);
    let busy = Endpoint::new(move |_| {
        let _ = opened.lock().unwrap().recv();
        Reply::with_header(429, "Retry-After", "3000")
    });
    let free = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::Sqlite, &busy);
    let instance = pipeline.start_on(&[record(1, 1)]);
    until("the call is under way", || busy.count(|_| true) == 1);
    expect_log_after(&instance, SWAPPED, || pipeline.config("url", free.url.as_str()));
    drop(gate);
    assert_eq!((instance.wait().outcomes(), free.accepted().len()), ("1 applied".into(), 1));
}

#[test]
fn a_plugin_that_is_slow_to_open_keeps_no_write_waiting_on_sqlite() {
    let (database, pipeline) = probe(Server::Sqlite);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    let mut instance = pipeline.start();
    instance.await_log("partitions assigned");
    let slow = std::fs::read_to_string(&pipeline.file).unwrap().replacen(
        '{',
        r#"{ "limits": { "call_timeout": "1h" },"#,
        1,
    );
    rename_into_place(
        &pipeline.file,
        slow.replace("\"config\": {", r#""config": { "on_open": "announce and loop","#).as_bytes(),
    );
    instance.await_log("plugin: looping");
    topic.send([Event::new(record(1, 1))]);
    await_all(&database, "effects", 1);
    instance.terminate().expect(0, "");
}

#[test]
fn a_stopped_pipeline_leaves_the_others_running_and_is_restarted_by_a_swap() {
    let topics = [Topic::new(1), Topic::new(1)];
    let [(broken_database, broken), (database, sound)] = [0, 1].map(|index| {
        let (database, pipeline) = probe(Server::usual());
        (database, pipeline.reading(&topics[index]))
    });
    let mut instance = sound.spawn(&format!("run {{}} {} --json", broken.file.display()), "");
    topics[0].send([Event::new(json!({ "id": 1, "v": 1, "act": "execute DELETE FROM absent" }))]);
    instance.await_log(&format!("the pipeline `{}` stopped", broken_database.name));
    topics[1].send([Event::new(record(1, 1))]);
    await_all(&database, "effects", 1);

    broken_database.run("CREATE TABLE absent (id INT)");
    expect_log_after(&instance, SWAPPED, || broken.set("errors/attempts", 2));
    topics[0].await_committed();
    assert_eq!(effects(&broken_database), ["1|1"]);
    let applied: BTreeSet<_> =
        instance.terminate().json().iter().map(|summary| summary["applied"].to_string()).collect();
    assert_eq!(applied, ["1".to_owned()].into());
}
