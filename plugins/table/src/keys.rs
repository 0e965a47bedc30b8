//! Converts a record's key to the values that its row is matched on.

use keylane_sdk::sql::{Column, ColumnKind};
use keylane_sdk::{Failure, Record, Value};

use crate::layout::{KeyPart, Layout, warn};
use crate::types::{Origin, RecordTypes};

/// `primary` has the values of the source's primary key.
pub fn values(
    layout: &Layout,
    record: &Record,
    types: &RecordTypes<'_>,
    primary: &[String],
) -> Result<Vec<Value>, Failure> {
    let value = |(&index, part): (&usize, &KeyPart)| {
        let column = &layout.table.columns[index];
        let value = match part {
            KeyPart::Declared(part, typed) => {
                typed.convert(record.key[*part].as_str().into(), types, column)?
            }
            KeyPart::Primary(part, field) => {
                types.convert(primary[*part].as_str().into(), types.of_field(field), column)?
            }
        };
        Ok(match value {
            // A source that treats `bob` and `BOB` as equal sends a change between them as a delete and an insert, which
            // have no order. A key that is given as bytes matches only the row with exactly that spelling.
            Value::Text(text) if types.origin != Origin::Plain && is_folding(column) => {
                Value::Bytes(text.into_bytes())
            }
            Value::Text(text) => {
                if types.origin == Origin::Plain
                    && !is_usual_spelling(&text, column)
                    && !layout.warned.replace(true)
                {
                    warn(format!(
                        "`{}`.`{}` ({}) has one row for several spellings of a key such as {text:?}. They are different keys \
                         with no order between them, so the producer must always spell a key in one way",
                        layout.name, column.name, column.sql_type
                    ));
                }
                Value::Text(text)
            }
            other => other,
        })
    };
    layout.key.iter().zip(&layout.key_parts).map(value).collect()
}

fn is_folding(column: &Column) -> bool {
    column.kind == ColumnKind::Text && column.folding_collation.is_some()
}

/// Whether the column would store the key unchanged. If not, the table can't show which key a row came from.
fn is_usual_spelling(key: &str, column: &Column) -> bool {
    match column.kind {
        ColumnKind::Integer => key == "0" || !key.starts_with(['0', '+']),
        ColumnKind::Text => {
            !key.ends_with(' ')
                || !["char(", "character("].iter().any(|name| column.sql_type.starts_with(name))
        }
        ColumnKind::Other if column.sql_type == "uuid" => {
            key.len() == 36 && !key.bytes().any(|byte| byte.is_ascii_uppercase())
        }
        _ => true,
    }
}
