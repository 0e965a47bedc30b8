//! Matches a given row with a row of the table: by key, and then by version.
//!
//! The guard treats two spellings, such as `bob` and `BOB`, as two keys. If a column treats them as equal, the row
//! belongs to the key whose spelling it stores. The other key can't change or delete that row, and its insert fails.

use keylane_core::sql::{ColumnKind, Row, Value};

use super::fit::about;
use super::write::{Target, join};
use crate::dialect::Dialect;
use crate::error::{DbError, Kind};

/// MySQL's "Column cannot be null".
const NULL_REFUSED: &str = "(error 1048)";

/// What must be equal in two keys, in addition to the column's own comparison.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    Any,
    TrailingSpaces,
    Exact,
}

impl Target<'_> {
    /// Letter case counts only if the plugin asks for that, by giving a text key as bytes.
    pub(super) fn choose_spellings(&mut self, key: &[usize], rows: &[Row]) {
        for &index in key.iter().filter(|&&index| self.fitters[index].keeps_spelling()) {
            let column = self.columns[index];
            let is_bytes = |row: &Row| matches!(row.get(index), Some(Value::Bytes(_)));
            self.spellings[index] = match (column.folding_collation.is_some(), column.ignores_padding) {
                (true, _) if rows.iter().any(is_bytes) => Spelling::Exact,
                (true, true) => Spelling::TrailingSpaces,
                (false, true) => Spelling::Exact,
                (false, false) if column.has_inexact_collation => Spelling::Exact,
                (_, false) => Spelling::Any,
            };
        }
    }

    /// The columns of `key` whose spelling is compared too.
    pub(super) fn spelled(&self, key: &[usize]) -> Vec<usize> {
        key.iter().copied().filter(|&index| self.spellings[index] != Spelling::Any).collect()
    }

    /// The condition that the table's row has a given row's key, and no higher version. `operands` returns a column's
    /// new and old value. New values are used in this order: `key`, the [`spelled`](Self::spelled) columns, `version`.
    pub(super) fn matches(
        &self,
        key: &[usize],
        version: &[usize],
        operands: impl Fn(usize) -> [String; 2],
    ) -> String {
        let equal = key.iter().map(|&index| operands(index)).map(|[new, old]| format!("{old} = {new}"));
        let spelled = self.spelled(key).into_iter().map(|index| self.same_spelling(index, operands(index)));
        let newer = (!version.is_empty()).then(|| self.not_older(version, &operands));
        format!("({})", join(equal.chain(spelled).chain(newer), " AND ", |condition| condition))
    }

    pub(super) fn same_spelling(&self, index: usize, operands: [String; 2]) -> String {
        let [new, old] = operands.map(|operand| match self.spellings[index] {
            Spelling::TrailingSpaces => format!("CONCAT({operand}, '.')"),
            // A cast from `bpchar` to text would drop the trailing spaces.
            Spelling::Exact if self.dialect == Dialect::Postgres && self.columns[index].ignores_padding => {
                self.as_bytes(&format!("concat({operand})"))
            }
            Spelling::Exact | Spelling::Any => self.as_bytes(&operand),
        });
        format!("{old} = {new}")
    }

    /// Compares versions as tuples, using each new part twice. NULL is lowest, and text compares as
    /// bytes, as in the guard.
    pub(super) fn not_older(&self, version: &[usize], operands: impl Fn(usize) -> [String; 2]) -> String {
        version.iter().rev().fold("TRUE".to_owned(), |rest, &index| {
            let is_text = self.columns[index].kind == ColumnKind::Text;
            let [new, old] =
                operands(index).map(|operand| if is_text { self.as_bytes(&operand) } else { operand });
            format!("({old} IS NULL OR {new} > {old} OR ({new} = {old} AND {rest}))")
        })
    }

    fn as_bytes(&self, text: &str) -> String {
        match self.dialect {
            Dialect::Mysql => format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)"),
            Dialect::Postgres => format!(r#"CAST({text} AS TEXT) COLLATE "C""#),
            Dialect::Sqlite => format!("CAST({text} AS BLOB)"),
        }
    }

    /// When MySQL's one-statement upsert meets another key's row, it sets the key to NULL in order to fail. This
    /// replaces the resulting error with the real cause.
    pub(super) fn explain_shared_row(&self, key: &[usize], error: DbError) -> DbError {
        let is_named = |index: &usize| error.message.contains(&format!("'{}'", self.columns[*index].name));
        match self.spelled(key).into_iter().find(is_named) {
            Some(index) if error.message.ends_with(NULL_REFUSED) => Kind::Duplicate.error(about(
                self.columns[index],
                "the table has a row whose key is a duplicate of this key, except for trailing spaces, letter case, \
                 accents or Unicode form. To keep both, give the column a binary collation with NO PAD",
            )),
            _ => error,
        }
    }
}
