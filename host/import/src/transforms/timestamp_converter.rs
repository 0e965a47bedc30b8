//! `TimestampConverter`, which takes a number, a text or a time, whichever the field has.

use super::{Transform, field};
use crate::draft::Target;
use crate::java::dates;
use crate::yaml::{Map, Node};

const MILLIS: &str = "epoch_millis";

const UNITS: &[(&str, &str)] = &[
    ("milliseconds", MILLIS),
    ("seconds", "epoch_seconds"),
    ("microseconds", "epoch_micros"),
    ("nanoseconds", "epoch_nanos"),
];

const TARGETS: &[(&str, &str)] =
    &[("Timestamp", "timestamp"), ("Date", "date"), ("Time", "time"), ("unix", "unix"), ("string", "string")];

pub fn value(transform: &mut Transform<'_>) {
    let settings = transform.settings.clone();
    settings.require("target.type");
    let target = settings.choice("target.type", TARGETS);
    let unit = settings.choice("unix.precision", UNITS);
    let pattern = if target == "string" { settings.required("format") } else { settings.text("format") };
    let check = if target == "string" { dates::check } else { dates::check_for_reading };
    if let Some(Err(reason)) = pattern.as_deref().map(check) {
        settings.refuse("format", &reason);
    }
    let Some(name) = settings.text("field") else {
        return settings.refuse("field", "keylane converts a field, and not the whole value");
    };
    let to = match (target, transform.draft.target) {
        ("string", _) => pattern.as_deref().unwrap_or_default(),
        ("unix", _) => unit,
        ("timestamp", Target::Documents | Target::Bytes) => MILLIS,
        (_, Target::Documents | Target::Bytes) => {
            return settings
                .refuse("target.type", "keylane sends a date or a time of day as text, and not as a number");
        }
        (kind, Target::Rows) => kind,
    };

    // A text of digits could be read in both ways. A pattern is for the input, unless the result is text.
    let mut forms: Vec<&str> = pattern.as_deref().into_iter().collect();
    forms.retain(|pattern| dates::check_for_reading(pattern).is_ok());
    forms.insert(if target == "string" { 0 } else { forms.len() }, unit);
    let mut from = Node::list(forms);
    let mut cast = |from: Node, to: &str| {
        let cast = Map::of("from", from).with("to", to);
        transform.change("cast", Map::of(&field(&name), cast), |changed| changed == name);
    };
    // Java's dates have only milliseconds.
    if matches!(unit, "epoch_micros" | "epoch_nanos") && to != MILLIS {
        cast(std::mem::replace(&mut from, MILLIS.into()), MILLIS);
    }
    cast(from, to);
}
