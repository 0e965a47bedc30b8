//! Inserts, upserts and deletes many rows at a time.

use std::collections::HashSet;

use keylane_core::sql::{NullReplacement, Row, Value};

use super::columns::Columns;
use crate::error::{DbError, DbResult, Kind};
use crate::session::{BulkSql, Cells, Privilege, Session};

/// A batch that fails is split until one record is left, so only a small write is worth examining for a bad value.
const MAX_EXAMINED_ROWS: usize = 4;

pub(super) struct Writer<'a> {
    pub session: &'a mut Session,
    pub columns: Columns<'a>,
}

impl Writer<'_> {
    pub async fn insert(mut self, rows: Vec<Row>) -> DbResult<()> {
        let rows = self.prepare(rows, &[], &[Privilege::Insert, Privilege::UseSequences]).await?;
        // In an insert, NULL is the usual way to ask for the next number.
        self.refuse_replaced_nulls(&rows, Some(NullReplacement::NextNumber))?;
        self.run(self.columns.sql.insert(&self.columns), rows).await
    }

    pub async fn upsert(mut self, key: &[String], version: &[String], rows: Vec<Row>) -> DbResult<()> {
        let sql = self.columns.sql;
        let key = self.indexes_of(key)?;
        let version = self.indexes_of(version)?;
        if !self.columns.are_unique(&key) {
            return Err(Kind::Setup.error(format!(
                "an upsert needs a unique index on exactly ({}), and {} has none",
                self.columns.names(&key),
                self.columns.table
            )));
        }
        let rows =
            self.prepare(rows, &key, &[Privilege::Select, Privilege::Insert, Privilege::Update]).await?;
        if let Some(&index) = key.iter().find(|&&index| has_null(&rows, index)) {
            let reason = format!("a row for {} has NULL in its key", self.columns.table);
            return Err(self.columns[index].error(Kind::Data, &reason));
        }
        self.refuse_replaced_nulls(&rows, None)?;
        if self.any_row_could_be_inserted()
            && let Some(upsert) = sql.upsert(&self.columns, &key, &version)
        {
            let result = self.run(upsert, rows).await;
            return result.map_err(|error| sql.explain_upsert_error(&self.columns, &key, error));
        }

        let existing = self.lock_existing(&key, &rows).await?;
        let mut old = Vec::new();
        let mut new = Vec::new();
        for (number, row) in rows.into_iter().enumerate() {
            if existing.contains(&number) { old.push(row) } else { new.push(row) }
        }
        // Updates go first, because an update may free a unique value that a new row needs.
        sql.check_update(self.session, &self.columns, &key, &version, &old).await?;
        if !self.columns.assignable(&key).is_empty() {
            self.run(sql.update(&self.columns, &key, &version), old).await?;
        }
        self.leave_out_generated(&key, &mut new);
        self.run(sql.insert(&self.columns), new).await
    }

    /// The first `key_length` columns are the key, and the others are the version.
    pub async fn delete(mut self, key_length: usize, rows: Vec<Row>) -> DbResult<()> {
        if key_length == 0 {
            return Err(Kind::Setup.error(format!("a delete from {} names no key", self.columns.table)));
        }
        let all = self.columns.all();
        let (key, version) = all.split_at(key_length);
        let rows = self.prepare(rows, key, &[Privilege::Select, Privilege::Delete]).await?;
        self.run(self.columns.sql.delete(&self.columns, key, version), rows).await
    }

    fn indexes_of(&self, names: &[String]) -> DbResult<Vec<usize>> {
        let index_of = |name: &String| {
            let index = self.columns.index_of(name);
            index.ok_or_else(|| Kind::Setup.error(format!("`{name}` is not among the upsert's columns")))
        };
        names.iter().map(index_of).collect()
    }

    /// Fits the values to their columns. A write of no rows is how a plugin checks that the user has `privileges`.
    async fn prepare(
        &mut self,
        rows: Vec<Row>,
        key: &[usize],
        privileges: &[Privilege],
    ) -> DbResult<Vec<Row>> {
        if rows.is_empty() {
            self.require(privileges).await?;
        }
        self.columns.choose_spellings(key, &rows);
        let columns = &self.columns;
        let fit_row = |row: Row| {
            if row.len() != columns.len() {
                return Err(Kind::Setup.error(format!(
                    "a row for {} has {} values for {} columns",
                    columns.table,
                    row.len(),
                    columns.len()
                )));
            }
            row.into_iter()
                .enumerate()
                .map(|(index, value)| columns[index].fit(value, key.contains(&index)))
                .collect()
        };
        let rows = rows.into_iter().map(fit_row).collect::<DbResult<Vec<Row>>>()?;
        columns.sql.check_values(self.session, columns, &rows).await?;
        Ok(rows)
    }

    async fn require(&mut self, privileges: &[Privilege]) -> DbResult<()> {
        let table = &self.columns.table;
        let missing = self.session.missing_privileges(privileges, table).await?;
        if missing.is_empty() {
            return Ok(());
        }
        let missing = Privilege::list(&missing);
        Err(Kind::Setup.error(format!("the store's user is denied the privilege {missing} for {table}")))
    }

    /// Refuses a NULL that the database would replace with a value of its own, unless that replacement is `allowed`.
    fn refuse_replaced_nulls(&self, rows: &[Row], allowed: Option<NullReplacement>) -> DbResult<()> {
        for (index, target) in self.columns.iter().enumerate() {
            let replacement = target.column.null_replacement;
            if replacement.is_some() && replacement != allowed && has_null(rows, index) {
                let reason = "the column can't store null; to get its default value, leave the field out";
                return Err(target.error(Kind::Data, reason));
            }
        }
        Ok(())
    }

    /// An upsert in one statement tries the insert first. If the insert breaks any rule but the key's, the upsert
    /// fails even though the row exists and could be updated.
    fn any_row_could_be_inserted(&self) -> bool {
        let shape = self.columns.shape;
        let is_written = |name: &String| self.columns.iter().any(|target| target.column.name == *name);
        !shape.has_other_rules
            && shape.columns.iter().all(|column| !column.required || is_written(&column.name))
            && !self.columns.iter().any(|target| target.column.generated)
    }

    /// A generated column in the key is used to find a row, but a new row computes its own value for it.
    fn leave_out_generated(&mut self, key: &[usize], rows: &mut [Row]) {
        for index in (0..self.columns.len()).rev() {
            if self.columns[index].column.generated && key.contains(&index) && self.columns.len() > 1 {
                self.columns.remove(index);
                rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
    }

    /// Returns the numbers of the `rows` whose keys are in the table, as the database compares keys. If the database
    /// treats two of the keys as equal, the second seems new and its insert fails, which splits the batch.
    async fn lock_existing(&mut self, key: &[usize], rows: &[Row]) -> DbResult<HashSet<usize>> {
        let numbered_key = |(number, row): (i64, &Row)| {
            key.iter().map(|&index| row[index].clone()).chain([number.into()]).collect()
        };
        let statement = self.columns.sql.lock_existing(&self.columns, key);
        match self.session.for_rows(&statement, &[], (0..).zip(rows).map(numbered_key).collect()).await {
            Ok(numbers) => numbers.into_iter().map(|number| Cells::new(number).integer()).collect(),
            Err(error) => Err(self.name_column(error, rows_to_examine(rows)).await),
        }
    }

    async fn run(&mut self, statement: BulkSql, rows: Vec<Row>) -> DbResult<()> {
        let examined = rows_to_examine(&rows);
        match self.session.for_rows(&statement, &[], rows).await {
            Ok(_) => Ok(()),
            Err(error) => Err(self.name_column(error, examined).await),
        }
    }

    /// Adds the column's name to an error about a value in `rows`. Databases often name only the type.
    async fn name_column(&mut self, error: DbError, rows: Vec<Row>) -> DbError {
        let names_column = error.message.to_lowercase().contains("column ");
        if error.kind != Kind::Data || names_column || rows.is_empty() {
            return error;
        }
        match self.columns.sql.find_refusing_column(self.session, &self.columns, rows).await {
            Some(index) => self.columns[index].error(Kind::Data, &error.message),
            None => error,
        }
    }
}

fn has_null(rows: &[Row], index: usize) -> bool {
    rows.iter().any(|row| row[index] == Value::Null)
}

/// A copy of `rows` for [`Writer::name_column`], or no rows if there are too many.
fn rows_to_examine(rows: &[Row]) -> Vec<Row> {
    if rows.len() <= MAX_EXAMINED_ROWS { rows.to_vec() } else { Vec::new() }
}
