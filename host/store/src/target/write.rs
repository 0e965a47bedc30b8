//! Inserts, upserts and deletes many rows at a time.

use std::collections::HashSet;

use keylane_core::sql::Row;

use super::attempts::Attempt;
use super::columns::Columns;
use super::rows::{Write, fit_rows};
use crate::error::{DbError, DbResult, Kind};
use crate::session::{Answer, BulkSql, Cells, Privilege, Session};

/// A write that fails is split until one record is left, so only a small write is worth examining for a bad value.
const MAX_EXAMINED_ROWS: usize = 4;

pub(super) struct Writer<'a> {
    pub session: &'a mut Session,
    pub columns: Columns<'a>,
    pub attempt: &'a mut Attempt,
}

impl Writer<'_> {
    pub async fn insert(mut self, rows: Vec<Row>) -> DbResult<()> {
        let rows = self.prepare(Write::Insert, &[], rows).await?;
        self.run(self.columns.sql.insert(&self.columns), rows).await.map(drop)
    }

    /// Returns the indexes of the rows for which the table has a higher version.
    pub async fn upsert(
        mut self,
        key: &[String],
        version: &[String],
        rows: Vec<Row>,
    ) -> DbResult<Vec<usize>> {
        let sql = self.columns.sql;
        let key = self.unique_key(key, "an upsert")?;
        let version = self.indexes_of(version)?;
        let rows = self.prepare(Write::Upsert, &key, rows).await?;
        let upsert = sql.upsert(&self.columns, &key, &version).filter(|_| self.any_row_could_be_inserted());
        let Some(upsert) = upsert else { return self.update_and_insert(&key, &version, rows).await };

        let versions = numbered_versions(&key, &version, &rows);
        let answers = self.run(upsert, rows).await;
        let answers = answers.map_err(|error| sql.explain_upsert_error(&self.columns, &key, error))?;
        if answers.iter().all(|(rows, answer)| sql.upserted_all(*rows, answer)) {
            return Ok(Vec::new());
        }
        self.find_kept_out(&key, &version, versions).await
    }

    /// The first `key_length` columns are the key, and the others are the version. Returns the indexes of the rows
    /// for which the table has a higher version.
    pub async fn delete(mut self, key_length: usize, rows: Vec<Row>) -> DbResult<Vec<usize>> {
        if key_length == 0 {
            return Err(Kind::Setup.error(format!("a delete from {} names no key", self.columns.table)));
        }
        let sql = self.columns.sql;
        let all = self.columns.all();
        let (key, version) = all.split_at(key_length);
        let rows = self.prepare(Write::Delete, key, rows).await?;
        let versions = numbered_versions(key, version, &rows);
        let in_order =
            self.columns.refers_to_itself().then(|| sql.delete_in_order(&self.columns, key, version));
        let answers = match in_order.flatten() {
            Some(statement) => self.session.answers(&statement, &[], numbered(&all, &rows)).await?,
            None => self.run(sql.delete(&self.columns, key, version), rows).await?,
        };
        if matched_all(&answers) { Ok(Vec::new()) } else { self.find_kept_out(key, version, versions).await }
    }

    /// An upsert in several statements.
    async fn update_and_insert(
        mut self,
        key: &[usize],
        version: &[usize],
        rows: Vec<Row>,
    ) -> DbResult<Vec<usize>> {
        let sql = self.columns.sql;
        let existing = self.lock_existing(sql.lock_existing(&self.columns, key), key, &rows).await?;
        let (old, mut new): (Vec<_>, Vec<_>) =
            rows.into_iter().enumerate().partition(|(index, _)| existing.contains(index));
        let (old_indexes, old): (Vec<usize>, Vec<Row>) = old.into_iter().unzip();
        let mut take_new = || Vec::from_iter(new.drain(..).map(|(_, row)| row));

        // Updates go first, because an update may free a unique value that a new row needs. But in a table that refers
        // to itself, an update is more likely to refer to a new row.
        if self.columns.refers_to_itself() && !self.writes_generated() {
            self.run(sql.insert(&self.columns), take_new()).await?;
        }
        sql.check_update(self.session, &self.columns, key, version, &old).await?;
        let kept_out = self.assign(key, version, old).await?;
        let mut new = take_new();
        self.leave_out_generated(key, &mut new);
        self.run(sql.insert(&self.columns), new).await?;
        Ok(kept_out.into_iter().filter_map(|index| old_indexes.get(index).copied()).collect())
    }

    /// Updates those of `rows` that the table has. Returns the indexes of those for which it has a higher version.
    pub(super) async fn assign(
        &mut self,
        key: &[usize],
        version: &[usize],
        rows: Vec<Row>,
    ) -> DbResult<Vec<usize>> {
        if self.columns.assignable(key).is_empty() {
            return Ok(Vec::new());
        }
        let versions = numbered_versions(key, version, &rows);
        let answers = self.run(self.columns.sql.update(&self.columns, key, version), rows).await?;
        if matched_all(&answers) { Ok(Vec::new()) } else { self.find_kept_out(key, version, versions).await }
    }

    pub(super) fn unique_key(&self, names: &[String], write: &str) -> DbResult<Vec<usize>> {
        let key = self.indexes_of(names)?;
        if !self.columns.are_unique(&key) {
            return Err(Kind::Setup.error(format!(
                "{write} needs a unique index on exactly ({}), and {} has none",
                self.columns.names(&key),
                self.columns.table
            )));
        }
        Ok(key)
    }

    pub(super) fn indexes_of(&self, names: &[String]) -> DbResult<Vec<usize>> {
        let index_of = |name: &String| {
            let index = self.columns.index_of(name);
            index.ok_or_else(|| Kind::Setup.error(format!("`{name}` is not among the upsert's columns")))
        };
        names.iter().map(index_of).collect()
    }

    /// Fits the values to their columns. A write of no rows is how a plugin checks the user's privileges.
    pub(super) async fn prepare(
        &mut self,
        write: Write,
        key: &[usize],
        rows: Vec<Row>,
    ) -> DbResult<Vec<Row>> {
        if rows.is_empty() {
            self.require_privileges(write).await?;
        }
        self.columns.choose_spellings(key, &rows);
        let (rows, misfits) = fit_rows(&self.columns, write, key, rows);
        if let Some((_, error)) = misfits.first() {
            self.attempt.first_misfit.get_or_insert_with(|| error.clone());
        }
        self.attempt.misfits = misfits;
        if let Some(error) = &self.attempt.first_misfit {
            return Err(error.clone());
        }

        let sql = self.columns.sql;
        sql.check_values(self.session, &self.columns, &rows).await?;
        if self.attempt.is_impatient
            && !key.is_empty()
            && let Some(statement) = sql.lock_without_waiting(&self.columns, key)
        {
            self.lock_existing(statement, key, &rows).await?;
        }
        Ok(rows)
    }

    async fn require_privileges(&mut self, write: Write) -> DbResult<()> {
        let privileges: &[Privilege] = match write {
            Write::Insert => &[Privilege::Insert, Privilege::UseSequences],
            Write::Upsert => &[Privilege::Select, Privilege::Insert, Privilege::Update],
            Write::Update | Write::SoftDelete => &[Privilege::Select, Privilege::Update],
            Write::Delete => &[Privilege::Select, Privilege::Delete],
        };
        let table = &self.columns.table;
        let missing = self.session.missing_privileges(privileges, table).await?;
        if missing.is_empty() {
            return Ok(());
        }
        let missing = Privilege::list(&missing);
        Err(Kind::Setup.error(format!("the store's user is denied the privilege {missing} for {table}")))
    }

    /// An upsert in one statement tries the insert first. If the insert breaks any rule but the key's, the upsert
    /// fails even though the row exists and could be updated.
    fn any_row_could_be_inserted(&self) -> bool {
        let shape = self.columns.shape;
        let is_written = |name: &String| self.columns.iter().any(|target| target.column.name == *name);
        !shape.has_other_rules
            && shape.columns.iter().all(|column| !column.required || is_written(&column.name))
            && !self.writes_generated()
    }

    fn writes_generated(&self) -> bool {
        self.columns.iter().any(|target| target.column.generated)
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

    /// Returns the indexes of the `rows` whose keys are in the table, as the database compares keys. If the database
    /// treats two of the keys as equal, the second seems new and its insert fails, which splits the write.
    pub(super) async fn lock_existing(
        &mut self,
        statement: BulkSql,
        key: &[usize],
        rows: &[Row],
    ) -> DbResult<HashSet<usize>> {
        match self.session.for_rows(&statement, &[], numbered(key, rows)).await {
            Ok(numbers) => numbers.into_iter().map(|number| Cells::new(number).integer()).collect(),
            Err(error) => {
                let examined = self.rows_to_examine(rows);
                Err(self.name_column(error, examined).await)
            }
        }
    }

    /// After a write, returns the numbers of those `versions` that are lower than the table's.
    async fn find_kept_out(
        &mut self,
        key: &[usize],
        version: &[usize],
        versions: Vec<Row>,
    ) -> DbResult<Vec<usize>> {
        let statement = self.columns.sql.select_newer(&self.columns, key, version);
        let numbers = self.session.for_rows(&statement, &[], versions).await?;
        numbers.into_iter().map(|number| Cells::new(number).integer()).collect()
    }

    async fn run(&mut self, statement: BulkSql, rows: Vec<Row>) -> DbResult<Vec<(u64, Answer)>> {
        let examined = self.rows_to_examine(&rows);
        match self.session.answers(&statement, &[], rows).await {
            Ok(answers) => Ok(answers),
            Err(error) => Err(self.name_column(error, examined).await),
        }
    }

    /// A copy of `rows` for [`Writer::name_column`], or no rows if there are too many.
    fn rows_to_examine(&self, rows: &[Row]) -> Vec<Row> {
        let most = if self.attempt.is_repeat { 1 } else { MAX_EXAMINED_ROWS };
        if rows.len() <= most { rows.to_vec() } else { Vec::new() }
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

fn matched_all(answers: &[(u64, Answer)]) -> bool {
    answers.iter().all(|(rows, answer)| answer.matched == *rows)
}

/// Each row's values for the `columns`, followed by the row's index.
fn numbered(columns: &[usize], rows: &[Row]) -> Vec<Row> {
    let pick = |(number, row): (i64, &Row)| {
        columns.iter().map(|&index| row[index].clone()).chain([number.into()]).collect()
    };
    (0..).zip(rows).map(pick).collect()
}

/// The rows for [`Writer::find_kept_out`]. With no `version` there are none, since no row can be kept out.
fn numbered_versions(key: &[usize], version: &[usize], rows: &[Row]) -> Vec<Row> {
    if version.is_empty() { Vec::new() } else { numbered(&Columns::key_and_version(key, version), rows) }
}
