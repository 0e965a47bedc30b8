//! `MaskField`.

use super::{Transform, field};
use crate::yaml::{Map, Node};

pub fn value(transform: &mut Transform<'_>) {
    transform.settings.require("fields");
    let names = transform.settings.list("fields");
    let mask: Node = match transform.settings.template("replacement") {
        Some(replacement) => replacement.into(),
        None => Map::of("empty", Node::Flag(true)).into(),
    };
    let masks: Map = names.iter().map(|name| (field(name), mask.clone())).collect();
    transform.change("mask", masks, |changed| names.iter().any(|name| name == changed));
    transform
        .settings
        .warn("fields", "held records and dead letters keep the original message, with these fields");
}
