//! From a record to the places and values of a row.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use keylane_sdk::{Failure, Payload, Record, Value};
use serde::Deserialize;

use crate::keys;
use crate::layout::{Destination, Layout, warn};
use crate::types::Typing;

/// Past this many different unknown fields, a further warning would tell nobody anything.
const MAX_WARNED_FIELDS: usize = 100;

pub type Row = (Vec<usize>, Vec<Value>);

/// The setting `unknown_fields`, and the fields that have had their warning.
pub struct UnknownFields {
    fail: bool,
    warned: HashSet<String>,
}

impl UnknownFields {
    pub fn new(fail: bool) -> Self {
        Self { fail, warned: HashSet::new() }
    }

    fn meet(&mut self, table: &str, mut fields: Vec<Cow<'_, str>>) -> Result<(), Failure> {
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
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// The columns that the record sets. The others are left alone.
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
    let typing = Typing::of(record);
    let mut cells: Vec<Option<Value>> = vec![None; layout.table.columns.len()];
    let mut unknown = Vec::new();
    for (Name(field), value) in fields {
        match layout.destination(&field) {
            Destination::Column(place) if cells[place].is_some() => {
                return Err(
                    format!("two fields, in different letter case, are for the column {field:?}").into()
                );
            }
            Destination::Column(place) => {
                cells[place] =
                    Some(typing.convert(value, typing.of_field(&field), &layout.table.columns[place])?)
            }
            Destination::Accounted => {}
            Destination::Unknown => unknown.push(field),
        }
    }
    unknown_fields.meet(&layout.name, unknown)?;

    for ((place, typed), value) in layout.selected.iter().zip(&record.selected) {
        let column = &layout.table.columns[*place];
        cells[*place] = value.clone().map(|value| typed.convert(value, &typing, column)).transpose()?;
    }
    for (&place, value) in layout.key.iter().zip(keys::values(layout, record, &typing, primary)?) {
        cells[place] = Some(value);
    }
    if cells.iter().all(Option::is_none) {
        return Err(format!("the record has no field for any column of `{}`", layout.name).into());
    }
    Ok(cells.into_iter().enumerate().filter_map(|(place, value)| Some((place, value?))).unzip())
}

/// The key, and then as much of `version` as the table has.
pub fn delete(
    layout: &Layout,
    record: &Record,
    primary: &[String],
    version: &[String],
) -> Result<Row, Failure> {
    let mut places = layout.key.clone();
    let mut row = keys::values(layout, record, &Typing::of(record), primary)?;
    for (&place, part) in layout.version.iter().zip(version) {
        places.push(place);
        row.push(part.as_str().into());
    }
    Ok((places, row))
}
