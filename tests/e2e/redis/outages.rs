//! A server that is down, full, read-only or busy makes the pipeline wait, and nothing is held.

use std::io::Write;
use std::net::TcpStream;

use keylane_harness::{AdminInstance, Event, Proxy, Topic, Valkey, resp, until};
use serde_json::json;

use super::{caching, events, stop_with_nothing_held};

#[test]
fn every_state_in_which_the_server_takes_no_writes_is_waited_for() {
    let mut server = Valkey::start(&[]);
    let redis = server.client();
    let topic = Topic::new(2);
    let (_database, pipeline) = caching(&server.url);
    let pipeline = pipeline.reading(&topic).set("errors/attempts", 1);
    topic.send(events(0..30, 1));
    let mut instance = pipeline.start();
    let has_version = |server: &Valkey, version: u32| {
        let version = version.to_string();
        let redis = server.client();
        until("every key has the version", || {
            (0..30).all(|id| redis.run(&["HGET", &format!("u:{id}"), "v"]) == version)
        });
    };

    has_version(&server, 1);

    let follow_itself = format!("REPLICAOF 127.0.0.1 {}", server.port);
    let states = [
        ("CONFIG SET maxmemory 1", "OOM", "CONFIG SET maxmemory 0"),
        ("CONFIG SET min-replicas-to-write 1", "NOREPLICAS", "CONFIG SET min-replicas-to-write 0"),
        (follow_itself.as_str(), "READONLY", "REPLICAOF NO ONE"),
    ];
    for (version, (start, error, end)) in (2..).zip(states) {
        redis.run(&Vec::from_iter(start.split(' ')));
        topic.send(events(0..30, version));
        instance.await_log(&format!("Redis answered: {error}"));
        assert_eq!(redis.hash("u:0")["v"], (version - 1).to_string());
        redis.run(&Vec::from_iter(end.split(' ')));
        has_version(&server, version);
    }

    redis.run(&["CONFIG", "SET", "busy-reply-threshold", "50"]);
    let mut busy = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    busy.write_all(&resp::encode(&["EVAL", "while true do end", "0"])).unwrap();
    until("the server is busy", || redis.try_run(&["GET", "a"]).is_object());
    topic.send(events(0..30, 5));
    instance.await_log("Redis answered: BUSY");
    redis.run(&["SCRIPT", "KILL"]);
    until("the script has ended", || {
        !redis.try_run(&["CONFIG", "SET", "busy-reply-threshold", "600000"]).is_object()
    });
    has_version(&server, 5);
    topic.await_committed();

    // The new process has neither the connections nor the script.
    server.kill();
    topic.send(events(0..30, 6));
    instance.await_log("can't be reached");
    server.restart();
    has_version(&server, 6);
    topic.await_committed();
    stop_with_nothing_held(instance);
}

#[test]
fn a_request_with_no_reply_is_waited_for_and_holds_nothing() {
    let server = Valkey::start(&[]);
    let redis = server.client();
    let topic = Topic::new(1);
    let (_database, pipeline) = caching(&server.url);
    let pipeline = pipeline.reading(&topic);
    let instance = AdminInstance::start(&pipeline);
    topic.send(events(0..1, 1));
    topic.await_committed();

    // The server still takes connections and answers PING.
    redis.run(&["CLIENT", "PAUSE", "600000", "WRITE"]);
    topic.send(events(0..1, 2));
    let await_request = || {
        until("a request waits in the server", || {
            !redis.run(&["INFO", "clients"]).as_str().unwrap().contains("blocked_clients:0")
        })
    };
    for _ in 0..3 {
        await_request();
        redis.run(&["CLIENT", "KILL", "TYPE", "normal"]);
    }
    instance.await_waiting("did not reply");
    await_request();
    pipeline.expect_held(&[]);
    redis.run(&["CLIENT", "UNPAUSE"]);
    topic.await_committed();
    assert_eq!(redis.hash("u:0")["v"], "2");
}

#[test]
fn deletes_do_not_let_writes_into_a_full_server() {
    let server = Valkey::start(&["--maxmemory", "1"]);
    let redis = server.client();
    let topic = Topic::new(1);
    topic.send((0..20).flat_map(|id| {
        [Event::tombstone(json!({ "id": id + 100 }))].into_iter().chain(events(id..id + 1, 1))
    }));
    let (_database, pipeline) = caching(&server.url);
    let mut instance = pipeline.reading(&topic).start();
    instance.await_log("Redis answered: OOM");
    assert_eq!(redis.keys("u:*"), [""; 0]);
    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    until("every key is written", || redis.keys("u:*").len() == 20);
    stop_with_nothing_held(instance);
}

#[test]
fn a_start_waits_for_the_server_and_validate_fails() {
    let server = Valkey::start(&[]);
    let proxy = Proxy::to(&server.url);
    proxy.go_down();
    let topic = Topic::new(1);
    topic.send(events(0..3, 1));
    let (_database, pipeline) = caching(&proxy.url);
    let pipeline = pipeline.reading(&topic);
    pipeline.command("validate {}").expect(2, "closed the new connection");
    let mut instance = pipeline.start();
    instance.await_log("closed the new connection");
    proxy.come_up();
    let redis = server.client();
    until("every key is written", || redis.keys("u:*").len() == 3);
    stop_with_nothing_held(instance);
}
