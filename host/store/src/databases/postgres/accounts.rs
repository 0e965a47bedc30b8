//! PostgreSQL's roles and privileges.

use async_trait::async_trait;
use keylane_core::sql::Row;

use super::DIALECT;
use crate::error::DbResult;
use crate::guard::sql::Accounts;
use crate::session::Session;

pub(super) struct PostgresAccounts;

#[async_trait]
impl Accounts for PostgresAccounts {
    async fn grantee(&self, session: &mut Session) -> DbResult<String> {
        Ok(DIALECT.quoted(&session.query_one("SELECT current_user::text", Row::new()).await?.text()?))
    }

    async fn missing_to_alter(&self, session: &mut Session, table: &str) -> DbResult<Option<String>> {
        let sql =
            "SELECT 1 FROM pg_class WHERE oid = to_regclass($1::text) AND pg_has_role(relowner, 'USAGE')";
        let is_owner = session.query_row(sql, vec![table.into()]).await?.is_some();
        Ok((!is_owner).then(|| format!("ownership of {table}")))
    }

    async fn select_namespace(&self, session: &mut Session) -> DbResult<Option<String>> {
        let sql = "SELECT COALESCE((SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                                    WHERE pg_class.oid = to_regclass('keylane_schema')), current_schema())::text";
        let schema = session.query_one(sql, Row::new()).await?.text()?;
        Ok(Some(format!("SET search_path = {}", DIALECT.quoted(&schema))))
    }

    /// A table belongs to the role that creates it.
    fn new_tables_need_grants(&self) -> bool {
        true
    }
}
