//! Answers a plugin's requests on its own tables.

mod arrays;
mod checks;
mod clauses;
mod fit;
mod keys;
mod raw;
mod write;

use std::sync::Arc;

use keylane_core::sql::{OWN_TABLE_PREFIX, Reply, Request, Table};
use keylane_core::{Cause, Failure};

pub(crate) use self::write::Target;
use crate::Transaction;
use crate::error::{DbResult, Kind};
use crate::table_name::TableName;

impl Transaction<'_> {
    /// After an error, the transaction must be rolled back.
    pub async fn serve(&mut self, request: Request) -> Result<Reply, Failure> {
        let table = request.table().map(str::to_owned);
        let error = match self.answer(request).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        // A statement that was built just before an ALTER TABLE says nothing of the set-up or the record.
        if let Some((table, known)) = table.and_then(|table| self.shapes.remove_entry(&table))
            && self.connection.shape(&table).await.is_ok_and(|now| now != known)
        {
            return Err(Failure::new(Cause::TableChanged, format!("the table `{table}` has changed")));
        }
        Err(error.on_target())
    }

    async fn answer(&mut self, request: Request) -> DbResult<Reply> {
        match request {
            Request::Describe { table } => return self.shape(&table).await.map(Reply::Table),
            Request::Query { statement, parameters } => {
                return Ok(Reply::Rows(raw::run(self.connection, &statement, parameters).await?.rows));
            }
            Request::Execute { statement, parameters } => {
                return Ok(Reply::Matched(raw::run(self.connection, &statement, parameters).await?.matched));
            }
            Request::Insert { table, columns, rows } => {
                let shape = self.shape(&table).await?;
                Target::new(self.connection, &table, &shape, &columns)?.insert(rows).await?;
            }
            Request::Upsert { table, columns, key, version, rows } => {
                let shape = self.shape(&table).await?;
                Target::new(self.connection, &table, &shape, &columns)?.upsert(&key, &version, rows).await?;
            }
            Request::Delete { table, key, version, rows } => {
                let shape = self.shape(&table).await?;
                let columns = [key.as_slice(), &version].concat();
                Target::new(self.connection, &table, &shape, &columns)?.delete(key.len(), rows).await?;
            }
        }
        Ok(Reply::Written)
    }

    async fn shape(&mut self, table: &str) -> DbResult<Arc<Table>> {
        if let Some(shape) = self.shapes.get(table) {
            return Ok(Arc::clone(shape));
        }
        if TableName::new(table).name.to_lowercase().starts_with(OWN_TABLE_PREFIX) {
            return Err(Kind::Setup
                .error(format!("tables whose names start with `{OWN_TABLE_PREFIX}` are keylane's own")));
        }
        let shape = self.connection.shape(table).await?;
        self.shapes.insert(table.to_owned(), Arc::clone(&shape));
        Ok(shape)
    }
}
