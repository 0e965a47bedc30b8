//! Creating and altering the user's tables, outside any batch's transaction.

use keylane_core::Failure;
use keylane_core::contract::Grants;
use keylane_core::schema::SchemaLimits;

use super::Connection;
use crate::ddl::{self, TableDraft};
use crate::error::DbError;
use crate::session::{OpenTransaction, Privilege};

impl Connection {
    /// Whether the last transaction has failed because a table must be created or altered.
    pub fn has_tables_to_change(&self) -> bool {
        self.ddl.pending.is_some()
    }

    /// Makes the changes that the last transaction needs, if any. `needs` are those of the plugin's contract.
    pub async fn change_tables(&mut self, needs: &Grants, limits: SchemaLimits) -> Result<(), Failure> {
        ddl::change_tables(self.database.ddl, self.session.another(), &mut self.ddl, needs, limits).await
    }

    /// A draft that starts from the table as it is now. It changes nothing.
    pub async fn draft(&mut self, table: &str) -> Result<TableDraft, Failure> {
        let mut transaction = OpenTransaction::begin_with(&mut self.session, "BEGIN").await?;
        let draft = TableDraft::read(transaction.session(), self.database.ddl, table).await;
        transaction.rollback().await;
        draft.map_err(DbError::on_target)
    }

    /// How many tables in `schema`, or in the default one, have names that `needs` may allow.
    pub async fn count_tables(&mut self, schema: Option<&str>, needs: &Grants) -> Result<usize, Failure> {
        self.session.connect().await?;
        Ok(ddl::count_tables(self.database.ddl, &mut self.session, schema, needs).await?)
    }

    /// False if the user is known to lack the privilege to create `table`. Only the default schema is checked.
    pub async fn may_create(&mut self, table: &str) -> Result<bool, Failure> {
        let table = self.session.dialect.table(table);
        self.session.connect().await?;
        Ok(table.schema.is_some()
            || self.session.missing_privileges(&[Privilege::Create], &table).await?.is_empty())
    }
}
