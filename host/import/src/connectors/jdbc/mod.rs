//! The JDBC sinks, which become the `table` plugin. Each sink's file reads its settings into a [`Sink`].

pub mod aiven;
pub mod confluent;
pub mod debezium;
mod rows;
mod tables;
mod url;

use self::rows::Rows;
use self::tables::Tables;
use self::url::Dialect;
use crate::draft::Draft;
use crate::settings::Settings;
use crate::yaml::Map;

struct Sink {
    /// The name of the setting for the database's user.
    user_key: &'static str,
    /// The zone in which the sink writes a timestamp, unless that is UTC.
    zone: Option<String>,
    tables: Tables,
    rows: Rows,
    creates_tables: bool,
    adds_columns: bool,
    quotes_names: bool,
}

impl Sink {
    fn translate(self, settings: &Settings<'_>, draft: &mut Draft) {
        let dialect = url::read(settings, self.user_key, self.zone.as_deref(), draft);
        if let Some(zone) = self.zone {
            draft.store.set("time_zone", zone);
            // Kafka Connect reads a time that has no offset as UTC.
            draft.source.set("time_zone", "UTC");
        }

        let mut config = Map::default();
        let is_folded = !self.quotes_names && dialect == Some(Dialect::Postgres);
        if !self.quotes_names && dialect.is_none() {
            settings.assume("Table names keep their letter case. For PostgreSQL, add `table_case: lower`");
        }
        self.tables.translate(settings, is_folded, draft, &mut config);
        self.rows.translate(settings, self.creates_tables, draft, &mut config);
        if self.creates_tables || self.adds_columns {
            config.set("schema", if self.adds_columns { "evolve" } else { "create" });
        }
        if self.adds_columns && !self.creates_tables {
            settings.warn("auto.evolve", "`schema: evolve` also creates a table that is missing");
        }
        if !self.adds_columns {
            // The connector fails on a field that has no column.
            config.set("unknown_fields", "fail");
        }
        if draft.is_raw {
            settings
                .refuse("value.converter", "the value has no fields to write; add a HoistField transform");
        }
        settings.assume(
            "A null is meant as NULL. Kafka Connect writes the field's default in its place, if the schema has one",
        );
        draft.plugin = Map::of("use", "table").with("config", config);
    }
}

/// `None` for UTC, which is the default of all sinks and of keylane.
fn zone(settings: &Settings<'_>, key: &str) -> Option<String> {
    let zone = settings.text(key).filter(|zone| !is_utc(zone))?;
    let name = zone.strip_prefix("GMT").filter(|offset| offset.starts_with(['+', '-'])).unwrap_or(&zone);
    if !name.contains(['/', ':']) {
        settings.refuse(key, "expected a zone such as Europe/Berlin, or an offset such as +08:00");
    }
    Some(name.to_owned())
}

fn is_utc(zone: &str) -> bool {
    ["UTC", "GMT", "Z", "Etc/UTC", "+00:00"].iter().any(|name| name.eq_ignore_ascii_case(zone))
}

const BATCHES: &str = "keylane's batches grow with the backlog";
