//! `schema: create` and `evolve`, and `keylane ddl`. tests/differential/shop.rs runs them on a real change stream.

mod commands;
mod existing;
mod faults;
mod types;

use keylane_harness::{Database, Pipeline, Server};
use serde_json::{Value, json};

use crate::BINARY;

/// An empty database, and a pipeline that creates and alters the table `t`.
fn evolving(server: Server) -> (Database, Pipeline) {
    let database = Database::new(server);
    let pipeline = Pipeline::new(BINARY, &database).config("schema", "evolve");
    (database, pipeline)
}

/// The table's columns as `name type`, joined by commas. It is empty if there is no such table.
fn columns(database: &Database, table: &str) -> String {
    let query = match database.server {
        Server::Sqlite => format!("SELECT name, lower(type) FROM pragma_table_info('{table}')"),
        Server::Postgres => format!(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
             WHERE attrelid = to_regclass('{table}') AND attnum > 0 ORDER BY attnum"
        ),
        // Only MariaDB shows an integer's display width.
        Server::Mysql | Server::Mariadb => format!(
            "SELECT column_name, REGEXP_REPLACE(column_type, 'int[(][0-9]+[)]', 'int') FROM information_schema.columns
             WHERE table_schema = DATABASE() AND table_name = '{table}' ORDER BY ordinal_position"
        ),
    };
    database.rows(&query).join(", ").replace('|', " ")
}

/// A value in Kafka Connect's JSON. Each field is a name, a schema or the name of a plain type, and a value.
fn connect(fields: &[(&str, Value, Value)]) -> Value {
    let schema = |(name, schema, _): &(&str, Value, Value)| {
        let mut schema = if schema.is_string() { json!({ "type": schema }) } else { schema.clone() };
        schema["field"] = (*name).into();
        schema
    };
    let payload: Value = fields.iter().map(|(name, _, value)| (*name, value.clone())).collect();
    json!({ "schema": { "type": "struct", "fields": Vec::from_iter(fields.iter().map(schema)) }, "payload": payload })
}

/// A row at version 1 with one more field, `x`.
fn typed(id: u32, schema: impl Into<Value>, value: impl Into<Value>) -> Value {
    connect(&[
        ("id", "int32".into(), id.into()),
        ("v", "int32".into(), 1.into()),
        ("x", schema.into(), value.into()),
    ])
}

/// A string whose source type Debezium has propagated.
fn varchar(length: u32) -> Value {
    let parameters = json!({ "__debezium.source.column.type": "VARCHAR", "__debezium.source.column.length": length.to_string() });
    json!({ "type": "string", "parameters": parameters })
}

fn decimal(precision: u32, scale: u32) -> Value {
    let parameters =
        json!({ "scale": scale.to_string(), "connect.decimal.precision": precision.to_string() });
    json!({ "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters })
}
