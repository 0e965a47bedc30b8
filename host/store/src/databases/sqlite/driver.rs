//! Runs statements on an open file. SQLite's calls block, so each runs on a thread of tokio's blocking pool.

use async_trait::async_trait;
use keylane_core::sql::{Row, Table, Value};
use rusqlite::InterruptHandle;
use rusqlite::types::{Value as Cell, ValueRef};

use super::shape;
use crate::error::{DbResult, Kind};
use crate::session::{Answer, Driver, Privilege, QuotedTable};

pub(super) struct Sqlite {
    /// `None` while a call has moved the connection to another thread.
    database: Option<rusqlite::Connection>,
    interrupt: InterruptHandle,
}

impl Sqlite {
    pub fn new(database: rusqlite::Connection) -> Self {
        Self { interrupt: database.get_interrupt_handle(), database: Some(database) }
    }

    async fn on_thread<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection) -> DbResult<T> + Send + 'static,
    ) -> DbResult<T> {
        let database = self.database.take().ok_or_else(|| Kind::Unavailable.error("the file is closed"))?;
        let (result, database) = blocking(move || (work(&database), database)).await?;
        self.database = Some(database);
        result
    }
}

/// A call that timed out or was cancelled must not keep the write lock.
impl Drop for Sqlite {
    fn drop(&mut self) {
        self.interrupt.interrupt();
    }
}

pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> DbResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Kind::Unavailable.error(error.to_string()))
}

#[async_trait]
impl Driver for Sqlite {
    async fn script(&mut self, sql: &str) -> DbResult<()> {
        let sql = sql.to_owned();
        self.on_thread(move |database| Ok(database.execute_batch(&sql)?)).await
    }

    async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        let sql = sql.to_owned();
        self.on_thread(move |database| {
            let mut statement = database.prepare_cached(&sql)?;
            let mut answer = Answer::default();
            answer.rows.columns = statement.column_names().map(str::to_owned).collect();
            let width = statement.column_count();
            let writes = !statement.readonly();
            let mut rows =
                statement.query(rusqlite::params_from_iter(parameters.into_iter().map(to_sqlite)))?;
            while let Some(row) = rows.next()? {
                answer.push(
                    (0..width).map(|index| row.get_ref(index).map(from_sqlite)).collect::<Result<_, _>>()?,
                )?;
            }
            answer.matched = if writes { database.changes() } else { 0 };
            Ok(answer)
        })
        .await
    }

    async fn definition(&mut self, table: &QuotedTable) -> DbResult<String> {
        shape::definition(self, table).await
    }

    async fn describe(&mut self, table: &QuotedTable, _definition: &str) -> DbResult<Table> {
        shape::describe(self, table).await
    }

    async fn permits(&mut self, _: &QuotedTable, _: Privilege) -> DbResult<bool> {
        Ok(true)
    }
}

fn to_sqlite(value: Value) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Boolean(value) => Cell::Integer(value.into()),
        Value::Integer(number) => Cell::Integer(number),
        Value::Float(number) => Cell::Real(number),
        Value::Bytes(bytes) => Cell::Blob(bytes),
        text => Cell::Text(text.into_text().unwrap_or_default()),
    }
}

fn from_sqlite(cell: ValueRef<'_>) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Float(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    }
}
