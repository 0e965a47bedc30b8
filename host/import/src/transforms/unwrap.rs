//! Debezium's `ExtractNewRecordState`. The format `debezium` reads the envelope in its place.

use keylane_syntax::selector::Selector;

use super::predicates::{Predicate, Test};
use super::{Transform, field};
use crate::draft::Unwrap;
use crate::yaml::{Map, Node};

const MODES: &[(&str, Unwrap)] = &[
    ("tombstone", Unwrap::Tombstone),
    ("delete-to-tombstone", Unwrap::Tombstone),
    ("drop", Unwrap::Drop),
    ("rewrite", Unwrap::Rewrite),
    ("rewrite-with-tombstone", Unwrap::RewriteThenTombstone),
];

const OPERATIONS: [(&str, &str); 4] = [("create", "c"), ("snapshot", "r"), ("update", "u"), ("delete", "d")];

pub fn value(transform: &mut Transform<'_>) {
    let mode = mode(transform);
    start(transform, mode);
    let settings = transform.settings.clone();
    if matches!(mode, Unwrap::Rewrite | Unwrap::RewriteThenTombstone) {
        set(transform, "__deleted", "false", None);
        set(transform, "__deleted", "true", Some("delete"));
    }

    let prefix = settings.text_or_empty("add.fields.prefix").unwrap_or_else(|| "__".into());
    for item in settings.list("add.fields") {
        let (path, name) = item.split_once(':').unwrap_or((&item, &item));
        let name = format!("{prefix}{}", if path == name { name.replace('.', "_") } else { name.to_owned() });
        match path.strip_prefix("source.").unwrap_or(path) {
            "op" => {
                OPERATIONS.iter().for_each(|(operation, code)| set(transform, &name, *code, Some(operation)))
            }
            "table" => set(transform, &name, Map::of("from", "source.table"), None),
            "db" => set(transform, &name, Map::of("from", "source.database"), None),
            "schema" => set(transform, &name, Map::of("from", "source.schema"), None),
            _ => set(transform, &name, Map::of("from", &in_envelope(path)), None),
        }
    }
    let prefix = settings.text_or_empty("add.headers.prefix").unwrap_or_else(|| "__".into());
    for item in settings.list("add.headers") {
        let name = item.split_once(':').map_or_else(|| item.replace('.', "_"), |(_, name)| name.to_owned());
        transform.draft.changed_headers.push(format!("{prefix}{name}"));
    }
    settings.refuse_if_set(&["route.by.field"], "put the field in `table`, as in \"{value.region}\"");
    settings.refuse_if_set(&["drop.fields.header.name"], "a `drop` step has a fixed list of fields");
    settings.unneeded(&["drop.fields.*"], "no header names fields to drop");
}

/// The transform finds the part of the envelope for a bare name by that name.
fn in_envelope(path: &str) -> Selector {
    let part = match path {
        "ts_ms" | "ts_us" | "ts_ns" => None,
        "id" | "total_order" | "data_collection_order" => Some("transaction"),
        _ => (!path.contains('.')).then_some("source"),
    };
    Selector::Envelope(part.into_iter().chain(path.split('.')).map(str::to_owned).collect())
}

/// From here on, the value is the captured row.
pub fn start(transform: &mut Transform<'_>, mode: Unwrap) {
    let Transform { settings, draft, predicate } = transform;
    if draft.has_value_steps || draft.unwrap.is_some() {
        settings.refuse(
            "type",
            "an earlier transform changes the envelope, and keylane's steps see only the row",
        );
    }
    if matches!(draft.format, "raw" | "protobuf") {
        settings.refuse("type", "keylane reads Debezium's envelopes as JSON or Avro");
    }
    let is_for_all = |predicate: Predicate| match predicate.test {
        Test::Tombstone => predicate.is_negated,
        _ => draft
            .topics
            .as_ref()
            .is_some_and(|all| all.iter().all(|topic| predicate.holds_for(topic) == Some(true))),
    };
    if !predicate.take().is_none_or(is_for_all) {
        settings.refuse(
            "predicate",
            "the format `debezium` unwraps every record; use a pipeline for each kind of topic",
        );
    }
    draft.format = "debezium";
    draft.unwrap = Some(mode);
}

fn mode(transform: &Transform<'_>) -> Unwrap {
    let settings = &transform.settings;
    let [key, deletes, tombstones] =
        ["delete.tombstone.handling.mode", "delete.handling.mode", "drop.tombstones"];
    let mode = if settings.has(key) || !(settings.has(deletes) || settings.has(tombstones)) {
        if !settings.has(key) {
            settings.assume(
                "ExtractNewRecordState turns a delete into a tombstone, as in Debezium 3.3. Older versions drop the \
                 delete; for those, add `delete.tombstone.handling.mode=drop`",
            );
        }
        settings.unneeded(&[deletes, tombstones], "another setting replaces it");
        settings.choice(key, MODES)
    } else {
        let modes = [("drop", Unwrap::Drop), ("none", Unwrap::Tombstone), ("rewrite", Unwrap::Rewrite)];
        let keeps_tombstones = !settings.flag(tombstones, true) && !transform.draft.drops_tombstones;
        match settings.choice(deletes, &modes) {
            Unwrap::Drop if keeps_tombstones => Unwrap::Tombstone,
            Unwrap::Rewrite if keeps_tombstones => Unwrap::RewriteThenTombstone,
            mode => mode,
        }
    };
    if mode == Unwrap::RewriteThenTombstone && transform.draft.drops_tombstones {
        Unwrap::Rewrite
    } else {
        mode
    }
}

fn set(transform: &mut Transform<'_>, name: &str, value: impl Into<Node>, operation: Option<&str>) {
    let mut step = Map::of("set", Map::of(&field(name), value));
    step.set_some("when", operation.map(|operation| Map::of("source.operation", operation)));
    transform.draft.steps.push(step);
}
