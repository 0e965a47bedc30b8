//! Confluent's JDBC sink.

use super::rows::{KeyMode, Rows, Write};
use super::tables::Tables;
use super::{BATCHES, Sink};
use crate::connectors::Connector;
use crate::draft::{Draft, Target};
use crate::settings::Settings;
use crate::source::RETRIES;
use crate::transforms::field;
use crate::yaml::{Map, Node};

pub const CONNECTOR: Connector =
    Connector { classes: &["io.confluent.connect.jdbc.JdbcSinkConnector"], target: Target::Rows, read };

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let column = settings.text("string.output.value.column.name");
    if std::mem::take(&mut draft.is_raw) {
        draft.steps.push(Map::of("wrap", field(column.as_deref().unwrap_or("record_value"))));
    }
    let units = [("microseconds", "epoch_micros"), ("nanoseconds", "epoch_nanos")];
    let from = Node::list([settings.choice("timestamp.precision.mode", &units), "iso"]);
    let cast = Map::of("from", from).with("to", "timestamp");
    let casts: Map =
        settings.list("timestamp.fields.list").iter().map(|name| (field(name), cast.clone())).collect();
    if !casts.is_empty() {
        draft.steps.push(Map::of("cast", casts));
    }

    settings.unneeded(&["connection.attempts", "connection.backoff.ms"], RETRIES);
    settings.unneeded(&["replace.null.with.default"], "keylane's steps leave a null as null");
    settings
        .unneeded(&["mssql.use.merge.holdlock", "trim.sensitive.log"], "these don't change what is written");
    settings.warn_if_set(&["date.timezone"], "keylane never moves a date to another day for a time zone");
    settings.warn_if_set(&["date.calendar.system"], "keylane uses the Gregorian calendar, also before 1582");
    let reason = "keylane takes the password from `store.url`";
    let provider = "io.confluent.connect.jdbc.util.DefaultJdbcCredentialsProvider";
    settings.only("jdbc.credentials.provider.class", provider, reason);
    settings.refuse_if_set(&["jdbc.credentials.provider.*"], reason);
    if settings.list("table.types").iter().any(|kind| kind.eq_ignore_ascii_case("view")) {
        settings.warn("table.types", "keylane writes only to tables, and `validate` rejects a view");
    }
    let quotes_names = settings.choice("quote.sql.identifiers", &[("always", true), ("never", false)]);
    sink(settings, quotes_names, draft).translate(settings, draft);
}

/// The settings that Aiven's sink has too, since it began as a copy of this one.
pub(super) fn sink(settings: &Settings<'_>, quotes_names: bool, draft: &mut Draft) -> Sink {
    // The sink can't write an envelope, unless a transform has made a row of it.
    draft.keeps_envelopes =
        draft.steps.iter().any(|step| step.get("flatten").or(step.get("extract")).is_some());
    settings.unneeded(&["batch.size"], BATCHES);
    settings.unneeded(&["max.retries", "retry.backoff.ms"], RETRIES);
    settings.unneeded(&["dialect.name"], "the URL names the database");
    let writes = [
        ("insert", Write::Insert),
        ("multi", Write::Insert),
        ("upsert", Write::Upsert),
        ("update", Write::Update),
    ];
    let modes = [
        ("none", KeyMode::None),
        ("kafka", KeyMode::Kafka),
        ("record_key", KeyMode::Key),
        ("record_value", KeyMode::Value),
    ];
    let deletes = settings.flag("delete.enabled", false);
    if !deletes {
        settings.assume(
            "A tombstone is skipped, since `delete.enabled` is false. The connector would fail on one",
        );
    }
    settings.assume(
        "No field has one of Debezium's own time types. The sink writes those as numbers, and keylane as times, so \
         for a BIGINT column add a step such as `cast: { created: { to: epoch_micros } }`",
    );
    Sink {
        user_key: "connection.user",
        zone: super::zone(settings, "db.timezone"),
        tables: Tables::read(settings, "table.name.format"),
        rows: Rows {
            write: settings.choice("insert.mode", &writes),
            mode_key: "pk.mode",
            mode: settings.choice("pk.mode", &modes),
            fields_key: "pk.fields",
            fields: settings.list("pk.fields"),
            deletes,
            kept: settings.list("fields.whitelist").into_iter().map(|name| (None, name)).collect(),
            dropped: Vec::new(),
        },
        creates_tables: settings.flag("auto.create", false),
        adds_columns: settings.flag("auto.evolve", false),
        quotes_names,
    }
}
