//! The user's tables. This code answers a plugin's requests, with statements from each database's [`TargetSql`].

pub(crate) mod clauses;
mod columns;
pub(crate) mod compare;
pub(crate) mod fit;
mod keys;
mod page;
mod raw;
mod shapes;
mod sql;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use keylane_core::sql::{OWN_TABLE_PREFIX, Reply, Request, Row, Table, TableName};
use keylane_core::{Cause, Failure};

pub(crate) use self::columns::{Columns, TargetColumn, join};
pub(crate) use self::shapes::ShapeCache;
pub(crate) use self::sql::{TargetSql, first_refusing_column};
use self::write::Writer;
use crate::error::{DbResult, Kind};
use crate::session::Session;

/// The user's tables, as one transaction sees them.
pub(crate) struct Target<'a> {
    sql: &'static dyn TargetSql,
    cache: &'a mut ShapeCache,
    /// The shape of each table when the transaction first used it.
    shapes: HashMap<String, Arc<Table>>,
}

impl<'a> Target<'a> {
    pub fn new(sql: &'static dyn TargetSql, cache: &'a mut ShapeCache) -> Self {
        Self { sql, cache, shapes: HashMap::new() }
    }

    pub async fn serve(&mut self, session: &mut Session, request: Request) -> Result<Reply, Failure> {
        let table = request.table().map(str::to_owned);
        let error = match self.answer(session, request).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        // If the table was altered after the statement was built, neither the record nor the setup is at fault.
        if let Some((table, known)) = table.and_then(|table| self.shapes.remove_entry(&table))
            && self.cache.current(session, &table).await.is_ok_and(|current| current != known)
        {
            let table = session.dialect.table(&table);
            return Err(Failure::new(Cause::TableChanged, format!("the table {table} has changed")));
        }
        Err(error.on_target())
    }

    async fn answer(&mut self, session: &mut Session, request: Request) -> DbResult<Reply> {
        match request {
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
                Writer { session, columns }.insert(rows).await?;
            }
            Request::Upsert { table, columns, key, version, rows } => {
                let shape = self.shape(session, &table).await?;
                let columns = Columns::new(session.dialect, self.sql, &table, &shape, &columns)?;
                Writer { session, columns }.upsert(&key, &version, rows).await?;
            }
            Request::Delete { table, key, version, rows } => {
                let shape = self.shape(session, &table).await?;
                let names = [key.as_slice(), &version].concat();
                let columns = Columns::new(session.dialect, self.sql, &table, &shape, &names)?;
                Writer { session, columns }.delete(key.len(), rows).await?;
            }
        }
        Ok(Reply::Written)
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
        let shape = self.cache.current(session, table).await?;
        self.shapes.insert(table.to_owned(), Arc::clone(&shape));
        Ok(shape)
    }
}
