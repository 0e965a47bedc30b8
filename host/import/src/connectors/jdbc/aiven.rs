//! Aiven's JDBC sink.

use super::confluent;
use super::tables::Replaced;
use crate::connectors::Connector;
use crate::draft::{Draft, Target};
use crate::settings::Settings;

pub const CONNECTOR: Connector =
    Connector { classes: &["io.aiven.connect.jdbc.JdbcSinkConnector"], target: Target::Rows, read };

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let mut sink = confluent::sink(settings, settings.flag("sql.quote.identifiers", true), draft);
    if settings.flag("table.name.normalize", false) {
        sink.tables.replaced = Replaced::AllButWords;
    }
    let key = "topics.to.tables.mapping";
    for item in settings.list(key) {
        match item.split_once(':') {
            Some((topic, table)) => {
                sink.tables.mapping.push((topic.trim().to_owned(), table.trim().to_owned()))
            }
            None => settings.refuse(key, "expected a list of `topic:table`"),
        }
    }
    sink.translate(settings, draft);
}
