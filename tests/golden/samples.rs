//! `init`, and the errors in samples and in the answers of `plugin test`.

use keylane_harness::{Event, Topic};
use serde_json::json;

use crate::terminal::Terminal;

#[test]
fn init() {
    let topic = Topic::new(1);
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.set_variable("TOPIC", &topic.name);
    terminal.set_variable("STORE", "shop.db");
    let command = "init --brokers ${KAFKA_BROKERS} --store sqlite://${STORE} --name orders --table orders --topic ${TOPIC}";
    terminal.run(command);
    terminal.note("The topic has records, and two of them have the same version.");
    let event =
        |(version, total)| Event::new(json!({ "id": "a", "version": version, "total": total })).key("a");
    topic.send([(1, 5), (2, 9), (2, 3)].map(event));
    terminal.run(command);
    terminal.run(&format!("{command} --json"));
    terminal.assert_golden("init");
}

#[test]
fn wrong_samples() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.write("events.jsonl", r#"{"$message": {"key": "a"}}"#);
    terminal.run("plugin test pipeline.yaml");
    terminal.write("events.jsonl", r#"{"key": "a", "value": {"id": "a", "version": 1}}"#);
    terminal.write("answers.jsonl", "{\"status\": 503}\n{\"status\": 200}\n");
    terminal.run("plugin test pipeline.yaml");
    terminal.assert_golden("wrong-samples");
}
