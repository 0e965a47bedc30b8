//! The setting `keyless`: a source table that has no primary key becomes a log, with one row for each change.

use keylane_sdk::{Contract, Failure, Record, Settings, Value};
use keylane_syntax::change_log::PLACE;

use crate::layout::{Destination, Layout};
use crate::types::extension;

const OPERATION: &str = "_operation";
const TIME: &str = "_time";
const BEFORE: &str = "_before";

/// The columns that a log has besides the source's, each with its type. The first four are its primary key.
pub const COLUMNS: [(&str, &str); 7] = [
    (PLACE[0], "varchar(249)"),
    (PLACE[1], "integer"),
    (PLACE[2], "bigint"),
    (PLACE[3], "integer"),
    (OPERATION, "varchar(8)"),
    (TIME, "timestamp(3) with time zone"),
    (BEFORE, "json"),
];

/// Reads the setting. A pipeline that creates its tables logs by default, since it can create a log's columns too.
pub fn declare(
    settings: &mut Settings,
    contract: &mut Contract,
    has_primary_key: bool,
    creates_tables: bool,
) {
    let logs = settings.choice("keyless", &[("hold", false), ("log", true)]);
    if logs == Some(true) && !has_primary_key {
        settings.problem(
            "keyless",
            "`keyless: log` needs `key: [source.key]`, and can't be used with `write: append`",
        );
    }
    if has_primary_key && logs.unwrap_or(creates_tables) {
        contract.extensions.push(("keyless".into(), "log".into()));
    }
}

/// What happened to the row, if the record is an entry of a log.
pub fn operation(record: &Record) -> Option<&str> {
    extension(record, "change-log")
}

/// Whether these are the names of a log's key.
pub fn is_key(names: &[String]) -> bool {
    names.len() == PLACE.len() && names.iter().all(|name| PLACE.contains(&name.as_str()))
}

/// Refuses a field of the source that would be lost, because the log uses its name.
pub fn check_field(field: &str) -> Result<(), Failure> {
    match COLUMNS.iter().any(|(name, _)| name.eq_ignore_ascii_case(field)) {
        true => Err(format!(
            "a change log uses the name {field:?} itself; give the field another with a `rename` step"
        )
        .into()),
        false => Ok(()),
    }
}

/// Sets the columns that describe the change. A table may leave out the time and the old row.
pub fn fill(
    layout: &Layout,
    record: &Record,
    operation: &str,
    cells: &mut [Option<Value>],
) -> Result<(), Failure> {
    let time = extension(record, "changed-at").map(|time| Value::Timestamp(time.into()));
    let before = record.before.clone().map(Value::Json);
    for (name, value) in [(OPERATION, Some(operation.into())), (TIME, time), (BEFORE, before)] {
        match layout.destination(name) {
            Destination::Column(index) => cells[index] = Some(value.unwrap_or(Value::Null)),
            _ if name != OPERATION => {}
            _ => return Err(format!("the change log `{}` needs a text column `{name}`", layout.name).into()),
        }
    }
    Ok(())
}
