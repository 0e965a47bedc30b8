//! `Cast`.

use super::{Transform, field};
use crate::key::Key;
use crate::yaml::{Map, Node};

const INTEGERS: &[&str] = &["int8", "int16", "int32", "int64"];

pub fn value(transform: &mut Transform<'_>) {
    transform.settings.require("spec");
    let pairs = transform.pairs("spec");
    let mut casts = Map::default();
    for (name, kind) in &pairs {
        let kind = kind.to_ascii_lowercase();
        match kind.as_str() {
            // Java drops the fraction.
            _ if INTEGERS.contains(&kind.as_str()) => {
                casts.set(&field(name), Map::of("to", kind).with("truncate", Node::Flag(true)));
            }
            "float32" | "float64" | "boolean" | "string" => casts.set(&field(name), kind),
            _ => transform
                .settings
                .refuse("spec", "expected int8 to int64, float32, float64, boolean or string"),
        }
    }
    transform.settings.warn(
        "spec",
        "keylane holds a record whose value doesn't fit the new type. Kafka Connect wraps a number that is too large, \
         and takes any text other than `true` as false",
    );
    transform.change("cast", casts, |changed| pairs.iter().any(|(name, _)| name == changed));
}

/// A part of a key is text until its column converts it, so a cast between text and integers changes nothing.
pub fn key(transform: &mut Transform<'_>) {
    transform.settings.require("spec");
    let spec = transform.settings.list("spec");
    let keeps_text = |item: &String| {
        let kind = item.rsplit(':').next().unwrap_or_default().trim().to_ascii_lowercase();
        kind == "string" || INTEGERS.contains(&kind.as_str())
    };
    if !spec.iter().all(keeps_text) {
        return transform.lose_key();
    }
    transform.settings.warn(
        "spec",
        "the key's column converts the key; a column that keylane creates has the type as sent",
    );
    if spec.iter().any(|item| !item.contains(':')) && matches!(transform.draft.key, Key::Sent { .. }) {
        transform.draft.key = Key::Scalar(Key::WHOLE);
    }
}
