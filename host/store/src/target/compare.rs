//! Compares the rows of a user's table with the rows that it should have. Nothing here writes or locks.
//!
//! Expected values are fitted to their columns, as for a write. Most then equal the stored value as it is read. Only
//! the database knows how it stores the others, so one more query for each column asks it about those.

use keylane_core::sql::{Column, ColumnKind, Row, Value};
use keylane_core::verify::{ExpectedRow, StoredRow, is_same_json};

use super::{Columns, Target, TargetColumn, join};
use crate::error::DbResult;
use crate::session::{BulkSql, Clause, Session, Template};

/// The statements that each database writes itself. The first `key_length` of the `columns` are the key.
pub(crate) trait CompareSql {
    /// Each given row is a key and a number. Returns the number and all `columns` of each row that it finds. If two
    /// keys find the same row, it may return only the first.
    fn find_rows(&self, columns: &Columns<'_>, key_length: usize) -> BulkSql;

    /// Each given row is a key, a number and a value. Returns the numbers of the rows whose column `index` has what a
    /// write of that value would store, and perhaps NULLs. `None` if only an equal value can be the same.
    fn find_same(&self, columns: &Columns<'_>, key_length: usize, index: usize) -> Option<BulkSql>;

    /// Whether `column` is known to store the `expected` value as the `stored` value, although the two differ.
    fn is_stored_as(&self, _column: &Column, _expected: &Value, _stored: &Value) -> bool {
        false
    }
}

impl Target<'_> {
    /// The stored row under the key of each of `rows`, if there is one.
    pub async fn find_rows(
        &mut self,
        session: &mut Session,
        rows: &[&ExpectedRow],
    ) -> DbResult<Vec<Option<StoredRow>>> {
        let mut found = vec![None; rows.len()];
        for group in ExpectedRow::group(rows) {
            let first = rows[group[0]];
            let names: Vec<String> = first.all_cells().map(|cell| cell.column.to_string()).collect();
            let shape = self.shape(session, &first.table).await?;
            let mut columns = Columns::new(session.dialect, self.sql, &first.table, &shape, &names)?;
            let key_length = first.key.len();
            let values = |index: &usize| rows[*index].all_cells().map(|cell| cell.value.clone()).collect();
            let given: Vec<Row> = group.iter().map(values).collect();
            columns.choose_spellings(&key_indexes(key_length), &given);

            let fit = |(index, value): (usize, Value)| columns[index].fit(value, index < key_length);
            let fit_row = |row: Row| row.into_iter().enumerate().map(fit).collect();
            let expected = given.into_iter().map(fit_row).collect::<DbResult<Vec<Row>>>()?;
            let comparer = Comparer { columns: &columns, key_length, expected };
            for (index, stored) in group.into_iter().zip(comparer.compare(session).await?) {
                found[index] = stored;
            }
        }
        Ok(found)
    }

    pub async fn count_rows(&mut self, session: &mut Session, table: &str) -> DbResult<u64> {
        self.shape(session, table).await?;
        let sql = format!("SELECT COUNT(*) FROM {}", session.dialect.table(table));
        session.query_one(&sql, Row::new()).await?.integer()
    }
}

/// Fitted rows that have the same columns.
struct Comparer<'a> {
    columns: &'a Columns<'a>,
    key_length: usize,
    expected: Vec<Row>,
}

