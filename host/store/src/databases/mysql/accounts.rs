//! MySQL's users and privileges.

use async_trait::async_trait;
use keylane_core::sql::Row;

use super::DIALECT;
use crate::error::{DbResult, Kind};
use crate::guard::sql::Accounts;
use crate::session::Session;

pub(super) struct MysqlAccounts;

#[async_trait]
impl Accounts for MysqlAccounts {
    async fn grantee(&self, session: &mut Session) -> DbResult<String> {
        let account = session.query_one("SELECT CURRENT_USER()", Row::new()).await?.text()?;
        let (name, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(format!("{}@{}", DIALECT.quoted(name), DIALECT.quoted(host)))
    }

    /// MySQL checks the ALTER privilege only when it runs a statement. This one fails either way, because there is no
    /// such column.
    async fn missing_to_alter(&self, session: &mut Session, table: &str) -> DbResult<Option<String>> {
        match session.script(&format!("ALTER TABLE {table} DROP keylane_no_column")).await {
            Err(error) if error.kind == Kind::AccessDenied => Ok(Some(format!("ALTER for {table}"))),
            Err(error) if error.kind.is_outage() => Err(error),
            _ => Ok(None),
        }
    }

    async fn select_namespace(&self, session: &mut Session) -> DbResult<Option<String>> {
        let database = session.query_one("SELECT DATABASE()", Row::new()).await?.text()?;
        Ok(Some(format!("USE {}", DIALECT.quoted(&database))))
    }

    fn new_tables_need_grants(&self) -> bool {
        false
    }
}
