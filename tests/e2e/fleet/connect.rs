//! Kafka Connect's routes that act on all instances.

use keylane_harness::{AdminInstance, Server, Topic, request, until};
use serde_json::{Value, json};

use super::{rows, send};
use crate::{COLUMNS, table};

#[test]
fn stop_and_the_changes_of_offsets_reach_the_other_instance() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic);
    let [first, second] = [(); 2].map(|()| AdminInstance::start(&pipeline));
    until("both have a partition", || {
        [&first, &second].iter().all(|instance| instance.process.partitions() == 1)
    });
    send(&topic, 0..4);
    topic.await_committed();

    let patch =
        |body: &str| request(&first.address, &format!("PATCH /connectors/{}/offsets", first.name), &[], body);
    let body = |partition: Value, offset: Value| {
        let partition = json!({ "kafka_topic": topic.name, "kafka_partition": partition });
        json!({ "offsets": [{ "partition": partition, "offset": offset }] }).to_string()
    };
    let offsets = || -> Vec<Value> {
        let answer = second.ask("GET /connectors/{}/offsets").json();
        answer["offsets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["offset"]["kafka_offset"].clone())
            .collect()
    };
    let await_stopped = || {
        until("the other instance is stopped", || {
            let status = second.ask("GET /connectors/{}/status").json();
            status["connector"]["state"] == "STOPPED" && status["tasks"] == json!([])
        });
    };

    // A pause of one instance is not enough.
    assert_eq!(first.ask("PUT /connectors/{}/pause").status, 202);
    for refused in [patch(&body(0.into(), Value::Null)), first.ask("DELETE /connectors/{}/offsets")] {
        assert!(refused.json()["error_code"] == 400 && refused.body.contains("STOPPED state"), "{refused:?}");
    }
    assert_eq!(first.ask("PUT /connectors/{}/resume").status, 202);
    assert_eq!(first.ask("PUT /connectors/other/stop").status, 404);

    assert_eq!(first.ask("PUT /connectors/{}/stop").status, 204);
    await_stopped();
    send(&topic, 4..10);
    for (wrong, text) in [
        ("{".to_owned(), "not JSON"),
        (r#"{"offsets": []}"#.to_owned(), "needs `offsets`"),
        (body("x".into(), Value::Null), "kafka_partition` must be an integer"),
        (body(0.into(), json!({})), "kafka_offset` must be an integer"),
        (body(2.into(), Value::Null), "no partition 2"),
        (body(0.into(), json!({ "kafka_offset": 6 })), "from 0 to 5"),
    ] {
        let refused = patch(&wrong);
        assert!(refused.status == 400 && refused.body.contains(text), "{refused:?}");
    }
    let altered = patch(&body("1".into(), json!({ "kafka_offset": 4 })));
    assert!(altered.status == 200 && altered.body.contains("altered successfully"), "{altered:?}");
    assert_eq!(offsets(), [2, 4]);
    assert_eq!(second.ask("PUT /connectors/{}/resume").status, 202);
    topic.await_committed();
    assert_eq!(database.rows("SELECT id FROM t WHERE id > 3 ORDER BY id"), ["4", "6", "8", "9"]);

    assert_eq!(first.ask("PUT /connectors/{}/stop").status, 204);
    await_stopped();
    let reset = first.ask("DELETE /connectors/{}/offsets");
    assert!(reset.status == 200 && reset.body.contains("reset successfully"), "{reset:?}");
    assert_eq!(offsets(), [0, 0]);
    assert_eq!(first.ask("PUT /connectors/{}/resume").status, 202);
    until("the skipped records are applied", || rows(&database) == 10);
    second.await_state("RUNNING");
}