impl Comparer<'_> {
    async fn compare(&self, session: &mut Session) -> DbResult<Vec<Option<StoredRow>>> {
        let statement = self.columns.sql.find_rows(self.columns, self.key_length);
        let mut found: Vec<Option<StoredRow>> = vec![None; self.expected.len()];
        // A key that shares its row with an earlier key is found only once that key is out of the way.
        loop {
            let unfound = (0..found.len()).filter(|&number| found[number].is_none());
            let keys = unfound.map(|number| self.numbered_key(number)).collect();
            let mut has_found_more = false;
            for mut row in session.for_rows(&statement, &[], keys).await? {
                if let Some(number) = number_in(&row).filter(|&number| number < found.len()) {
                    row.remove(0);
                    has_found_more |= found[number].replace(self.stored_row(number, row)).is_none();
                }
            }
            if !has_found_more {
                break;
            }
        }
        for index in self.key_length..self.columns.len() {
            self.ask_database(session, index, &mut found).await?;
        }
        Ok(found)
    }

    fn stored_row(&self, number: usize, mut row: Row) -> StoredRow {
        let values = row.split_off(self.key_length.min(row.len()));
        let differs = |(cell, stored): &(usize, Value)| {
            let index = self.key_length + cell;
            !self.is_same(&self.columns[index], &self.expected[number][index], stored)
        };
        StoredRow { key: row, differences: values.into_iter().enumerate().filter(differs).collect() }
    }

    fn is_same(&self, target: &TargetColumn<'_>, expected: &Value, stored: &Value) -> bool {
        if expected == stored {
            return true;
        }
        let is_same = match (expected, stored) {
            (Value::Null | Value::Bytes(_), _) | (_, Value::Null | Value::Bytes(_)) => return false,
            (Value::Integer(number), Value::Boolean(flag)) => *number == i64::from(*flag),
            _ => expected.clone().into_text() == stored.clone().into_text(),
        };
        is_same
            || self.columns.sql.is_stored_as(target.column, expected, stored)
            || match target.column.kind {
                ColumnKind::Json => {
                    expected.as_text().zip(stored.as_text()).is_some_and(|(a, b)| is_same_json(a, b))
                }
                ColumnKind::Decimal { .. } | ColumnKind::Timestamp { .. } => {
                    target.fit(stored.clone(), false).is_ok_and(|fitted| fitted == *expected)
                }
                _ => false,
            }
    }

    /// Removes the differences in the column `index` that are only in how the database writes a value.
    async fn ask_database(
        &self,
        session: &mut Session,
        index: usize,
        found: &mut [Option<StoredRow>],
    ) -> DbResult<()> {
        let cell = index - self.key_length;
        let question = |(number, stored): (usize, &Option<StoredRow>)| {
            stored.as_ref()?.differences.iter().find(|(differing, _)| *differing == cell)?;
            let mut row = self.numbered_key(number);
            row.push(self.expected[number][index].clone());
            Some(row)
        };
        let rows: Vec<Row> = found.iter().enumerate().filter_map(question).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let Some(statement) = self.columns.sql.find_same(self.columns, self.key_length, index) else {
            return Ok(());
        };
        for row in session.for_rows(&statement, &[], rows).await? {
            if let Some(Some(stored)) = number_in(&row).and_then(|number| found.get_mut(number)) {
                stored.differences.retain(|(differing, _)| *differing != cell);
            }
        }
        Ok(())
    }

    fn numbered_key(&self, number: usize) -> Row {
        self.expected[number][..self.key_length].iter().cloned().chain([(number as i64).into()]).collect()
    }
}

fn number_in(row: &[Value]) -> Option<usize> {
    match row.first() {
        Some(Value::Integer(number)) => usize::try_from(*number).ok(),
        _ => None,
    }
}

pub(crate) fn key_indexes(key_length: usize) -> Vec<usize> {
    (0..key_length).collect()
}

/// The statements of [`CompareSql`] in standard SQL, with a clause for each row.
pub(crate) struct CompareClauses<'a, 'b> {
    pub columns: &'a Columns<'b>,
    pub key_length: usize,
    /// An expression that makes an integer of one `?`.
    pub number: &'static str,
}

impl CompareClauses<'_, '_> {
    /// `readable` gives the item of the select list that reads a column.
    pub fn find_rows(&self, readable: impl Fn(&TargetColumn<'_>) -> String) -> BulkSql {
        self.select(None, &join(self.columns.iter(), "", |target| format!(", {}", readable(target))))
    }

    /// `condition` compares the column with one `?`.
    pub fn find_same(&self, condition: &str) -> BulkSql {
        self.select(Some(condition), "")
    }

    fn select(&self, condition: Option<&str>, more_items: &str) -> BulkSql {
        let Self { columns, key_length, number } = *self;
        let key = key_indexes(key_length);
        let operands = |index: usize| {
            [columns.sql.comparable_parameter(columns[index].column), columns[index].name.clone()]
        };
        let has_key = columns.matches(&key, &[], operands);
        let key_values = [key.as_slice(), &columns.spelled(&key)].concat();
        let value = condition.map(|_| key_length + 1);
        let branch = Clause {
            sql: format!(" WHEN {has_key} AND {} THEN {number}", condition.unwrap_or("TRUE")),
            indexes: key_values.iter().copied().chain(value).chain([key_length]).collect(),
        };
        Template::on_target("SELECT CASE")
            .each_row(branch, "")
            .then(&format!(" END{more_items} FROM {} WHERE ", columns.table))
            .each_row(Clause { sql: has_key, indexes: key_values }, " OR ")
            .into()
    }
}
