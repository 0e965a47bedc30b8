//! Messages as Kafka Connect's `JsonConverter` writes them, with their schemas.

use keylane_harness::Event;
use serde_json::{Value, json};

/// 2026-03-01T10:00:00.123Z.
pub const MARCH: i64 = 1_772_359_200_123;

/// A record's fields and their types, such as `id:int32 address:{city:string}`. Every field is optional.
#[derive(Clone, Copy)]
pub struct Shape(pub &'static str);

impl Shape {
    fn schema(self) -> Value {
        let field = |text: &'static str| {
            let (name, kind) = text.split_once(':').unwrap();
            let logical = |kind: &str, name: &str| json!({ "type": kind, "name": name, "version": 1 });
            let mut schema = match kind {
                "timestamp" => logical("int64", "org.apache.kafka.connect.data.Timestamp"),
                "date" => logical("int32", "org.apache.kafka.connect.data.Date"),
                "micros" => logical("int64", "io.debezium.time.MicroTimestamp"),
                "money" => json!({
                    "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" },
                }),
                _ if kind.starts_with('{') => Self(&kind[1..kind.len() - 1]).schema(),
                _ => json!({ "type": kind }),
            };
            schema["field"] = name.into();
            schema["optional"] = true.into();
            schema
        };
        let separator = if self.0.contains(' ') { ' ' } else { ',' };
        json!({ "type": "struct", "optional": true, "fields": self.0.split(separator).map(field).collect::<Value>() })
    }

    /// `values` has a value for each field, in order. A nested record is an object.
    fn payload(self, values: &Value) -> Value {
        let Some(values) = values.as_array() else { return Value::Null };
        let names = self.0.split(' ').map(|field| field.split_once(':').unwrap().0);
        names.zip(values.iter().cloned()).collect()
    }

    pub fn message(self, values: Value) -> Value {
        json!({ "schema": self.schema(), "payload": self.payload(&values) })
    }

    pub fn event(self, values: Value) -> Event {
        Event::new(self.message(values)).at(MARCH)
    }

    /// An event whose Kafka key is the first field.
    pub fn keyed(self, values: Value) -> Event {
        self.event(values.clone()).key(self.key(&values[0]))
    }

    pub fn tombstone(self, id: i64) -> Event {
        Event::tombstone(self.key(&id.into())).at(MARCH)
    }

    /// Debezium's envelope for a change of `shop.TABLE`. `row` is the old row of a delete, and otherwise the new row.
    pub fn change(self, table: &str, operation: &str, row: Value) -> Event {
        let source = Self("db:string table:string");
        let named = |mut schema: Value, name: &str| {
            schema["field"] = name.into();
            schema
        };
        let fields = [
            named(self.schema(), "before"),
            named(self.schema(), "after"),
            named(source.schema(), "source"),
            named(json!({ "type": "string" }), "op"),
        ];
        let mut payload = json!({ "before": null, "after": null, "op": operation });
        payload["source"] = source.payload(&json!(["shop", table]));
        payload[if operation == "d" { "before" } else { "after" }] = self.payload(&row);
        let schema =
            json!({ "type": "struct", "name": format!("db.shop.{table}.Envelope"), "fields": fields });
        Event::new(json!({ "schema": schema, "payload": payload })).key(self.key(&row[0])).at(MARCH)
    }

    fn key(self, id: &Value) -> Value {
        Self(self.0.split(' ').next().unwrap()).message(json!([id]))
    }
}
