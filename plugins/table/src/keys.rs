//! From a record's key to the values that its row is matched on.

use keylane_sdk::sql::{Column, ColumnKind};
use keylane_sdk::{Failure, Record, Value};

use crate::layout::{KeyPart, Layout, warn};
use crate::types::{Origin, Typing};

/// `primary` has the values of the source's primary key.
pub fn values(
    layout: &Layout,
    record: &Record,
    typing: &Typing<'_>,
    primary: &[String],
) -> Result<Vec<Value>, Failure> {
    let value = |(&place, part): (&usize, &KeyPart)| {
        let column = &layout.table.columns[place];
        let value = match part {
            KeyPart::Declared(part, typed) => {
                typed.convert(record.key[*part].as_str().into(), typing, column)?
            }
            KeyPart::Primary(part, field) => {
                typing.convert(primary[*part].as_str().into(), typing.of_field(field), column)?
            }
        };
        Ok(match value {
            // A source that takes `bob` and `BOB` as one key changes one into the other by a delete and an insert,
            // which have no order. As bytes, each key can reach only the row that spells it so.
            Value::Text(text) if typing.origin != Origin::Plain && is_folding(column) => {
                Value::Bytes(text.into_bytes())
            }
            Value::Text(text) => {
                if typing.origin == Origin::Plain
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

/// Whether the table would give the key back as it is. If not, nothing in the table shows which key a row is from.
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
