//! The writes that change only rows which exist: updates and soft deletes.

use keylane_core::sql::{Row, Value};

use super::columns::Mark;
use super::rows::Write;
use super::write::Writer;
use crate::error::{DbResult, Kind};

impl Writer<'_> {
    /// Fails unless the table has all of the rows. Returns the indexes of those for which it has a higher version.
    pub async fn update(
        mut self,
        key: &[String],
        version: &[String],
        rows: Vec<Row>,
    ) -> DbResult<Vec<usize>> {
        let key = self.unique_key(key, "an update")?;
        let version = self.indexes_of(version)?;
        let rows = self.prepare(Write::Update, &key, rows).await?;
        self.require_existing(&key, &rows).await?;
        self.columns.sql.check_update(self.session, &self.columns, &key, &version, &rows).await?;
        self.assign(&key, &version, rows).await
    }

    /// The first column is the mark, the next `key_length` are the key, and the others are the version. Returns the
    /// indexes of the rows for which the table has a higher version.
    pub async fn soft_delete(mut self, key_length: usize, rows: Vec<Row>) -> DbResult<Vec<usize>> {
        if key_length == 0 {
            return Err(Kind::Setup.error(format!("a delete from {} names no key", self.columns.table)));
        }
        let is_time = rows.iter().all(|row| matches!(row.first(), Some(Value::Timestamp(_))));
        self.columns.mark = Some(if is_time { Mark::Time } else { Mark::Flag });
        let all = self.columns.all();
        let (key, version) = all[1..].split_at(key_length);
        let rows = self.prepare(Write::SoftDelete, key, rows).await?;
        self.assign(key, version, rows).await
    }

    /// Locks the table's rows. Each missing row is reported as a misfit, so that one attempt finds all of them.
    async fn require_existing(&mut self, key: &[usize], rows: &[Row]) -> DbResult<()> {
        let sql = self.columns.sql;
        let existing = self.lock_existing(sql.lock_existing(&self.columns, key), key, rows).await?;
        let missing: Vec<usize> = (0..rows.len()).filter(|index| !existing.contains(index)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        // Of two keys that the database treats as equal, only the first was found. The error splits the write.
        let unfound: Vec<Row> = missing.iter().map(|&index| rows[index].clone()).collect();
        if !self.lock_existing(sql.lock_existing(&self.columns, key), key, &unfound).await?.is_empty() {
            return Err(Kind::Data
                .error(format!("two keys of one update have the same row of {}", self.columns.table)));
        }
        let error = Kind::Data.error(format!(
            "{} has no row with this key, and an update inserts none. Add the row, and then retry the record",
            self.columns.table
        ));
        self.attempt.misfits = missing.into_iter().map(|index| (index, error.clone())).collect();
        self.attempt.first_misfit = Some(error.clone());
        Err(error)
    }
}
