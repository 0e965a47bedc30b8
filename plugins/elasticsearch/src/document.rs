//! A record's value as a document. Values are copied as text, so that numbers keep their digits.

use std::collections::BTreeMap;

use keylane_parts::record::extension;
use keylane_sdk::{Payload, Record};
use serde_json::value::RawValue;

/// The host limits a JSON value in the same way, but not a value in the format `raw`.
const MAX_DEPTH: usize = 128;

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// How far a merge looks into objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Each field of the record is a whole value, such as a column of a row.
    TopLevel,
    /// Objects are merged at every depth, as the update API merges them.
    Nested,
}

/// The record's value, which must be one JSON object.
pub fn source(record: &Record) -> Result<&str, &'static str> {
    let text = match &record.value {
        Payload::Json(text) => text.as_str(),
        Payload::Raw(bytes) => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            serde_json::from_slice::<&RawValue>(bytes).map_or("", RawValue::get)
        }
        Payload::Absent => "",
    };
    Some(text.trim_ascii()).filter(|text| text.starts_with('{')).ok_or("the value is not a JSON object")
}

/// Whether the value is a row of a change stream.
pub fn is_row(record: &Record) -> bool {
    extension(record, "schema") == Some("table")
        || matches!(extension(record, "schemaless"), Some("debezium" | "canal" | "maxwell"))
}

/// The `stored` document with the fields of `source`, which is the value of `record`. Also returns the names of the
/// fields that a null object has cleared.
pub fn merge(
    stored: &str,
    source: &str,
    record: &Record,
    depth: Depth,
) -> Result<(String, Vec<String>), String> {
    let mut stored = fields(stored)?;
    let changes = fields(source)?;
    let cleared = clear_null_objects(&mut stored, &changes, record);
    let mut merged = String::new();
    write_merged(stored, changes, depth, 1, &mut merged)?;
    Ok((merged, cleared))
}

/// The step `flatten` leaves a null whole, where an object would have given several fields. A stored value under the
/// null's own name shows that it is no object.
fn clear_null_objects(stored: &mut Fields<'_>, changes: &Fields<'_>, record: &Record) -> Vec<String> {
    let mut cleared = Vec::new();
    for (name, prefix) in &record.extensions {
        let Some(field) = name.strip_prefix("null-object.") else { continue };
        if stored.get(field).is_some_and(|own| own.get() != "null") {
            continue;
        }
        for (name, value) in stored.iter_mut() {
            if name.starts_with(prefix) && !changes.contains_key(name) && value.get() != "null" {
                *value = RawValue::NULL;
                cleared.push(name.clone());
            }
        }
    }
    cleared
}

fn write_merged(
    mut stored: Fields<'_>,
    changes: Fields<'_>,
    depth: Depth,
    level: usize,
    out: &mut String,
) -> Result<(), String> {
    if level > MAX_DEPTH {
        return Err("the value has more than 128 levels".into());
    }
    let is_object = |value: &RawValue| value.get().starts_with('{');
    out.push('{');
    for (name, value) in changes {
        write_name(&name, out);
        match stored.remove(&name) {
            Some(old) if depth == Depth::Nested && is_object(old) && is_object(value) => {
                write_merged(fields(old.get())?, fields(value.get())?, depth, level + 1, out)?;
            }
            _ => out.push_str(value.get()),
        }
    }
    for (name, value) in stored {
        write_name(&name, out);
        out.push_str(value.get());
    }
    out.push('}');
    Ok(())
}

fn write_name(name: &str, out: &mut String) {
    if !out.ends_with('{') {
        out.push(',');
    }
    out.push_str(&serde_json::Value::from(name).to_string());
    out.push(':');
}

fn fields(object: &str) -> Result<Fields<'_>, String> {
    serde_json::from_str(object).map_err(|error| format!("the document can't be merged: {error}"))
}

#[cfg(test)]
mod tests {
    use keylane_parts::fixtures::record;

    use super::*;

    fn merged(stored: &str, source: &str, depth: Depth) -> String {
        merge(stored, source, &record(None), depth).unwrap().0
    }

    #[test]
    fn a_merge_keeps_what_the_record_leaves_out_with_its_digits() {
        let stored = r#"{"a": {"x": 1.10, "y": 2}, "b": [1, 2], "c": "{", "n": 9007199254740993.000}"#;
        let source = r#"{"a": {"y": null}, "b": [], "\u0063": {"z": 1e400}}"#;
        let nested = merged(stored, source, Depth::Nested);
        assert_eq!(nested, r#"{"a":{"y":null,"x":1.10},"b":[],"c":{"z": 1e400},"n":9007199254740993.000}"#);
        assert_eq!(
            merged(stored, source, Depth::TopLevel),
            r#"{"a":{"y": null},"b":[],"c":{"z": 1e400},"n":9007199254740993.000}"#
        );
        assert_eq!(
            merged(&nested, source, Depth::Nested),
            nested.replace(' ', ""),
            "a repeat changes no value"
        );
        assert_eq!(merged(r#"{"a":{}}"#, r#"{"a":{}}"#, Depth::Nested), r#"{"a":{}}"#);
    }

    #[test]
    fn a_merge_has_a_limited_depth() {
        let deep = r#"{"a":"#.repeat(200) + "1" + &"}".repeat(200);
        assert!(merge(&deep, &deep, &record(None), Depth::Nested).unwrap_err().contains("128 levels"));
    }

    #[test]
    fn a_flattened_null_clears_the_fields_of_its_object() {
        let extensions = ["a", "b"].map(|name| (format!("null-object.{name}"), format!("{name}_"))).into();
        let record = Record { extensions, ..record(None) };
        let merged = merge(r#"{"a_x":1,"b":2,"b_x":3}"#, r#"{"a":null,"b":null}"#, &record, Depth::Nested);
        assert_eq!(merged.unwrap(), (r#"{"a":null,"b":null,"a_x":null,"b_x":3}"#.into(), vec!["a_x".into()]));
    }

    #[test]
    fn only_one_whole_object_is_a_document() {
        let source =
            |text: &str| source(&Record { value: Payload::Raw(text.into()), ..record(None) }).map(str::len);
        assert_eq!(source("\u{feff} {}\r\n"), Ok(2));
        for text in ["", "[]", "{", "{}\n{\"delete\":{}}", "{\"a\":\"\n\"}"] {
            assert!(source(text).is_err(), "{text}");
        }
    }
}
