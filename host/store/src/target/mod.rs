//! The user's tables. This code answers a plugin's requests, with statements from each database's [`TargetSql`].

mod attempts;
pub(crate) mod clauses;
mod columns;
pub(crate) mod compare;
pub(crate) mod fit;
mod keys;
mod page;
mod raw;
mod rows;
mod shapes;
mod sql;
mod update;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use keylane_core::sql::{OWN_TABLE_PREFIX, Reply, Request, Row, Table, TableName};
use keylane_core::{Cause, Failure};

use self::attempts::Attempt;
pub(crate) use self::columns::{Columns, TargetColumn, join};
pub(crate) use self::shapes::ShapeCache;
pub(crate) use self::sql::{LockTimeouts, TargetSql, first_refusing_column};
use self::write::Writer;
use crate::error::{DbError, DbResult, Kind};
use crate::session::Session;

/// The user's tables, as one transaction sees them.
pub(crate) struct Target<'a> {
    sql: &'static dyn TargetSql,
    cache: &'a mut ShapeCache,
    /// The shape of each table when the transaction first used it.
    shapes: HashMap<String, Arc<Table>>,
    attempt: Attempt,
}

impl<'a> Target<'a> {
    pub fn new(sql: &'static dyn TargetSql, cache: &'a mut ShapeCache) -> Self {
        Self { sql, cache, shapes: HashMap::new(), attempt: Attempt::default() }
    }

    pub async fn serve(&mut self, session: &mut Session, request: Request) -> Result<Reply, Failure> {
        let table = request.table().map(str::to_owned);
        let error = match self.answer(session, request).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        self.attempt.raw_sql_broke_reference |= table.is_none() && error.kind == Kind::Reference;
        // If the table was altered after the statement was built, neither the record nor the setup is at fault.
        if let Some(table) = table.filter(|_| !self.attempt.is_repeat)
            && let Err(changed) = self.check_shape(session, &table).await
        {
            self.attempt.misfits.clear();
            return Err(changed);
        }
        Err(error.on_target())
    }

    /// Fails if `table` is known to have changed since the transaction first used it.
    async fn check_shape(&mut self, session: &mut Session, table: &str) -> Result<(), Failure> {
        if let Some(known) = self.shapes.get(table)
            && self.cache.current(session, table).await.is_ok_and(|current| current != *known)
        {
            let table = session.dialect.table(table);
            return Err(Failure::new(Cause::TableChanged, format!("the table {table} has changed")));
        }
        Ok(())
    }

    async fn answer(&mut self, session: &mut Session, request: Request) -> DbResult<Reply> {
        let kept_out = match request {
            Request::Describe { table } => return self.shape(session, &table).await.map(Reply::Table),
            Request::Query { statement, parameters } => {
                return Ok(Reply::Rows(raw::run(session, self.sql, &statement, parameters).await?.rows));
            }
            Request::Execute { statement, parameters } => {
                return Ok(Reply::Matched(
                    raw::run(session, self.sql, &statement, parameters).await?.matched,
                ));
            }
            Request::Insert { table, columns, rows } => {
                let shape = self.shape(session, &table).await?;
                let columns = Columns::new(session.dialect, self.sql, &table, &shape, &columns)?;
                Writer { session, columns, attempt: &mut self.attempt }.insert(rows).await?;
                Vec::new()
            }
            Request::Upsert { table, columns, key, version, rows } => {
                let shape = self.shape(session, &table).await?;
                let columns = Columns::new(session.dialect, self.sql, &table, &shape, &columns)?;
                Writer { session, columns, attempt: &mut self.attempt }.upsert(&key, &version, rows).await?
            }
            Request::Update { table, columns, key, version, rows } => {
                let shape = self.shape(session, &table).await?;
                let columns = Columns::new(session.dialect, self.sql, &table, &shape, &columns)?;
                Writer { session, columns, attempt: &mut self.attempt }.update(&key, &version, rows).await?
            }
            Request::SoftDelete { table, column, key, version, rows } => {
                let shape = self.shape(session, &table).await?;
                let names = [&[column][..], &key, &version].concat();
                let columns = Columns::new(session.dialect, self.sql, &table, &shape, &names)?;
                Writer { session, columns, attempt: &mut self.attempt }.soft_delete(key.len(), rows).await?
            }
            Request::Claim { .. } | Request::EnsureTables(_) => {
                return Err(Kind::Setup.error("the request is not about the rows of a table"));
            }
            Request::Delete { table, key, version, rows } => {
                let shape = self.shape(session, &table).await?;
                let names = [key.as_slice(), &version].concat();
                let columns = Columns::new(session.dialect, self.sql, &table, &shape, &names)?;
                Writer { session, columns, attempt: &mut self.attempt }.delete(key.len(), rows).await?
            }
        };
        Ok(if kept_out.is_empty() { Reply::Written } else { Reply::KeptOut(kept_out) })
    }

    /// Reads `key` and `version` from the rows that follow `cursor`. See [`page::read`].
    pub async fn read_page(
        &mut self,
        session: &mut Session,
        table: &str,
        key: &[String],
        version: &[String],
        cursor: &[String],
    ) -> DbResult<(Vec<Row>, Vec<String>)> {
        session.connect().await?;
        let shape = self.cache.current(session, table).await?;
        let columns = Columns::new(session.dialect, self.sql, table, &shape, &[key, version].concat())?;
        page::read(session, &columns, key.len(), cursor).await
    }

    async fn shape(&mut self, session: &mut Session, table: &str) -> DbResult<Arc<Table>> {
        if let Some(shape) = self.shapes.get(table) {
            return Ok(Arc::clone(shape));
        }
        if TableName::parse(table).is_reserved() {
            return Err(Kind::Setup
                .error(format!("tables whose names start with `{OWN_TABLE_PREFIX}` are keylane's own")));
        }
        // A lock that blocks even this is on the whole table, so no record is its cause.
        let shape = self.cache.current(session, table).await.map_err(|error| match error.kind {
            Kind::Locked => DbError { kind: Kind::Unavailable, ..error },
            _ => error,
        })?;
        self.shapes.insert(table.to_owned(), Arc::clone(&shape));
        Ok(shape)
    }
}
