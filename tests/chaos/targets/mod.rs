//! Real faults on three instances that write to OpenSearch, Elasticsearch and Valkey. The controls are the
//! same pipelines, behind a proxy that removes the fences. docs/internals/proof.md has the method.

mod late;
mod load;
mod proxy;
mod servers;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use keylane_checker::{History, Violation};
use keylane_harness::SearchServer::{Elasticsearch, OpenSearch};
use keylane_harness::{Cut, Database, Pipeline, Proxy, Topic, until};
use serde_json::json;

use self::late::LateWrites;
use self::load::Load;
use self::proxy::WatchingProxy;
use self::servers::{Cache, Fences, Search, Server};
use crate::instances::Instances;
use crate::load::tick_during;
use crate::{BINARY, setting};

/// One new event causes more commits than this, since each pipeline claims the event and then confirms it.
const CUT_COMMITS: usize = 15;

/// What else happens while writes are held.
#[derive(Clone, Copy, Debug)]
enum Fault {
    /// The writes only time out.
    Timeout,
    Kill,
    Freeze,
    /// Connections to the store are cut before a COMMIT, and others after one.
    CutCommits,
}

const FAULTS: [Fault; 4] = [Fault::Timeout, Fault::Kill, Fault::Freeze, Fault::CutCommits];

struct Target {
    name: &'static str,
    fences: Fences,
    proxy: Arc<WatchingProxy>,
    pipeline: Pipeline,
    group: String,
}

fn targets(topic: &Topic, database: &Database, store: &Proxy) -> Vec<Target> {
    let target = |name: &'static str, fences, server: Box<dyn Server>| {
        let proxy = WatchingProxy::start(server);
        println!("{name} is behind {}", proxy.address);
        let (plugin, config) = proxy.server.plugin(&proxy.address);
        let group = format!("{}-{name}", topic.name);
        let pipeline = (Pipeline::new(BINARY, database).reading(topic).set("name", name))
            .set("source/group", group.as_str())
            .set("store/url", store.url.as_str())
            .set("limits", json!({ "call_timeout": "5s", "buffer": "8MiB", "concurrency": 3 }))
            .set("plugin", json!({ "use": plugin, "config": config }))
            .config("key", "value.id")
            .config("version", "header.version");
        Target { name, fences, proxy, pipeline, group }
    };
    let search =
        |name, server, write, fences| target(name, fences, Box::new(Search::new(server, write, fences)));
    let cache = |name, kind, fences| target(name, fences, Box::new(Cache::new(kind, fences)));
    vec![
        search("opensearch-replace", OpenSearch, "replace", Fences::Kept),
        search("opensearch-merge", OpenSearch, "merge", Fences::Kept),
        search("opensearch-control", OpenSearch, "replace", Fences::Removed),
        search("elasticsearch-replace", Elasticsearch, "replace", Fences::Kept),
        search("elasticsearch-merge", Elasticsearch, "merge", Fences::Kept),
        search("elasticsearch-control", Elasticsearch, "replace", Fences::Removed),
        cache("valkey-hash", "hash", Fences::Kept),
        cache("valkey-string", "string", Fences::Kept),
        cache("valkey-control", "hash", Fences::Removed),
    ]
}

/// Waits until every pipeline has committed everything that has been sent so far.
fn await_recovery(topic: &Topic, targets: &[Target]) {
    let ends = topic.ends();
    for Target { name, group, .. } in targets {
        until(&format!("{name} has caught up"), || {
            topic.committed_by(group).iter().zip(&ends).all(|(committed, end)| committed >= end)
        });
    }
}

#[test]
fn opensearch_elasticsearch_and_valkey_never_step_back_and_unfenced_controls_do() {
    let mut random = fastrand::Rng::with_seed(setting("SEED", 1));
    let started = Instant::now();
    let database = Database::new(keylane_harness::Server::usual());
    let store = Proxy::to(&database.url);
    let topic = Topic::new(load::PARTITIONS);
    let targets = targets(&topic, &database, &store);
    let proxies: Vec<&WatchingProxy> = targets.iter().map(|target| &*target.proxy).collect();
    load::keys().for_each(|key| proxies.iter().for_each(|proxy| proxy.watch(&key)));
    let load = Mutex::new(Load::new(&topic, setting("RATE", 30), random.fork()));
    let sent = || load.lock().unwrap().sent.len() as u64;
    let mut instances = Instances::start(targets.iter().map(|target| &target.pipeline), random.fork());
    let mut late_keys = Vec::new();

    let rounds = setting("FAULTS", FAULTS.len() as u64);
    let records_per_step = setting("RECORDS", 600).div_ceil(3 * rounds);
    let allow_more = || load.lock().unwrap().allowance += records_per_step;
    let inject_faults = || {
        for (round, fault) in (1..=rounds).zip(FAULTS.into_iter().cycle()) {
            println!("{:>4} s, {:>7} records: fault {round}, {fault:?}", started.elapsed().as_secs(), sent());
            allow_more();
            let late = LateWrites::hold(round, &proxies, &load);
            allow_more();
            match fault {
                Fault::Timeout => {}
                Fault::Kill => instances.kill_one(),
                Fault::Freeze => instances.freeze_one(|| await_recovery(&topic, &targets)),
                Fault::CutCommits => {
                    store.cut(Cut::BeforeCommit, CUT_COMMITS, allow_more);
                    store.cut(Cut::AfterCommit, CUT_COMMITS, allow_more);
                }
            }
            allow_more();
            late_keys.extend(late.deliver());
            until("the round's events are sent", || load.lock().unwrap().allowance == 0);
            await_recovery(&topic, &targets);
        }
    };
    tick_during(|elapsed| load.lock().unwrap().tick(elapsed), inject_faults);
    let mut load = load.into_inner().unwrap();
    load.send_the_delayed_events();
    await_recovery(&topic, &targets);
    until("no key is stuck", || {
        database.number("SELECT COUNT(*) FROM keylane_held WHERE reason = 'waiting'") == 0
    });
    instances.stop();

    println!("{} records in {} s", load.sent.len(), started.elapsed().as_secs());
    let check = |target: &Target| {
        let history = History { sent: load.sent.clone(), ..target.proxy.history(&load.deletes) };
        let violations = history.check();
        let (writes, late) = target.proxy.writes();
        println!(
            "{:<22}{writes:>6} writes, {late:>3} of them late, {:>6} effects, {} violations",
            target.name,
            history.effects.len(),
            violations.len()
        );
        violations
    };
    let violations: Vec<Vec<Violation>> = targets.iter().map(check).collect();
    for (Target { name, fences, pipeline, .. }, violations) in targets.iter().zip(violations) {
        assert_eq!(pipeline.held(), [""; 0], "{name}");
        match fences {
            Fences::Kept => assert_eq!(violations, [], "{name}"),
            Fences::Removed => {
                let is_caught = |key: &String| violations.iter().any(|violation| violation.event.key == *key);
                assert!(late_keys.iter().all(is_caught), "{name}: {late_keys:?}, {violations:?}");
            }
        }
    }
}
