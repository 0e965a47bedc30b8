//! The `webhook` plugin's `timeout`, and `limits.call_timeout`.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use keylane_harness::{Endpoint, Event, Reply, Server, Topic, until};
use serde_json::json;

use crate::{calling, record};

#[test]
fn the_timeout_starts_again_for_the_body() {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (waits, waited) = mpsc::channel();
    // This server uses some of the timeout before its head, and then never finishes the body.
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::sleep(TIMEOUT / 4);
            let started = Instant::now();
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{");
            let _ = stream.read_to_end(&mut Vec::new());
            let _ = waits.send(started.elapsed());
        }
    });
    let (_database, pipeline) = calling(Server::usual(), &Endpoint::new(|_| Reply::status(200)));
    let mut instance = pipeline.config("url", url).config("timeout", "2s").start_on(&[record(1, 1)]);
    instance.await_log("did not finish its response in 2s");
    until("a body has had the whole timeout", || waited.try_iter().any(|wait| wait >= TIMEOUT));
    assert_eq!(instance.terminate().outcomes(), "");
}

#[test]
fn the_call_timeout_ends_a_longer_timeout_and_the_other_records_of_the_call_go_on() {
    let endpoint = Endpoint::new(|call| {
        if call.line.ends_with("/slow") {
            std::thread::park_timeout(Duration::from_secs(100));
        }
        Reply::status(200)
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).config("url", format!("{}/{{value.id}}", endpoint.url)))
        .config("batch", json!({ "max_records": 2, "linger": "60s" }))
        .config("timeout", "1h")
        .set("limits/call_timeout", "2s");
    topic.send(["slow", "next"].map(|id| Event::new(record(id, 1))));
    let mut instance = pipeline.start();
    instance.await_log("every call ends after `limits.call_timeout`, 2s");
    instance.await_log("sent no whole response within limits.call_timeout, 2s");
    until("the other key is sent", || endpoint.count(|call| call.status == Some(200)) > 0);
    instance.terminate().expect(0, "");
    assert!(pipeline.held().iter().all(|row| row.starts_with("waiting")));

    let advised = pipeline.set("limits/call_timeout", "1h").command("validate {} --json").json();
    assert_eq!(advised[0]["warnings"], json!([]));
}
