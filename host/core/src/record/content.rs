//! Two summaries of a value: a digest that detects conflicts, and a list of fields that decides what it supersedes.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::record::message::{Header, digest};
use crate::value::json::Json;
use crate::value::number::Decimal;

/// A digest of a decoded value. Field order, spacing, escapes and number notation don't affect it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content(pub [u8; 16]);

impl Content {
    pub(crate) fn of_json(json: &Json<'_>) -> Self {
        let mut canonical = Vec::with_capacity(512);
        write_canonical(json, &mut canonical);
        Self::of_bytes(&canonical)
    }

    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self(digest([Some(bytes)]))
    }
}

fn write_canonical(json: &Json<'_>, out: &mut Vec<u8>) {
    let write_text = |tag: u8, text: &str, out: &mut Vec<u8>| {
        out.push(tag);
        out.extend_from_slice(text.as_bytes());
        out.push(crate::record::key::SEPARATOR);
    };
    match json {
        Json::Null => out.push(b'n'),
        Json::Bool(value) => out.push(if *value { b't' } else { b'f' }),
        Json::Number(text) => match Decimal::parse(text) {
            Some(number) => number.write_canonical(out),
            None => write_text(b'#', text, out),
        },
        Json::String(text) => write_text(b'"', text, out),
        Json::Array { items, .. } => {
            out.push(b'[');
            items.iter().for_each(|item| write_canonical(item, out));
            out.push(b']');
        }
        Json::Object { fields, .. } => {
            out.push(b'{');
            for (name, value) in fields {
                write_text(b':', name, out);
                write_canonical(value, out);
            }
            out.push(b'}');
        }
    }
}

/// Everything that a selector could find in a record: the paths of its fields, at any depth, and
/// the names of its headers. They are kept as sorted hashes, and never stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields(Arc<[u64]>);

thread_local! {
    /// Most records have the same fields as the previous record, so they can share its list.
    static LAST_FIELDS: RefCell<Fields> = RefCell::default();
}

impl Fields {
    pub(crate) fn of(value: Option<&Json<'_>>, headers: &[Header]) -> Self {
        let mut paths: Paths = headers.iter().map(|header| hash(&header.name)).collect();
        if let Some(value) = value {
            collect_paths(value, 0, &mut paths);
        }
        paths.sort_unstable();
        LAST_FIELDS.with_borrow_mut(|last| {
            if *last.0 != *paths {
                *last = Self(paths.as_slice().into());
            }
            last.clone()
        })
    }

    /// Whether these fields include all fields of `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self == other || other.0.iter().all(|path| self.0.binary_search(path).is_ok())
    }
}

type Paths = SmallVec<[u64; 32]>;

fn collect_paths(json: &Json<'_>, parent: u64, paths: &mut Paths) {
    let Json::Object { fields, .. } = json else { return };
    for (name, value) in fields {
        let path = hash((parent, name));
        // A value that is no object clears the object before it. A later object, merged into that one, would not.
        paths.push(if matches!(value, Json::Object { .. }) { !path } else { path });
        collect_paths(value, path, paths);
    }
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn content(text: &str) -> Content {
        Content::of_json(&Json::parse(text.as_bytes()).unwrap())
    }

    #[test]
    fn notation_does_not_change_the_digest() {
        assert_eq!(content(r#"{"a":1.50,"b":"é"}"#), content(r#"{ "b": "\u00e9", "a": 15e-1 }"#));
    }

    #[test]
    fn different_values_have_different_digests() {
        let texts = [
            "9007199254740992",
            "9007199254740993",
            r#""9007199254740993""#,
            "[1,2]",
            "[2,1]",
            "[[1],2]",
            r#"["a","b"]"#,
            r#"["ab"]"#,
            r#"{"a":null}"#,
            "{}",
        ];
        let distinct: std::collections::HashSet<_> = texts.iter().map(|text| content(text).0).collect();
        assert_eq!(distinct.len(), texts.len());
    }

    #[test]
    fn the_stored_digest_never_changes() {
        assert_eq!(
            hex::encode(content(r#"{"b":[true,null],"a":-1.50}"#).0),
            "49f59d3e11bae2df2c80f1edf457ce70"
        );
    }

    #[test]
    fn nested_fields_count() {
        let fields = |text: &str| Fields::of(Some(&Json::parse(text.as_bytes()).unwrap()), &[]);
        assert!(fields(r#"{"a":{"x":1},"b":2}"#).covers(&fields(r#"{"a":{"x":null}}"#)));
        assert!(!fields(r#"{"a":{"y":1},"x":2}"#).covers(&fields(r#"{"a":{"x":1}}"#)));
        assert!(!fields(r#"{"a":{"y":1}}"#).covers(&fields(r#"{"a":null}"#)));
    }
}
