//! Runs statements on an open connection.

use async_trait::async_trait;
use keylane_core::sql::{Row, Table, Value};
use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{Conn, Error, QueryResult};

use super::{errors, inline, shape, values};
use crate::error::{DbResult, Kind};
use crate::session::{Answer, Driver, Privilege, QuotedTable, Template, size};

pub(super) struct Mysql {
    pub conn: Conn,
    /// The server's `max_allowed_packet`.
    pub max_packet: usize,
}

#[async_trait]
impl Driver for Mysql {
    async fn script(&mut self, sql: &str) -> DbResult<()> {
        Ok(self.conn.query_drop(sql).await?)
    }

    async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        // The server would just close the connection, which looks like an outage.
        let bytes = size(&parameters);
        if bytes > self.max_statement_bytes() {
            let limit = self.max_packet;
            return Err(
                Kind::Data.error(format!("a row of {bytes} bytes needs a max_allowed_packet above {limit}"))
            );
        }
        let parameters: Vec<_> = parameters.into_iter().map(values::to_mysql).collect();
        answer(self.conn.exec_iter(sql, parameters).await?).await
    }

    async fn call_repeated(
        &mut self,
        template: &Template,
        shared: &[Value],
        rows: Vec<Row>,
    ) -> DbResult<Answer> {
        let (sql, parameters) = template.render(shared, rows);
        let may_inline =
            template.is_on_own_table && size(&parameters) <= inline::MAX_BYTES.min(self.max_packet / 4);
        match may_inline.then(|| inline::inline(&sql, &parameters)).flatten() {
            Some(text) => answer(self.conn.query_iter(text).await?).await,
            None => self.call(&sql, parameters).await,
        }
    }

    fn max_statement_bytes(&self) -> usize {
        self.max_packet.saturating_sub(1_024)
    }

    async fn definition(&mut self, table: &QuotedTable) -> DbResult<String> {
        shape::definition(&mut self.conn, table).await
    }

    async fn describe(&mut self, table: &QuotedTable, definition: &str) -> DbResult<Table> {
        shape::describe(&mut self.conn, table, definition).await
    }

    /// Prepares a statement and never runs it. The server checks privileges before anything else in the statement.
    async fn permits(&mut self, table: &QuotedTable, privilege: Privilege) -> DbResult<bool> {
        let sql = match privilege {
            Privilege::Select => format!("SELECT 1 FROM {table}"),
            Privilege::Insert => format!("INSERT INTO {table} () VALUES ()"),
            Privilege::Update => format!("UPDATE {table} SET keylane_no_column = 1"),
            Privilege::Delete => format!("DELETE FROM {table}"),
            Privilege::UseSequences => return Ok(true),
            Privilege::Create => format!("CREATE TABLE {table} (keylane_no_column INT)"),
        };
        match self.conn.prep(sql).await {
            Ok(_) => Ok(true),
            Err(Error::Server(error)) => Ok(error.code != errors::TABLE_ACCESS_DENIED),
            Err(error) => Err(error.into()),
        }
    }
}

async fn answer(mut result: QueryResult<'_, '_, impl Protocol>) -> DbResult<Answer> {
    let columns = result.columns().unwrap_or_default();
    let mut answer = Answer::default();
    answer.rows.columns = columns.iter().map(|column| column.name_str().into_owned()).collect();
    answer.matched = result.affected_rows();
    // After an INSERT of several rows, the server says "Records: 3  Duplicates: 1  Warnings: 0", in its own language.
    answer.duplicates = result.info().split(' ').filter_map(|word| word.parse().ok()).nth(1);
    while let Some(row) = result.next().await? {
        answer.push(row.unwrap().into_iter().zip(columns.iter()).map(values::from_mysql).collect())?;
    }
    Ok(answer)
}
