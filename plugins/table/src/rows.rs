//! Converts a record to a row: column indexes, and a value for each.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use keylane_sdk::{Failure, Payload, Record, Value};
use serde::Deserialize;

use crate::layout::{Destination, Layout, warn};
use crate::types::RecordTypes;
use crate::{change_log, keys};

/// After warnings about this many different unknown fields, no more are logged.
const MAX_WARNED_FIELDS: usize = 100;

pub type Row = (Vec<usize>, Vec<Value>);

/// The setting `unknown_fields`, and the fields that have already been warned about.
pub struct UnknownFields {
    fail: bool,
    warned: HashSet<String>,
}

impl UnknownFields {
    pub fn new(fail: bool) -> Self {
        Self { fail, warned: HashSet::new() }
    }

    fn report(&mut self, table: &str, mut fields: Vec<Cow<'_, str>>) -> Result<(), Failure> {
        fields.retain(|field| {
            self.fail
                || (self.warned.len() < MAX_WARNED_FIELDS
                    && !self.warned.contains(&format!("{table}.{field}")))
        });
        if fields.is_empty() {
            return Ok(());
        }
        let message = format!("`{table}` has no column for the fields {fields:?}");
        if self.fail {
            return Err(message.into());
        }
        warn(message + ", so they are ignored");
        self.warned.extend(fields.iter().map(|field| format!("{table}.{field}")));
        Ok(())
    }

    /// Nothing in a record or a table tells `email.verified`, once flattened, from a field `email_verified`.
    fn report_null_object(&mut self, layout: &Layout, field: &str, cleared: &[usize]) {
        let table = &layout.name;
        if self.warned.len() < MAX_WARNED_FIELDS && self.warned.insert(format!("{table}.{field}")) {
            warn(format!(
                "`{table}` has no column for the null field {field:?}, so it is taken for an object, and clears the \
                 columns {:?}. If it is no object, give it a type with a step such as `cast: {{ {field:?}: text }}`",
                layout.names(cleared)
            ));
        }
    }
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// The columns that the record sets. Other columns are not changed.
pub fn upsert(
    layout: &Layout,
    record: &Record,
    primary: &[String],
    unknown_fields: &mut UnknownFields,
) -> Result<Row, Failure> {
    let fields: BTreeMap<Name<'_>, Value> = match &record.value {
        Payload::Json(text) if text.trim_start().starts_with('{') => record.json()?,
        Payload::Json(_) if !layout.takes_whole_value => return Err("the value is not a JSON object".into()),
        _ => BTreeMap::new(),
    };
    let types = RecordTypes::of(record);
    let mut cells: Vec<Option<Value>> = vec![None; layout.table.columns.len()];
    let mut unknown = Vec::new();
    let logged = change_log::operation(record);
    for (Name(field), value) in fields {
        if logged.is_some() {
            change_log::check_field(&field)?;
        }
        match layout.destination(&field) {
            Destination::Column(index) if cells[index].is_some() => {
                return Err(format!(
                    "two fields that differ only in letter case both match the column {field:?}"
                )
                .into());
            }
            Destination::Column(index) => {
                cells[index] =
                    Some(types.convert(value, types.of_field(&field), &layout.table.columns[index])?)
            }
            Destination::Handled => {}
            Destination::Unknown if layout.evolves && value == Value::Null => {}
            Destination::Unknown => unknown.push(field),
        }
    }
    for (field, prefix) in null_objects(record) {
        let mut columns = layout.flattened_columns(field, prefix);
        if !columns.is_empty() {
            unknown.retain(|unknown| unknown != field);
        }
        columns.retain(|&index| cells[index].is_none());
        if !columns.is_empty() && matches!(layout.destination(field), Destination::Unknown) {
            unknown_fields.report_null_object(layout, field, &columns);
        }
        for index in columns {
            cells[index] = Some(Value::Null);
        }
    }
    unknown_fields.report(&layout.name, unknown)?;

    for ((index, typed), value) in layout.selected.iter().zip(&record.selected) {
        let column = &layout.table.columns[*index];
        cells[*index] = value.clone().map(|value| typed.convert(value, &types, column)).transpose()?;
    }
    for (&index, value) in layout.key.iter().zip(keys::values(layout, record, &types, primary)?) {
        cells[index] = Some(value);
    }
    if let Some(operation) = logged {
        change_log::fill(layout, record, operation, &mut cells)?;
    }
    if let Some(mark) = &layout.mark {
        cells[mark.column] = Some(mark.of_upsert(record, cells[mark.column].take())?);
    }
    if cells.iter().all(Option::is_none) {
        return Err(format!("the record has no field for any column of `{}`", layout.name).into());
    }
    Ok(cells.into_iter().enumerate().filter_map(|(index, value)| Some((index, value?))).unzip())
}

/// Each null that may stand for an object, with the start of the names that `flatten` would give that object's fields.
fn null_objects(record: &Record) -> impl Iterator<Item = (&str, &str)> {
    let extensions = record.extensions.iter();
    extensions.filter_map(|(name, prefix)| Some((name.strip_prefix("null-object.")?, prefix.as_str())))
}

/// The mark of a soft delete, then the key, and then the parts of `version` that the table has columns for.
pub fn delete(
    layout: &Layout,
    record: &Record,
    primary: &[String],
    version: &[String],
) -> Result<Row, Failure> {
    let mut indexes = layout.key.clone();
    let mut row = keys::values(layout, record, &RecordTypes::of(record), primary)?;
    for (&index, part) in layout.version.iter().zip(version) {
        indexes.push(index);
        row.push(part.as_str().into());
    }
    if let Some(mark) = &layout.mark {
        indexes.insert(0, mark.column);
        row.insert(0, mark.deleted(record)?);
    }
    Ok((indexes, row))
}
