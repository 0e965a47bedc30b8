//! Selectors: how a contract names a part of a message.

use std::fmt;
use std::str::FromStr;

use crate::named;

named! {
    /// What a change-data-capture format tells of where a row is from.
    SourceField {
        Database = "database",
        Schema = "schema",
        Table = "table",
        Key = "key",
        Position = "position",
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
            ("topic", "") => Ok(Self::Topic),
            ("partition", "") => Ok(Self::Partition),
            ("offset", "") => Ok(Self::Offset),
            ("timestamp", "") => Ok(Self::Timestamp),
            ("source", _) => SourceField::from_name(&path()?.join(".")).map(Self::Source).ok_or_else(|| {
                format!("`{text}` is not a selector; `source` has table, key, position, database and schema")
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

/// The canonical spelling, which stores keep.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (root, path) = match self {
            Self::Key(path) => ("key", path.as_slice()),
            Self::Value(path) => ("value", path.as_slice()),
            Self::Header(name) => ("header", std::slice::from_ref(name)),
            Self::Topic => return f.write_str("topic"),
            Self::Partition => return f.write_str("partition"),
            Self::Offset => return f.write_str("offset"),
            Self::Timestamp => return f.write_str("timestamp"),
            Self::Source(field) => return write!(f, "source.{}", field.name()),
        };
        f.write_str(root)?;
        path.iter().try_for_each(|name| match is_bare(name) {
            true => write!(f, ".{name}"),
            false => write!(f, "[{}]", serde_json::Value::from(name.as_str())),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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
    fn mistakes_are_explained() {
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
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn any_path_can_be_written(path in prop::collection::vec(r#"[a-b.\[\]" \\é]{0,4}"#, 0..4)) {
            let selector = Selector::Value(path);
            prop_assert_eq!(selector.to_string().parse::<Selector>(), Ok(selector));
        }
    }
}
