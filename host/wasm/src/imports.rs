//! The host's side of the interfaces `sql`, `rows`, `http` and `log`.

use keylane_core::contract::identify::MAX_VERSION_TEXT;
use keylane_core::sql::{Reply, Request, Row};
use keylane_core::text::clip;
use tokio::sync::oneshot;

use crate::bindings::types::Value;
use crate::bindings::{http, log, rows, sql, types};
use crate::log::MAX_LINE_BYTES;
use crate::sandbox::Sandbox;

pub(crate) const MISMATCH: &str = "the host gave the wrong kind of reply";

type Names = Vec<String>;
type Rows = Vec<Vec<Value>>;
/// The answer to a write, which has no result but its error.
type Ack = Result<(), String>;

impl Sandbox {
    pub(crate) async fn run_sql(&mut self, request: Request) -> Result<Reply, String> {
        let (reply, answer) = oneshot::channel();
        let _ = self.requests.send((request, reply)).await;
        answer.await.unwrap_or_else(|_| Err("the call has ended".into()))
    }

    async fn write(&mut self, request: Request) -> Ack {
        self.run_sql(request).await.map(drop)
    }
}

fn row(values: Vec<Value>) -> Row {
    values.into_iter().map(Into::into).collect()
}

fn table_of(rows: Rows) -> Vec<Row> {
    rows.into_iter().map(row).collect()
}

impl types::Host for Sandbox {}

impl sql::Host for Sandbox {
    async fn describe_table(&mut self, table: String) -> Result<sql::Table, String> {
        match self.run_sql(Request::Describe { table }).await? {
            Reply::Table(table) => Ok((&*table).into()),
            _ => Err(MISMATCH.into()),
        }
    }

    async fn insert(&mut self, table: String, columns: Names, rows: Rows) -> Ack {
        self.write(Request::Insert { table, columns, rows: table_of(rows) }).await
    }

    async fn upsert(&mut self, table: String, columns: Names, key: Names, version: Names, rows: Rows) -> Ack {
        self.write(Request::Upsert { table, columns, key, version, rows: table_of(rows) }).await
    }

    async fn delete(&mut self, table: String, key: Names, version: Names, rows: Rows) -> Ack {
        self.write(Request::Delete { table, key, version, rows: table_of(rows) }).await
    }

    async fn query(&mut self, statement: String, parameters: Vec<Value>) -> Result<sql::Rows, String> {
        match self.run_sql(Request::Query { statement, parameters: row(parameters) }).await? {
            Reply::Rows(rows) => Ok(rows.into()),
            _ => Err(MISMATCH.into()),
        }
    }

    async fn execute(&mut self, statement: String, parameters: Vec<Value>) -> Result<u64, String> {
        match self.run_sql(Request::Execute { statement, parameters: row(parameters) }).await? {
            Reply::Matched(rows) => Ok(rows),
            _ => Err(MISMATCH.into()),
        }
    }
}

impl rows::Host for Sandbox {
    async fn update(&mut self, table: String, columns: Names, key: Names, version: Names, rows: Rows) -> Ack {
        self.write(Request::Update { table, columns, key, version, rows: table_of(rows) }).await
    }

    async fn soft_delete(
        &mut self,
        table: String,
        column: String,
        key: Names,
        version: Names,
        rows: Rows,
    ) -> Ack {
        self.write(Request::SoftDelete { table, column, key, version, rows: table_of(rows) }).await
    }

    async fn claim_table(&mut self, table: String, source: String) -> Result<Option<String>, String> {
        if source.len() > MAX_VERSION_TEXT {
            return Err(format!("the name of a table's source is longer than {MAX_VERSION_TEXT} bytes"));
        }
        match self.run_sql(Request::Claim { table, source }).await? {
            Reply::Claimed(other) => Ok(Some(other)),
            _ => Ok(None),
        }
    }
}

impl http::Host for Sandbox {
    async fn send(&mut self, request: http::Request) -> Result<http::Response, types::Failure> {
        let sent = crate::http::send(&mut self.outbound, request).await;
        sent.map_err(|failure| self.checked_statuses.give(failure))
    }

    fn check(&mut self, response: http::Response) -> Result<(), types::Failure> {
        crate::http::check(&mut self.checked_statuses, &response)
    }
}

impl log::Host for Sandbox {
    fn log(&mut self, level: log::Level, message: String) {
        let line = clip(&message, MAX_LINE_BYTES);
        self.log.write(level, &line);
        if level == log::Level::Error {
            self.last_error = Some(line);
        }
    }
}
