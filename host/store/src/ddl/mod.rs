//! Creates and alters the user's tables. `keylane_core::schema` decides what to change, and each database's [`DdlSql`]
//! writes the statements.
//!
//! MySQL commits a transaction before any DDL, which would commit the guard's rows without their effects. So there are
//! two steps. In a batch's transaction, `check.rs` finds that a table must change, and fails the batch. After the
//! rollback, `change.rs` makes the change on another connection, and the batch runs again.

mod change;
mod check;
mod sql;

pub(crate) use self::change::{change_tables, count_tables};
pub(crate) use self::check::DdlState;
pub use self::sql::TableDraft;
pub(crate) use self::sql::{AlteredTable, DdlSql};
