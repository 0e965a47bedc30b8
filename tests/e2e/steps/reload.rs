//! A step's file changes while its pipeline runs.

use keylane_harness::{Event, Server, Topic, until};
use serde_json::json;

use super::{probe_wasm, with_probe};
use crate::{appending, record};

/// The probe, with another text for the field `x`.
fn second_build() -> Vec<u8> {
    let mut wasm = probe_wasm();
    let start = wasm.windows(7).position(|window| window == b"build-a").unwrap();
    wasm[start + 6] = b'b';
    wasm
}

#[test]
fn a_new_build_takes_over_and_a_broken_one_leaves_the_old_one_running() {
    let topic = Topic::new(1);
    let (database, pipeline) = appending(Server::usual(), "sequence");
    let pipeline = with_probe(pipeline.reading(&topic).with_short_waits(), json!({}));
    let install = |wasm: &[u8]| {
        std::fs::write(database.folder().join("new.wasm"), wasm).unwrap();
        std::fs::rename(database.folder().join("new.wasm"), database.folder().join("step.wasm")).unwrap();
    };
    let rows = || database.rows("SELECT v, x FROM t ORDER BY n");
    let apply = |version: usize| {
        topic.send([Event::new(record("a", version))]);
        until("the record is applied", || rows().len() >= version);
    };
    let mut instance = pipeline.start();
    apply(1);

    install(&probe_wasm()[..1_000]);
    instance.await_log("step.wasm: the file is damaged or truncated");
    apply(2);

    install(&second_build());
    instance.await_log("the step step.wasm is now");
    until("the new run has started", || instance.log().matches("started on").count() == 2);
    apply(3);
    instance.terminate().expect(0, "");
    assert_eq!(rows(), ["1|build-a", "2|build-a", "3|build-b"]);
}
