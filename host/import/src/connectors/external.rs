//! What the sinks have in common whose target is not the store.

use std::sync::LazyLock;

use keylane_syntax::selector::Selector;
use regex_lite::Regex;

use crate::draft::Draft;
use crate::key::Key;
use crate::settings::Settings;
use crate::yaml::Text;

pub static BRACES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([^{}]*)\}").expect("the pattern is valid"));

/// The connector has no database, so the guard needs a store of its own.
pub fn add_store(settings: &Settings<'_>, draft: &mut Draft) {
    draft.store.set("url", Text::written(&format!("${{STORE_URL:-sqlite://{}.db}}", draft.name)));
    settings.assume(
        "One instance runs the pipeline, with its guard in a SQLite file. For several, set STORE_URL to a MySQL or \
         PostgreSQL database",
    );
}

pub fn warn_of_logical_types(settings: &Settings<'_>, draft: &Draft) {
    if !draft.is_raw && draft.format != "json" {
        settings.warn(
            "value.converter",
            "if the schema has dates, times or decimals, keylane sends them as ISO 8601 text and plain numbers, \
             where Kafka Connect sends epoch numbers and base64; a `cast` step can give epoch numbers",
        );
    }
}

/// For a setting with which the connector goes on past a bad record.
pub fn tolerate(settings: &Settings<'_>, key: &str, draft: &mut Draft) {
    settings.warn(key, "a bad record is held until you retry or skip it, and is not dropped");
    draft.tolerates_errors = true;
}

/// Refuses text that the sink writes as it is, and in which a plugin would find a selector.
pub fn check_literal(settings: &Settings<'_>, key: &str, literal: &str) {
    if BRACES.captures_iter(literal).any(|braces| braces[1].parse::<Selector>().is_ok()) {
        settings.refuse(
            key,
            "the sink sends this text in braces as it is, and keylane would take it as a selector",
        );
    }
}

pub fn duration(milliseconds: u32) -> String {
    if milliseconds.is_multiple_of(1_000) {
        format!("{}s", milliseconds / 1_000)
    } else {
        format!("{milliseconds}ms")
    }
}

/// The record's key, for a sink that needs one value. `key` is the setting that makes the sink read it.
pub fn scalar_key(settings: &Settings<'_>, key: &str, draft: &Draft) -> Selector {
    let is_struct = match draft.key {
        Key::Sent { .. } => draft.format == "debezium" || draft.key.scalar().is_none(),
        Key::Fields(_) => true,
        Key::Scalar(_) | Key::Unknown(_) => false,
    };
    if is_struct {
        settings.refuse(
            key,
            "the record's key is a struct; add an ExtractField$Key transform for one of its fields",
        );
    } else if matches!(draft.key, Key::Sent { .. }) {
        settings.assume(
            "A record's key is a string or an integer. keylane would write a struct as its JSON text",
        );
    } else if draft.key.scalar().is_none() {
        settings.refuse(key, &draft.key.problem());
    }
    draft.key.scalar().unwrap_or(Key::WHOLE)
}
