//! Debezium's JDBC sink, which takes both Debezium's envelopes and plain rows.

use super::rows::{KeyMode, Rows, Write};
use super::tables::{Replaced, Tables};
use super::{BATCHES, Sink};
use crate::connectors::Connector;
use crate::draft::{Draft, Target};
use crate::settings::Settings;
use crate::source::RETRIES;

pub const CONNECTOR: Connector =
    Connector { classes: &["io.debezium.connector.jdbc.JdbcSinkConnector"], target: Target::Rows, read };

const KEY_MODES: &[(&str, KeyMode)] = &[
    ("none", KeyMode::None),
    ("kafka", KeyMode::Kafka),
    ("record_key", KeyMode::Key),
    ("record_value", KeyMode::Value),
    ("record_header", KeyMode::Headers),
];

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    without_effect(settings);
    for key in ["collection.naming.strategy", "table.naming.strategy", "column.naming.strategy"] {
        let is_default = |class: String| class.starts_with("io.debezium.") && class.contains(".Default");
        if !settings.text(key).is_none_or(is_default) {
            settings.refuse(key, "keylane can't run a Java class; use `route` and `rename` steps");
        }
    }
    settings.only("collection.table.format", "${table}", "put the whole name in `collection.name.format`");
    settings.refuse_if_set(&["cloud.events.schema.name.pattern"], "keylane doesn't read CloudEvents");
    if settings.flag("truncate.enabled", false) {
        settings.refuse(
            "truncate.enabled",
            "keylane holds a TRUNCATE, and leaves it to an operator to empty the table",
        );
    }

    let tables = Tables {
        replaced: Replaced::Dots,
        ..Tables::read(settings, settings.either("collection.name.format", "table.name.format"))
    };
    if draft.unwrap.is_none() && !draft.has_value_steps && !draft.is_raw {
        draft.format = if tables.reads_source() { "debezium" } else { "connect" };
    } else if tables.reads_source() {
        settings.refuse(tables.key, "after the transforms, a record has no `source` to read");
    } else if draft.unwrap.is_none() {
        settings.assume(
            "The topics have plain rows, since the transforms would not reach a row inside an envelope",
        );
    }

    let mode = settings.choice("primary.key.mode", KEY_MODES);
    if matches!(mode, KeyMode::Kafka) {
        settings.unneeded(&["primary.key.fields"], "the columns of a record's place have fixed names");
    }
    let by_topic = |key: &str| {
        let entry = |item: String| match item.split_once(':') {
            Some((topic, name)) => (Some(topic.trim().to_owned()), name.trim().to_owned()),
            None => (None, item),
        };
        settings.list(key).into_iter().map(entry).collect::<Vec<_>>()
    };
    let (kept, dropped) = (by_topic("field.include.list"), by_topic("field.exclude.list"));
    if !kept.is_empty() && !dropped.is_empty() {
        settings.refuse("field.include.list", "a sink has either this or `field.exclude.list`, but not both");
    }
    let evolves = settings.choice("schema.evolution", &[("none", false), ("basic", true)]);
    let writes = [("insert", Write::Insert), ("upsert", Write::Upsert), ("update", Write::Update)];
    let zone_key = settings.either("use.time.zone", "database.time_zone");
    if super::zone(settings, zone_key).is_some() {
        settings.warn(
            zone_key,
            "the sink doesn't move a timestamp to this zone, so keylane doesn't either. A time that has an offset is \
             written in UTC",
        );
    }
    let sink = Sink {
        user_key: "connection.username",
        zone: None,
        tables,
        rows: Rows {
            write: settings.choice("insert.mode", &writes),
            mode_key: "primary.key.mode",
            mode,
            fields_key: "primary.key.fields",
            fields: settings.list("primary.key.fields"),
            deletes: settings.flag("delete.enabled", false),
            kept,
            dropped,
        },
        creates_tables: evolves,
        adds_columns: evolves,
        quotes_names: settings.flag("quote.identifiers", false),
    };
    sink.translate(settings, draft);
}

fn without_effect(settings: &Settings<'_>) {
    settings.unneeded(&["batch.size", "use.reduction.buffer"], BATCHES);
    settings
        .unneeded(&["flush.max.retries", "flush.retry.delay.ms", "connection.restart.on.errors"], RETRIES);
    settings.unneeded(
        &["connection.provider", "connection.pool.*", "hibernate.c3p0.*", "hibernate.connection.isolation"],
        "each of keylane's workers has a connection of its own",
    );
    settings.unneeded(
        &["dialect.*", "hibernate.dialect", "hibernate.show_sql", "hibernate.format_sql"],
        "these don't change what is written",
    );
    settings.refuse_if_set(
        &["hibernate.*"],
        "keylane doesn't use Hibernate, and this may change what is written",
    );
}
