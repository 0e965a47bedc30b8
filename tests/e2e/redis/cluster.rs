//! Redis Cluster: names in every slot, a slot that moves, and a failover.

use keylane_harness::{Event, Proxy, Redis, Topic, Valkey, until};

use super::{caching, events, stop_with_nothing_held};
use crate::record;

fn id_of(node: &Redis) -> String {
    node.run(&["CLUSTER", "MYID"]).as_str().unwrap().to_owned()
}

/// How many of the hashes `u:*` on these nodes have the version.
fn count_at(nodes: &[Redis], version: u32) -> usize {
    let version = version.to_string();
    let count = |node: &Redis| {
        let is_at_version = |key: &&String| node.try_run(&["HGET", key, "v"]) == version;
        node.keys("u:*").iter().filter(is_at_version).count()
    };
    nodes.iter().map(count).sum()
}

#[test]
fn any_name_reaches_its_node_while_slots_move() {
    let cluster = Valkey::start_cluster(3);
    let nodes = Vec::from_iter(cluster.iter().map(Valkey::client));
    let topic = Topic::new(2);
    // The first node in the URL is down.
    let gone = Proxy::to(&cluster[0].url);
    gone.go_down();
    let (_database, pipeline) =
        caching(&format!("{},127.0.0.1:{}", gone.url.trim_end_matches('/'), cluster[1].port));
    let odd = ["{}", "{a}", "{}{a}", "{", "}", "}{", "{{a}}", "a}b{c}", "{é} \r\n*"];
    topic.send(events(0..100, 1).chain(odd.map(|id| Event::new(record(id, 1)))));
    let mut instance = pipeline.reading(&topic).start();
    until("every key is written", || count_at(&nodes, 1) == 100 + odd.len());
    assert!(nodes.iter().all(|node| !node.keys("u:*").is_empty()));
    topic.await_committed();

    let slot = nodes[0].run(&["CLUSTER", "KEYSLOT", "u:7"]).to_string();
    let from = nodes.iter().position(|node| !node.keys("u:7").is_empty()).unwrap();
    let to = (from + 1) % nodes.len();
    nodes[to].run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id_of(&nodes[from])]);
    nodes[from].run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id_of(&nodes[to])]);
    let port = cluster[to].port.to_string();
    let migrate = |key| nodes[from].run(&["MIGRATE", "127.0.0.1", &port, key, "0", "60000"]);
    migrate("u:7");
    topic.send(events(7..8, 2));
    instance.await_log("Redis answered: TRYAGAIN");
    migrate("keylane:fence:{u:7}");
    until("the write has followed the ASK", || {
        nodes[to].run(&["ASKING"]);
        nodes[to].run(&["HGET", "u:7", "v"]) == "2"
    });

    for node in [to, from] {
        nodes[node].run(&["CLUSTER", "SETSLOT", &slot, "NODE", &id_of(&nodes[to])]);
    }
    topic.send(events(0..100, 3));
    until("every key is written again", || count_at(&nodes, 3) == 100);
    topic.await_committed();
    stop_with_nothing_held(instance);
}

#[test]
fn a_replica_takes_over_from_the_only_node_in_the_url() {
    let mut cluster = Valkey::start_cluster(2);
    let replica = Valkey::start(&[
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        "{spare}",
        "--cluster-node-timeout",
        "60000",
    ]);
    let [first, second, third] = [&cluster[0], &cluster[1], &replica].map(Valkey::client);
    first.run(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    for node in &cluster {
        third.run(&["CLUSTER", "MEET", "127.0.0.1", &node.port.to_string(), &node.spare_port.to_string()]);
    }
    until("the replica follows", || !third.try_run(&["CLUSTER", "REPLICATE", &id_of(&first)]).is_object());
    until("every node lists the replica", || {
        let id = id_of(&third);
        [&first, &second]
            .iter()
            .all(|node| node.run(&["CLUSTER", "REPLICAS", &id_of(&first)]).to_string().contains(&id))
    });

    let topic = Topic::new(2);
    let (_database, pipeline) = caching(&cluster[0].url);
    topic.send(events(0..50, 1));
    let mut instance = pipeline.reading(&topic).start();
    let primaries = [first, second];
    until("every key is written", || count_at(&primaries, 1) == 50);
    cluster[0].kill();
    topic.send(events(0..50, 2));
    instance.await_log("can't be reached");
    third.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    let nodes = [cluster[1].client(), third];
    until("every key is written again", || count_at(&nodes, 2) == 50);
    topic.await_committed();
    stop_with_nothing_held(instance);
}
