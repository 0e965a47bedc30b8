//! The JSON Schema of a pipeline. Its keys and their types are what the reader asks for, so the two can't differ.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::expand::Expander;
use super::section::Reader;
use super::{Config, Part};

/// Between them they lead the reader to every key.
const TOURS: [&str; 2] = ["source: { schema_registry: 'http://localhost' }", "source: { topic_pattern: a }"];

const DESCRIPTIONS: &[(&str, &str)] = &[
    ("name", "Names the guard's state, and by default the consumer group."),
    ("source", "Where records come from."),
    ("source.brokers", "Kafka's bootstrap servers, as host:port."),
    ("source.topics", "The topics to read."),
    ("source.topic_pattern", "In place of topics: a regular expression that matches whole names."),
    ("source.group", "The consumer group. The default is the pipeline's name."),
    ("source.start", "Where a new group starts: earliest (the default), latest, a time, or group:NAME."),
    ("source.format", "How values are encoded. The default is json."),
    ("source.key_format", "How keys are encoded. The default follows from the format."),
    ("source.tombstones", "What a message with no value means. The default is delete."),
    (
        "source.filter",
        "Selectors, each with the values that it must find, or with { not: … } those that it must not.",
    ),
    ("source.kafka", "Settings of librdkafka, such as security.protocol."),
    ("source.schema_registry", "For avro and protobuf: a URL, or a mapping with one."),
    ("source.schema_registry.url", "One URL, or several to try in turn."),
    ("source.schema_registry.username", "For basic authentication."),
    ("source.schema_registry.password", "For basic authentication."),
    ("source.schema_registry.token", "A bearer token."),
    ("source.schema_registry.ca", "More authorities to trust, as PEM text: ${file:PATH}."),
    ("source.schema_registry.certificate", "The client's certificate, as PEM text."),
    ("source.schema_registry.key", "Its key, as unencrypted PKCS #8 in PEM."),
    ("store", "The database that has the guard, and a transactional plugin's tables."),
    ("store.url", "mysql://user:password@host:3306/database, postgres://… or sqlite://state.db."),
    ("store.keep_receipts", "How long mode every keeps receipts. The default is 14d."),
    ("plugin", "What applies the records."),
    ("plugin.use", "table, webhook, or a path from this file to a .wasm."),
    ("plugin.config", "The plugin's own settings. The bundled ones need key and version, and table or url."),
    ("allow", "What a plugin that is not bundled may use."),
    ("allow.tables", "Tables, as name or schema.name. A * stands for any text."),
    ("allow.hosts", "HTTP servers, as host:port or host."),
    ("allow.raw_sql", "Whether it may run statements of its own."),
    ("http", "TLS for a plugin's requests."),
    ("http.ca", "More authorities to trust, as PEM text: ${file:PATH}."),
    ("http.certificate", "The client's certificate, as PEM text."),
    ("http.key", "Its key, as unencrypted PKCS #8 in PEM."),
    ("errors", "What happens to records that can't be applied."),
    ("errors.attempts", "Tries after a trap or a violated constraint. The default is 5."),
    ("errors.max_held", "The pipeline stops when so many records await an operator. The default is 100000."),
    ("errors.on_conflict", "For a version that comes again with other content. The default is hold."),
    ("errors.dead_letter_topic", "A topic that gets a copy of each record that awaits an operator."),
    ("limits", "How much the pipeline may use."),
    ("limits.buffer", "For records that are read and not finished. The default is 64MiB."),
    (
        "limits.concurrency",
        "Calls at once. The default is 4 for a transactional plugin, and 64 for an external one.",
    ),
    ("limits.rate", "Records a second, or with a unit, such as 100/min."),
    ("limits.plugin_memory", "For each instance of the plugin. The default is 256MiB."),
    ("limits.call_timeout", "For one call of the plugin. The default is 30s."),
];

/// What a key takes.
pub enum Shape {
    Text,
    List,
    Flag,
    Number(RangeInclusive<u32>),
    Choice(Vec<String>),
    Section,
    SectionOrList,
}

pub fn schema() -> Value {
    let mut schema = mapping("", &shapes());
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "A keylane pipeline".into();
    schema["type"] = "object".into();
    schema["required"] = json!(["name"]);
    schema["definitions"] = json!({
        "text": { "type": ["string", "number", "boolean", "null"] },
        "list": { "anyOf": [definition("text"), { "type": "array", "items": definition("text") }] },
        "variable": { "type": ["string", "null"], "pattern": r"\$\{" },
    });
    schema
}

fn shapes() -> BTreeMap<String, Shape> {
    let reader = Reader::new(Expander::new(Path::new(""), &|_| None));
    for text in TOURS {
        drop(Config::parse_with(&reader, Path::new(""), text, &[Part::Kafka, Part::Store, Part::Plugin]));
    }
    reader.shapes.take()
}

fn definition(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

/// One that has no keys of keylane's takes any.
fn mapping(prefix: &str, shapes: &BTreeMap<String, Shape>) -> Value {
    let mut properties = Map::new();
    for (name, shape) in shapes {
        let Some(key) = name.strip_prefix(prefix).filter(|key| !key.contains('.')) else { continue };
        let or_variable = |own: Value| json!({ "anyOf": [own, definition("variable")] });
        let mut property = match shape {
            Shape::Text => json!({ "allOf": [definition("text")] }),
            Shape::List => json!({ "allOf": [definition("list")] }),
            Shape::Flag => or_variable(json!({ "enum": [true, false, "yes", "no"] })),
            Shape::Number(range) => {
                or_variable(json!({ "type": "integer", "minimum": range.start(), "maximum": range.end() }))
            }
            Shape::Choice(words) => or_variable(json!({ "enum": words })),
            Shape::Section => mapping(&format!("{name}."), shapes),
            Shape::SectionOrList => {
                json!({ "anyOf": [definition("list"), mapping(&format!("{name}."), shapes)] })
            }
        };
        property["description"] =
            DESCRIPTIONS.iter().find(|(known, _)| known == name).map(|(_, text)| *text).into();
        properties.insert(key.to_owned(), property);
    }
    json!({ "type": ["object", "null"], "additionalProperties": properties.is_empty(), "properties": properties })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn just_the_keys_that_are_read_have_descriptions() {
        let mut described: Vec<&str> = DESCRIPTIONS.iter().map(|(name, _)| *name).collect();
        described.sort_unstable();
        assert_eq!(shapes().keys().collect::<Vec<_>>(), described);
    }
}
