//! Selectors: how a contract names a part of a message.

use std::fmt;
use std::str::FromStr;

/// What a change-data-capture format says about the origin of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceField {
    Database,
    Schema,
    Table,
    Key,
    Position,
    /// What happened to the row. Every format has this field.
    Operation,
}

impl SourceField {
    pub fn name(self) -> &'static str {
        match self {
            Self::Database => "database",
            Self::Schema => "schema",
            Self::Table => "table",
            Self::Key => "key",
            Self::Position => "position",
            Self::Operation => "operation",
        }
    }

    fn from_name(name: &str) -> Option<Self> {
        let all = [Self::Database, Self::Schema, Self::Table, Self::Key, Self::Position, Self::Operation];
        all.into_iter().find(|field| field.name().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// The Kafka key as text or, with a path, a field of it as JSON.
    Key(Vec<String>),
    Value(Vec<String>),
    Header(String),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Source(SourceField),
    /// A field of Debezium's envelope, such as `source.lsn`.
    Envelope(Vec<String>),
}

impl Selector {
    /// The selector's first word.
    pub fn root(&self) -> &'static str {
        match self {
            Self::Key(_) => "key",
            Self::Value(_) => "value",
            Self::Header(_) => "header",
            Self::Topic => "topic",
            Self::Partition => "partition",
            Self::Offset => "offset",
            Self::Timestamp => "timestamp",
            Self::Source(_) => "source",
            Self::Envelope(_) => "envelope",
        }
    }

    /// The field names after `key`, `value` or `envelope`, or the name of a header.
    pub fn path(&self) -> &[String] {
        match self {
            Self::Key(path) | Self::Value(path) | Self::Envelope(path) => path,
            Self::Header(name) => std::slice::from_ref(name),
            Self::Topic | Self::Partition | Self::Offset | Self::Timestamp | Self::Source(_) => &[],
        }
    }

    /// The top-level field of the message's value that this selector reads, in whole or in part.
    pub fn value_field(&self) -> Option<&str> {
        let Self::Value(path) = self else { return None };
        path.first().map(String::as_str)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (root, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        let path = || {
            parse_path(rest).ok_or_else(|| {
                format!("`{text}` is not a selector: write a field as `{root}.a.b`, or as `{root}[\"a b\"]`")
            })
        };
        match (root.to_ascii_lowercase().as_str(), rest) {
            ("key", _) => Ok(Self::Key(path()?)),
            ("value", _) => Ok(Self::Value(path()?)),
            // Header names often have dots in them, and nothing nests inside a header.
            ("header", _) if !rest.is_empty() => Ok(Self::Header(path()?.join("."))),
            ("envelope", _) if !rest.is_empty() => Ok(Self::Envelope(path()?)),
            ("topic", "") => Ok(Self::Topic),
            ("partition", "") => Ok(Self::Partition),
            ("offset", "") => Ok(Self::Offset),
            ("timestamp", "") => Ok(Self::Timestamp),
            ("source", _) => SourceField::from_name(&path()?.join(".")).map(Self::Source).ok_or_else(|| {
                format!("`{text}` is not a selector; `source` has table, key, position, operation, database and schema")
            }),
            _ => Err(format!(
                "`{text}` is not a selector; did you mean `value.{text}`? \
                 A selector starts with key, value, header, topic, partition, offset, timestamp or source"
            )),
        }
    }
}

fn parse_path(mut rest: &str) -> Option<Vec<String>> {
    let mut path = Vec::new();
    while !rest.is_empty() {
        if let Some(bare) = rest.strip_prefix('.') {
            let (name, after) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
            path.push(is_bare(name).then(|| name.to_owned())?);
            rest = after;
        } else {
            let quoted = rest.strip_prefix('[')?;
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            path.push(strings.next()?.ok()?);
            rest = quoted[strings.byte_offset()..].strip_prefix(']')?;
        }
    }
    Some(path)
}

fn is_bare(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ".[]\",".contains(c))
}

/// The canonical spelling. It is saved in stores, so it must never change.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.root())?;
        if let Self::Source(field) = self {
            return write!(f, ".{}", field.name());
        }
        self.path().iter().try_for_each(|name| match is_bare(name) {
            true => write!(f, ".{name}"),
            false => write!(f, "[{}]", serde_json::Value::from(name.as_str())),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn spellings_become_canonical() {
        for (text, canonical) in [
            ("value.a.b", "value.a.b"),
            (r#"Value["a"].B"#, "value.a.B"),
            (r#"value["a.b"]"#, r#"value["a.b"]"#),
            (" key ", "key"),
            ("Source.Position", "source.position"),
            ("header.trace.id", r#"header["trace.id"]"#),
            ("header.x-version", "header.x-version"),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn errors_are_explained() {
        assert!("user_id".parse::<Selector>().unwrap_err().contains("did you mean `value.user_id`?"));
        for text in [
            "",
            "value.",
            "value..a",
            "value[a]",
            "value[\"a\"",
            "value.a b",
            "header",
            "offset.a",
            "value[0]",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_path_can_be_written(path in prop::collection::vec(r#"[a-b.\[\]" \\é]{0,4}"#, 0..4)) {
            let selector = Selector::Value(path);
            prop_assert_eq!(selector.to_string().parse::<Selector>(), Ok(selector));
        }
    }
}
