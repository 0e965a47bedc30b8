//! The JSON Schema of a pipeline's file, for editors.
//!
//! schemars derives a strict schema from the structs in `sections`. The reader accepts more than that: a `${…}` for any
//! value, one value for a list, and a key with no value. This module adds those forms.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::sections::{PipelineFile, SHORT_FORMS};

pub fn schema() -> Value {
    let generator =
        SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = relax("", generator.into_root_schema_for::<PipelineFile>().as_value());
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

/// The schema of what the reader accepts for `key`, whose Rust type has the schema `strict`.
fn relax(key: &str, strict: &Value) -> Value {
    let or_variable = |schema: Value| json!({ "anyOf": [schema, definition("variable")] });
    let mut relaxed = match type_of(strict) {
        _ if let Some(words) = strict.get("enum") => or_variable(json!({ "enum": words })),
        _ if let Some(word) = strict.get("const") => or_variable(json!({ "enum": [word] })),
        _ if let Some(Value::Array(variants)) = strict.get("oneOf").or(strict.get("anyOf")) => {
            json!({ "anyOf": variants.iter().map(|variant| relax(key, variant)).collect::<Vec<_>>() })
        }
        Some("string") => json!({ "allOf": [definition("text")] }),
        Some("boolean") => or_variable(json!({ "enum": [true, false, "yes", "no"] })),
        Some(name @ ("integer" | "number")) => {
            or_variable(copy(&["minimum", "maximum"], strict, json!({ "type": name })))
        }
        Some("array") if strict["items"] == json!({ "type": "string" }) => {
            json!({ "allOf": [definition("list")] })
        }
        Some("array") => {
            let item = relax(key, &strict["items"]);
            json!({ "anyOf": [item, { "type": ["array", "null"], "items": item }] })
        }
        Some("object") if SHORT_FORMS.iter().any(|(section, _)| *section == key) => {
            json!({ "anyOf": [definition("list"), mapping(key, strict)] })
        }
        Some("object") => mapping(key, strict),
        _ => strict.clone(),
    };
    if let Some(description) = strict["description"].as_str() {
        relaxed["description"] = description.replace('\n', " ").into();
    }
    relaxed
}

/// A mapping with no keys of keylane's own accepts any key.
fn mapping(key: &str, strict: &Value) -> Value {
    let mut properties = serde_json::Map::new();
    for (name, property) in strict["properties"].as_object().into_iter().flatten() {
        let child = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
        properties.insert(name.clone(), relax(&child, property));
    }
    let relaxed = json!({ "type": ["object", "null"], "additionalProperties": properties.is_empty(), "properties": properties });
    copy(&["required"], strict, relaxed)
}

/// An `Option` has two types, of which the second is `null`.
fn type_of(schema: &Value) -> Option<&str> {
    schema["type"].as_str().or(schema["type"][0].as_str())
}

fn copy(keywords: &[&str], from: &Value, mut to: Value) -> Value {
    for &keyword in keywords {
        if let Some(value) = from.get(keyword) {
            to[keyword] = value.clone();
        }
    }
    to
}

fn definition(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_described(schema: &Value) {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            assert!(property["description"].is_string(), "the field `{name}` needs a doc comment");
            assert_described(property);
        }
        schema["anyOf"].as_array().into_iter().flatten().for_each(assert_described);
    }

    #[test]
    fn every_key_has_a_description() {
        assert_described(&schema());
    }

    #[test]
    fn the_schema_in_the_docs_is_current() {
        let saved: Value = serde_json::from_str(include_str!("../../../docs/pipeline.schema.json")).unwrap();
        assert!(schema() == saved, "run `keylane schema > docs/pipeline.schema.json`");
    }
}
