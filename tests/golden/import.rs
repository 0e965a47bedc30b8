//! `keylane import`.

use crate::terminal::Terminal;

const SINK: &str = r#"{
  "name": "orders",
  "config": {
    "connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector",
    "tasks.max": "2",
    "topics": "shop.orders",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "io.confluent.connect.avro.AvroConverter",
    "value.converter.schema.registry.url": "http://registry:8081",
    "connection.url": "jdbc:postgresql://db:5432/shop",
    "connection.user": "app",
    "connection.password": "hunter2",
    "insert.mode": "upsert",
    "pk.mode": "record_key",
    "pk.fields": "id",
    "delete.enabled": "true",
    "auto.create": "true",
    "auto.evolve": "true",
    "batch.size": "500",
    "transforms": "route,mask",
    "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
    "transforms.route.regex": "shop\\.(.*)",
    "transforms.route.replacement": "$1",
    "transforms.mask.type": "org.apache.kafka.connect.transforms.MaskField$Value",
    "transforms.mask.fields": "card",
    "transforms.mask.replacement": "***"
  }
}"#;

#[test]
fn import() {
    let mut terminal = Terminal::new();
    terminal.write("orders.json", SINK);
    terminal.run("import orders.json");
    terminal.note("The connector now has a transform of its own.");
    terminal.edit("orders.json", "org.apache.kafka.connect.transforms.MaskField", "com.example.Encrypt");
    terminal.run("import orders.json");
    terminal.note("The advice is followed.");
    terminal.edit("orders.json", "route,mask", "route");
    terminal.write("worker.properties", "bootstrap.servers=kafka:9092\ngroup.id=connect");
    terminal.run("import orders.json --worker worker.properties --json");
    terminal.write("broken.json", "{\n  \"name\": orders\n}");
    terminal.run("import broken.json");
    terminal.assert_golden("import");
}
