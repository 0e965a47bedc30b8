//! Decides how exactly a text key must match the key of a row in the table.
//!
//! The guard treats two spellings, such as `bob` and `BOB`, as two keys. If a column treats them as equal, the row
//! belongs to the key whose spelling it stores. The other key can't change or delete that row, and its insert fails.

use keylane_core::sql::{Column, Value};

/// What must be equal in two keys, in addition to the column's own comparison.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    Any,
    TrailingSpaces,
    Exact,
}

/// Letter case counts only if the plugin asks for that, by giving a text key as bytes.
pub(super) fn spelling<'a>(column: &Column, mut keys: impl Iterator<Item = &'a Value>) -> Spelling {
    match (column.folding_collation.is_some(), column.ignores_padding) {
        (true, _) if keys.any(|key| matches!(key, Value::Bytes(_))) => Spelling::Exact,
        (true, true) => Spelling::TrailingSpaces,
        (false, true) => Spelling::Exact,
        (false, false) if column.has_inexact_collation => Spelling::Exact,
        (_, false) => Spelling::Any,
    }
}
