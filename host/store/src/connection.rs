//! A connection that opens when it is needed, and gives up on a database that doesn't answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use keylane_core::sql::{Row, Table};

use crate::address::{Address, Place};
use crate::driver::{Answer, Dialect, Driver, TableName};
use crate::error::{DbError, DbResult, Kind};
use crate::mysql::Mysql;
use crate::sqlite::Sqlite;
use crate::statement::Template;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a statement waits for another writer's lock.
pub(crate) const LOCK_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Leaves no trace, not even an empty SQLite file.
    Inspect,
    Write,
    /// For a SQLite file that is thrown away: nothing waits for the disk.
    Scratch,
}

pub struct Connection {
    address: Address,
    access: Access,
    patience: Duration,
    /// Taken out for the length of each call, so that a cancelled call closes it.
    driver: Option<Box<dyn Driver>>,
    /// Each table that was described, and the definition that it then had.
    shapes: HashMap<String, (String, Arc<Table>)>,
}

/// Runs one method of the driver within the connection's patience.
macro_rules! drive {
    ($self:ident, $method:ident($($argument:expr),*)) => {{
        let mut driver = $self.driver.take().ok_or_else(|| $self.unavailable("the connection was lost"))?;
        let result = tokio::time::timeout($self.patience, driver.$method($($argument),*)).await;
        $self.settle(driver, result.ok())
    }};
}

impl Connection {
    /// `call_timeout` is the longest that a plugin keeps a transaction waiting. The database drops a
    /// connection that is silent for much longer, which frees the locks of a frozen instance.
    pub fn new(address: Address, access: Access, call_timeout: Duration) -> Self {
        let patience = call_timeout + LOCK_WAIT;
        Self { address, access, patience, driver: None, shapes: HashMap::new() }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.address.dialect()
    }

    /// The hint to use an index of keylane's own tables. They fill and empty too fast for statistics.
    pub(crate) fn index(&self, name: &str) -> String {
        match self.dialect() {
            Dialect::Mysql => format!("FORCE INDEX ({name})"),
            Dialect::Sqlite if name == "PRIMARY" => String::new(),
            Dialect::Sqlite => format!("INDEXED BY keylane_{name}"),
        }
    }

    /// Runs `sql` as the first statement of some work, on a new connection if the old one is gone.
    pub(crate) async fn start(&mut self, sql: &str) -> DbResult<()> {
        if self.driver.is_some() && self.script(sql).await.is_ok() {
            return Ok(());
        }
        self.close();
        let opened = tokio::time::timeout(CONNECT_TIMEOUT, self.open()).await;
        let opened = opened.unwrap_or_else(|_| Err(Kind::Unavailable.error("no answer")));
        let cannot = |error: DbError| {
            error.kind.error(format!("can't connect to the store at {}: {}", self.address, error.message))
        };
        self.driver = Some(opened.map_err(cannot)?);
        self.script(sql).await
    }

    /// Makes sure of a live connection, for statements outside a transaction.
    pub(crate) async fn connect(&mut self) -> DbResult<()> {
        self.start("SELECT 1").await
    }

    fn open(&self) -> impl Future<Output = DbResult<Box<dyn Driver>>> + use<> {
        let (place, access, patience) = (self.address.0.clone(), self.access, self.patience);
        async move {
            Ok::<Box<dyn Driver>, _>(match place {
                Place::Mysql(options) => Box::new(Mysql::open(options, patience).await?),
                Place::Sqlite(path) => Box::new(Sqlite::open(path, access).await?),
            })
        }
    }

    /// Closing rolls back.
    pub(crate) fn close(&mut self) {
        self.driver = None;
    }

    pub(crate) async fn script(&mut self, sql: &str) -> DbResult<()> {
        drive!(self, script(sql))
    }

    pub(crate) async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        drive!(self, call(sql, parameters))
    }

    pub(crate) async fn query(&mut self, sql: &str, parameters: Row) -> DbResult<Vec<Row>> {
        Ok(self.call(sql, parameters).await?.rows.rows)
    }

    /// Runs `template` over all of `rows`, on keylane's own tables, and returns what its pieces returned.
    pub(crate) async fn for_rows(&mut self, template: &Template, rows: Vec<Row>) -> DbResult<Vec<Row>> {
        let mut returned = Vec::new();
        for (sql, parameters) in template.pieces(rows, self.max_statement_bytes()) {
            returned.extend(drive!(self, call_own(&sql, parameters))?.rows.rows);
        }
        Ok(returned)
    }

    /// The same on a plugin's tables.
    pub(crate) async fn for_target_rows(
        &mut self,
        template: &Template,
        rows: Vec<Row>,
    ) -> DbResult<Vec<Row>> {
        let mut returned = Vec::new();
        for (sql, parameters) in template.pieces(rows, self.max_statement_bytes()) {
            returned.extend(self.query(&sql, parameters).await?);
        }
        Ok(returned)
    }

    /// Runs `template` over all of `rows`, and returns how many rows its pieces matched.
    pub(crate) async fn count_for_rows(&mut self, template: &Template, rows: Vec<Row>) -> DbResult<u64> {
        let mut matched = 0;
        for (sql, parameters) in template.pieces(rows, self.max_statement_bytes()) {
            matched += self.call(&sql, parameters).await?.matched;
        }
        Ok(matched)
    }

    fn max_statement_bytes(&self) -> usize {
        self.driver.as_ref().map_or(usize::MAX, |driver| driver.max_statement_bytes())
    }

    /// The table as it is now.
    pub(crate) async fn shape(&mut self, table: &str) -> DbResult<Arc<Table>> {
        let name = TableName::new(table);
        let definition = drive!(self, definition(&name))?;
        if let Some((_, shape)) = self.shapes.get(table).filter(|(known, _)| *known == definition) {
            return Ok(Arc::clone(shape));
        }
        let shape = Arc::new(drive!(self, describe(&name, &definition))?);
        self.shapes.insert(table.to_owned(), (definition, Arc::clone(&shape)));
        Ok(shape)
    }

    /// Keeps the driver unless the database is unavailable: after a failover the name leads elsewhere.
    fn settle<T>(&mut self, driver: Box<dyn Driver>, result: Option<DbResult<T>>) -> DbResult<T> {
        match result {
            None => Err(self.unavailable(&format!("no answer in {} s", self.patience.as_secs()))),
            Some(Err(error)) if error.kind == Kind::Unavailable => Err(self.unavailable(&error.message)),
            Some(result) => {
                self.driver = Some(driver);
                result
            }
        }
    }

    fn unavailable(&self, why: &str) -> DbError {
        Kind::Unavailable.error(format!("the store at {} is unavailable: {why}", self.address))
    }
}
