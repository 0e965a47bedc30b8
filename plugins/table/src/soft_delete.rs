//! The setting `soft_delete`: a column that marks a row as deleted, so that the row can stay.

use keylane_sdk::sql::ColumnKind;
use keylane_sdk::{Failure, Record, Value};

use crate::layout::{Destination, Layout};
use crate::types::extension;

pub struct Mark {
    pub column: usize,
    /// If not, the column has the time of the delete.
    is_flag: bool,
}

impl Mark {
    pub fn find(layout: &Layout, name: &str) -> Result<Self, String> {
        let table = &layout.name;
        let column = match layout.destination(name) {
            Destination::Column(index) if !layout.version.contains(&index) => index,
            _ => {
                return Err(format!(
                    "`soft_delete` needs a column `{name}` in `{table}` that the key, the version and `columns` don't use"
                ));
            }
        };
        let found = &layout.table.columns[column];
        let is_flag = match found.kind {
            ColumnKind::Boolean | ColumnKind::Integer => true,
            ColumnKind::Timestamp | ColumnKind::Text if found.nullable => false,
            _ => {
                return Err(format!(
                    "`soft_delete` needs a boolean column, or a timestamp column that accepts NULL, and `{table}`.`{name}` \
                     ({}) is neither",
                    found.sql_type
                ));
            }
        };
        Ok(Self { column, is_flag })
    }

    /// The value for a row that `record` deletes. The time is the record's, so a replay writes the same time.
    pub fn deleted(&self, record: &Record) -> Result<Value, Failure> {
        if self.is_flag {
            return Ok(Value::Boolean(true));
        }
        let time = extension(record, "changed-at").map(|time| Value::Timestamp(time.into()));
        time.ok_or_else(|| "the delete has no timestamp to write; give `soft_delete` a boolean column".into())
    }

    /// The value for the row that an upsert writes, which may be a row that the source has deleted. The record's `own`
    /// value for the column is kept, unless it could make such a row look live.
    pub fn of_upsert(&self, record: &Record, own: Option<Value>) -> Result<Value, Failure> {
        let is_deleted = extension(record, "soft-delete").is_some();
        match own.filter(|own| *own != Value::Null) {
            Some(own) if !(is_deleted && self.is_flag) => Ok(own),
            _ if is_deleted => self.deleted(record),
            _ if self.is_flag => Ok(Value::Boolean(false)),
            _ => Ok(Value::Null),
        }
    }
}
