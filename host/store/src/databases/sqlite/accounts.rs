//! SQLite has no users, so no privilege is ever missing.

use async_trait::async_trait;

use crate::error::{DbResult, Kind};
use crate::guard::sql::Accounts;
use crate::session::Session;

pub(super) struct NoAccounts;

#[async_trait]
impl Accounts for NoAccounts {
    async fn grantee(&self, _: &mut Session) -> DbResult<String> {
        Err(Kind::Setup.error("SQLite has no users"))
    }

    async fn missing_to_alter(&self, _: &mut Session, _: &str) -> DbResult<Option<String>> {
        Ok(None)
    }

    async fn select_namespace(&self, _: &mut Session) -> DbResult<Option<String>> {
        Ok(None)
    }

    fn new_tables_need_grants(&self) -> bool {
        false
    }
}
