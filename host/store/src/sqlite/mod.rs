//! The driver for SQLite, whose calls block and so run on threads of their own.

mod shape;

use std::path::PathBuf;

use async_trait::async_trait;
use keylane_core::sql::{Row, Table, Value};
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{ErrorCode, InterruptHandle, ffi};

use crate::connection::{Access, LOCK_WAIT};
use crate::driver::{Answer, Driver, Privilege};
use crate::error::{DbError, DbResult, Kind};
use crate::table_name::TableName;

pub(crate) struct Sqlite {
    /// Away on its thread during a call.
    database: Option<rusqlite::Connection>,
    interrupt: InterruptHandle,
}

impl Sqlite {
    pub async fn open(path: PathBuf, access: Access) -> DbResult<Self> {
        let database = blocking(move || {
            let database = match access {
                Access::Inspect if !path.exists() => rusqlite::Connection::open_in_memory()?,
                _ => rusqlite::Connection::open(path)?,
            };
            database.busy_timeout(LOCK_WAIT)?;
            database.execute_batch(match access {
                Access::Inspect => "",
                Access::Scratch => {
                    "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON"
                }
                Access::Write => {
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"
                }
            })?;
            Ok::<_, DbError>(database)
        })
        .await??;
        Ok(Self { interrupt: database.get_interrupt_handle(), database: Some(database) })
    }

    async fn with<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection) -> DbResult<T> + Send + 'static,
    ) -> DbResult<T> {
        let database = self.database.take().ok_or_else(|| Kind::Unavailable.error("the file is closed"))?;
        let (result, database) = blocking(move || (work(&database), database)).await?;
        self.database = Some(database);
        result
    }
}

/// A call that was given up on must not keep the write lock.
impl Drop for Sqlite {
    fn drop(&mut self) {
        self.interrupt.interrupt();
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> DbResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Kind::Unavailable.error(error.to_string()))
}

#[async_trait]
impl Driver for Sqlite {
    async fn script(&mut self, sql: &str) -> DbResult<()> {
        let sql = sql.to_owned();
        self.with(move |database| Ok(database.execute_batch(&sql)?)).await
    }

    async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        let sql = sql.to_owned();
        self.with(move |database| {
            let mut statement = database.prepare_cached(&sql)?;
            let mut answer = Answer::default();
            answer.rows.columns = statement.column_names().map(str::to_owned).collect();
            let (width, writes) = (statement.column_count(), !statement.readonly());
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

    async fn definition(&mut self, table: &TableName) -> DbResult<String> {
        shape::definition(self, table).await
    }

    async fn describe(&mut self, table: &TableName, _definition: &str) -> DbResult<Table> {
        shape::describe(self, table).await
    }

    async fn permits(&mut self, _: &TableName, _: Privilege) -> DbResult<bool> {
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

impl From<rusqlite::Error> for DbError {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error), msg),
            other => (other.sqlite_error().copied(), other.to_string()),
        };
        let kind = match code.map(|code| (code.code, code.extended_code.get())) {
            Some((_, ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY)) => Kind::Duplicate,
            Some((_, ffi::SQLITE_CONSTRAINT_FOREIGNKEY)) => Kind::Reference,
            Some((ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig, _)) => {
                Kind::Data
            }
            Some((
                ErrorCode::DatabaseBusy
                | ErrorCode::DatabaseLocked
                | ErrorCode::DiskFull
                | ErrorCode::OperationInterrupted
                | ErrorCode::OutOfMemory
                | ErrorCode::SystemIoFailure,
                _,
            )) => Kind::Unavailable,
            _ if message.starts_with("no such table") => Kind::NoTable,
            _ => Kind::Setup,
        };
        kind.error(message)
    }
}
