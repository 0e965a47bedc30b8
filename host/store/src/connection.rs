//! A connection that opens when it is needed, and gives up on a database that doesn't answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use keylane_core::sql::{Row, Table};

use crate::address::{Address, Place};
use crate::dialect::Dialect;
use crate::driver::{Answer, Driver, Privilege};
use crate::error::{DbError, DbResult, Kind};
use crate::mysql::Mysql;
use crate::new_keys::NewKeys;
use crate::postgres::Postgres;
use crate::sqlite::Sqlite;
use crate::statement::Template;
use crate::table_name::TableName;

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
    pub(crate) new_keys: NewKeys,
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
        Self { address, access, patience, driver: None, shapes: HashMap::new(), new_keys: NewKeys::default() }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.address.dialect()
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
            // MariaDB, and a MySQL user that REQUIREs it, refuse plain text just as they do a wrong password.
            let signs = ["no encryption", "SSL off", "SSL required", "(error 3159)", "(error 1045)"];
            let may_want_tls =
                self.address.is_plain() && signs.iter().any(|sign| error.message.contains(sign));
            let hint = if may_want_tls {
                "; if the server wants TLS, add sslmode=verify-full to the URL"
            } else {
                ""
            };
            error
                .kind
                .error(format!("can't connect to the store at {}: {}{hint}", self.address, error.message))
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
                Place::Mysql(options, tls) => Box::new(Mysql::open(options, &tls, patience).await?),
                Place::Postgres(config, tls) => Box::new(Postgres::open(*config, &tls, patience).await?),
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

    /// Runs `template` over all of `rows`, and returns what its pieces returned.
    pub(crate) async fn for_rows(&mut self, template: &Template, rows: Vec<Row>) -> DbResult<Vec<Row>> {
        Ok(self.call_for_rows(template, rows).await?.rows.rows)
    }

    pub(crate) async fn call_for_rows(&mut self, template: &Template, rows: Vec<Row>) -> DbResult<Answer> {
        let limits = self.driver.as_ref().map_or(template.limits(), |driver| driver.piece_limits(template));
        let mut all = Answer::default();
        for piece in template.pieces(rows, limits) {
            let Answer { rows, matched, .. } = drive!(self, call_for_rows(template, piece))?;
            all.rows.rows.extend(rows.rows);
            all.matched += matched;
        }
        Ok(all)
    }

    /// Fails, naming those that are missing, unless the user has all of `privileges`.
    pub(crate) async fn require(&mut self, privileges: &[Privilege], table: &TableName) -> DbResult<()> {
        match self.missing(privileges, table).await? {
            None => Ok(()),
            Some(missing) => {
                Err(Kind::Setup
                    .error(format!("the store's user is denied the privilege {missing} for {table}")))
            }
        }
    }

    /// The names of those of `privileges` that the user lacks, if there are any.
    pub(crate) async fn missing(
        &mut self,
        privileges: &[Privilege],
        table: &TableName,
    ) -> DbResult<Option<String>> {
        let mut missing = Vec::new();
        for &privilege in privileges {
            if !drive!(self, permits(table, privilege))? {
                missing.push(privilege.name());
            }
        }
        Ok((!missing.is_empty()).then(|| missing.join(", ")))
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
