//! How long keys wait when the instance that is working on them is killed or frozen.
//! docs/reference/performance.md has the method.

use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use keylane_harness::history::{self, Effect};
use keylane_harness::{Database, Endpoint, Event, Pipeline, Process, Reply, Server, Topic, until};
use serde_json::json;

const KEYS: u64 = 30;

/// With the defaults: the session timeout plus 5 s, and `limits.call_timeout` plus 15 s.
const TAKEOVER: Duration = Duration::from_secs(15);
const RELEASE: Duration = Duration::from_secs(45);

/// Three instances with a partition each. The keys are in the first one's.
struct Scene {
    instances: [Process; 3],
    topic: Topic,
}

impl Scene {
    fn new(pipeline: Pipeline) -> Self {
        let topic = Topic::new(3);
        let pipeline = pipeline.reading(&topic).set("source/kafka", json!({})).config("mode", "sequence");
        let instances = [(); 3].map(|()| pipeline.start());
        until("each has a partition", || instances.iter().all(|instance| instance.partitions() == 1));
        let scene = Self { instances, topic };
        scene.send(1);
        scene.topic.await_committed();
        scene
    }

    fn send(&self, version: u64) {
        let partition = self.instances[0].assigned()[0];
        self.topic.send((0..KEYS).map(|key| Event::new(json!({ "id": key, "v": version })).on(partition)));
    }

    /// Strikes the first instance, opens the `gate` that it is stuck at, and times the rest.
    fn time(&self, signal: &str, gate: impl FnOnce(), effects: impl Fn() -> Vec<Effect>) -> Duration {
        self.send(3);
        let started = Instant::now();
        self.instances[0].signal(signal);
        gate();
        until("every key has gone on", || effects().len() as u64 >= 3 * KEYS);
        let waited = started.elapsed();
        let sent = (0..KEYS).flat_map(|key| (1..=3).map(move |version| (key.to_string(), version))).collect();
        assert_eq!(history::check_every(&sent, &effects()), []);
        waited
    }
}

fn pipeline(database: &Database) -> Pipeline {
    Pipeline::new(env!("CARGO_BIN_EXE_keylane"), database)
}

fn inside_a_transaction(signal: &str) -> Duration {
    let database = Database::new(Server::Mysql);
    database.run("CREATE TABLE t (n BIGINT AUTO_INCREMENT PRIMARY KEY, id INT, v INT)");
    let scene = Scene::new(pipeline(&database).config("write", "append"));
    let mut gate = database.session();
    gate.run("BEGIN; SELECT * FROM t FOR UPDATE");
    scene.send(2);
    until("it waits with its guard rows locked", || database.is_running("INSERT INTO `t`%"));
    let written = || history::parse(database.rows("SELECT id, v FROM t ORDER BY n"));
    scene.time(signal, || gate.run("COMMIT"), written)
}

fn inside_a_call(signal: &str) -> Duration {
    let database = Database::new(Server::Mysql);
    let gate = Arc::new(RwLock::new(()));
    let passage = Arc::clone(&gate);
    let endpoint = Endpoint::new(move |_| {
        drop(passage.read());
        Reply::status(200)
    });
    let scene = Scene::new(pipeline(&database).calling(&endpoint.url));
    let shut = gate.write().unwrap();
    scene.send(2);
    until("it waits for an answer", || endpoint.count(|call| call.version == "2") > 0);
    scene.time(signal, || drop(shut), || endpoint.effects())
}

fn main() {
    let mut are_met = true;
    for (what, waited, target) in [
        ("killed inside a transaction", inside_a_transaction("KILL"), TAKEOVER),
        ("frozen inside a transaction", inside_a_transaction("STOP"), RELEASE),
        ("killed inside a call", inside_a_call("KILL"), RELEASE),
        ("frozen inside a call", inside_a_call("STOP"), RELEASE),
    ] {
        println!("{what:<28}{:>5.1} s; the target is {target:?}", waited.as_secs_f64());
        are_met &= waited <= target;
    }
    assert!(are_met, "a target is missed");
}
