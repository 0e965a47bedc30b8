//! Changes some fields of a JSON object, and keeps the exact text of the others.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

/// The fields of a JSON object, in order. For a nested object, [`get`](Self::get) and [`set`](Self::set) another `Fields`.
#[derive(Clone, Debug, Default)]
pub struct Fields(Vec<(String, Box<RawValue>)>);

impl Fields {
    /// A field as any type that serde reads, or `None` if it is missing or null. As a [`Value`](crate::Value), a
    /// number keeps every digit.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Result<Option<T>, String> {
        let Some((_, value)) = self.0.iter().find(|(field, _)| field == name) else { return Ok(None) };
        serde_json::from_str(value.get()).map_err(|error| format!("`{name}` doesn't fit: {error}"))
    }

    /// Replaces a field, or adds it at the end.
    pub fn set(&mut self, name: &str, value: impl Serialize) -> Result<(), String> {
        self.put(name, to_raw_value(&value).map_err(|error| format!("`{name}` can't be JSON: {error}"))?);
        Ok(())
    }

    /// As [`set`](Self::set), from JSON text. Use it for an exact number, such as `19.90`.
    pub fn set_json(&mut self, name: &str, json: &str) -> Result<(), String> {
        self.put(name, serde_json::from_str(json).map_err(|error| format!("`{name}` is not JSON: {error}"))?);
        Ok(())
    }

    /// Removes a field, if it is there.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(field, _)| field != name);
    }

    /// The fields' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    fn put(&mut self, name: &str, value: Box<RawValue>) {
        match self.0.iter_mut().find(|(field, _)| field == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.to_owned(), value)),
        }
    }
}

/// The object as JSON.
impl fmt::Display for Fields {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(FieldsVisitor)
    }
}

struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Fields;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    /// If a name is repeated, its last value counts.
    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Fields, A::Error> {
        let mut fields = Fields::default();
        while let Some((name, value)) = object.next_entry::<String, Box<RawValue>>()? {
            fields.put(&name, value);
        }
        Ok(fields)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    #[test]
    fn untouched_fields_keep_their_order_and_every_digit() {
        let text = r#"{"z":9007199254740993.10,"in":{"n":1e400,"x":1},"\u0073sn":1,"a":null}"#;
        let mut fields: Fields = serde_json::from_str(text).unwrap();
        assert_eq!(fields.get("z"), Ok(Some(Value::Decimal("9007199254740993.10".into()))));
        assert_eq!((fields.get::<i64>("a"), fields.get::<i64>("b")), (Ok(None), Ok(None)));
        assert!(fields.get::<String>("z").unwrap_err().starts_with("`z` doesn't fit"));

        let mut nested: Fields = fields.get("in").unwrap().unwrap();
        nested.set("x", "é\"").unwrap();
        fields.set("in", nested).unwrap();
        fields.remove("ssn");
        fields.set_json("tax", "0.10").unwrap();
        assert!(fields.set_json("tax", "0,10").is_err());
        assert_eq!(
            fields.to_string(),
            r#"{"z":9007199254740993.10,"in":{"n":1e400,"x":"é\""},"a":null,"tax":0.10}"#
        );
    }
}
