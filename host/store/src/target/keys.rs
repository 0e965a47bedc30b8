//! How a given row is matched with one of the table's: by its key, and then by its version.
//!
//! The guard takes two spellings as two keys. Where a column takes them as one, the table's row belongs to the
//! key that it spells. The other key can't change or delete that row, and fails to add its own.

use keylane_core::sql::{ColumnKind, Row, Value};

use super::fit::about;
use super::write::{Target, join};
use crate::dialect::Dialect;
use crate::error::{DbError, Kind};

/// MySQL's "Column cannot be null".
const NULL_REFUSED: &str = "(error 1048)";

/// What must be the same in two keys, beyond what their column compares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    Any,
    TrailingSpaces,
    Exact,
}

impl Target<'_> {
    /// Letter case counts only if the plugin asks for that, by giving a text key as bytes.
    pub(super) fn choose_spellings(&mut self, key: &[usize], rows: &[Row]) {
        for &place in key.iter().filter(|&&place| self.fitters[place].keeps_spelling()) {
            let column = self.columns[place];
            let is_bytes = |row: &Row| matches!(row.get(place), Some(Value::Bytes(_)));
            self.spellings[place] = match (column.folding_collation.is_some(), column.ignores_padding) {
                (true, _) if rows.iter().any(is_bytes) => Spelling::Exact,
                (true, true) => Spelling::TrailingSpaces,
                (false, true) => Spelling::Exact,
                (false, false) if column.has_inexact_collation => Spelling::Exact,
                (_, false) => Spelling::Any,
            };
        }
    }

    /// The places of `key` whose spelling is compared too.
    pub(super) fn spelled(&self, key: &[usize]) -> Vec<usize> {
        key.iter().copied().filter(|&place| self.spellings[place] != Spelling::Any).collect()
    }

    /// Whether the table's row has a given row's key, and no higher version. `operands` are a column's new and old
    /// value. It uses the new values of `key`, then those that are [`spelled`](Self::spelled), and then the version's.
    pub(super) fn matches(
        &self,
        key: &[usize],
        version: &[usize],
        operands: impl Fn(usize) -> [String; 2],
    ) -> String {
        let equal = key.iter().map(|&place| operands(place)).map(|[new, old]| format!("{old} = {new}"));
        let spelled = self.spelled(key).into_iter().map(|place| self.same_spelling(place, operands(place)));
        let newer = (!version.is_empty()).then(|| self.not_older(version, &operands));
        format!("({})", join(equal.chain(spelled).chain(newer), " AND ", |condition| condition))
    }

    pub(super) fn same_spelling(&self, place: usize, operands: [String; 2]) -> String {
        let [new, old] = operands.map(|operand| match self.spellings[place] {
            Spelling::TrailingSpaces => format!("CONCAT({operand}, '.')"),
            // A cast from `bpchar` to text would drop the trailing spaces.
            Spelling::Exact if self.dialect == Dialect::Postgres && self.columns[place].ignores_padding => {
                self.as_bytes(&format!("concat({operand})"))
            }
            Spelling::Exact | Spelling::Any => self.as_bytes(&operand),
        });
        format!("{old} = {new}")
    }

    /// Compares versions as tuples, using each new part twice. NULL is lowest, and text compares as
    /// bytes, as in the guard.
    pub(super) fn not_older(&self, version: &[usize], operands: impl Fn(usize) -> [String; 2]) -> String {
        version.iter().rev().fold("TRUE".to_owned(), |rest, &place| {
            let is_text = self.columns[place].kind == ColumnKind::Text;
            let [new, old] =
                operands(place).map(|operand| if is_text { self.as_bytes(&operand) } else { operand });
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

    /// MySQL's upsert in one statement fails on another key's row by setting its key to NULL. This says what that means.
    pub(super) fn explain_shared_row(&self, key: &[usize], error: DbError) -> DbError {
        let is_named = |place: &usize| error.message.contains(&format!("'{}'", self.columns[*place].name));
        match self.spelled(key).into_iter().find(is_named) {
            Some(place) if error.message.ends_with(NULL_REFUSED) => Kind::Duplicate.error(about(
                self.columns[place],
                "the table has a row whose key is a duplicate of this one but for trailing spaces, letter case, \
                 accents or Unicode form. To keep both, give the column a binary collation with NO PAD",
            )),
            _ => error,
        }
    }
}
