//! The commands that need Kafka: `validate`, `produce`, `audit` and `replay`.

use keylane_harness::Topic;

use crate::terminal::Terminal;

/// One record is a duplicate, and one arrives after a higher version.
const EVENTS: &str = r#"{"id": "a", "version": 1, "total": 1}
{"id": "a", "version": 3, "total": 3}
{"id": "a", "version": 2, "total": 2}
{"id": "b", "version": 1, "total": 1}
{"id": "c", "version": 1, "total": 1}
{"id": "a", "version": 1, "total": 1}
"#;

fn reading(topic: &Topic) -> Terminal {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.set_variable("TOPIC", &topic.name);
    terminal.write("events.jsonl", EVENTS);
    terminal
}

#[test]
fn validate() {
    let topic = Topic::new(1);
    let mut terminal = reading(&topic);
    terminal.run("validate pipeline.yaml");
    terminal.run("validate pipeline.yaml --json");
    terminal.note("The table and the topic don't exist.");
    terminal.sql("DROP TABLE orders");
    terminal.set_variable("TOPIC", "no-such-topic");
    terminal.run("validate pipeline.yaml");
    terminal.run("validate pipeline.yaml --json");
    terminal.assert_golden("validate");
}

#[test]
fn produce() {
    let topic = Topic::new(1);
    let mut terminal = reading(&topic);
    terminal.run("produce pipeline.yaml events.jsonl");
    terminal.run("produce pipeline.yaml events.jsonl --json");
    terminal.run_with_input("produce pipeline.yaml -", EVENTS.lines().next().unwrap());
    terminal.run("produce pipeline.yaml events.jsonl --topic other");
    terminal.write("no-key.jsonl", format!("{EVENTS}{{}}"));
    terminal.run("produce pipeline.yaml no-key.jsonl");
    terminal.assert_golden("produce");
}

#[test]
fn audit() {
    let topic = Topic::new(1);
    let mut terminal = reading(&topic);
    terminal.note("The topic is empty.");
    terminal.run("audit pipeline.yaml");
    terminal.note("The topic has a duplicate, and a record that follows a higher version.");
    terminal.prepare("produce pipeline.yaml events.jsonl", "");
    terminal.run("audit pipeline.yaml");
    terminal.run("audit pipeline.yaml --json");
    terminal.assert_golden("audit");
}

#[test]
fn replay() {
    let topic = Topic::new(1);
    let mut terminal = reading(&topic);
    terminal.prepare("produce pipeline.yaml events.jsonl", "");
    terminal.run("replay pipeline.yaml --from 1h");
    terminal.note("The pipeline has applied the topic's records.");
    terminal.prepare("run pipeline.yaml --input events.jsonl", "");
    terminal.run("replay pipeline.yaml --from 1h --to 2h");
    terminal.run("replay pipeline.yaml --from 1h --dry-run");
    terminal.run("replay pipeline.yaml --from 1h");
    terminal.run("replay pipeline.yaml --from 1h --json");
    terminal.note("The table now rejects the total of key a.");
    terminal.sql(
        "DROP TABLE orders; CREATE TABLE orders (id TEXT PRIMARY KEY, version INTEGER, total INTEGER CHECK (total < 3))",
    );
    terminal.run("replay pipeline.yaml --from 1h");
    terminal.note("The mode is now `every`.");
    terminal.write_pipeline(&["mode: every"]);
    terminal.run("replay pipeline.yaml --from 1h");
    terminal.assert_golden("replay");
}

#[test]
fn ddl() {
    let topic = Topic::new(1);
    let mut terminal = reading(&topic);
    terminal.edit("pipeline.yaml", "table: orders", "table: 'orders_{value.id}'");
    terminal.note("The topic is empty.");
    terminal.run("ddl pipeline.yaml");
    terminal.note("One table exists, with an older name for a column. Two are missing.");
    terminal.prepare("produce pipeline.yaml events.jsonl", "");
    terminal.sql("CREATE TABLE orders_a (id TEXT PRIMARY KEY, version INTEGER, amount INTEGER)");
    terminal.run("validate pipeline.yaml");
    terminal.run("ddl pipeline.yaml");
    terminal.run("ddl pipeline.yaml --json");
    terminal.assert_golden("ddl");
}
