//! keylane's own tables. This code only locks, reads and writes rows: `keylane_core::guard` decides.
//!
//! Standard SQL is written here, next to its use. `sql.rs` lists the statements that each database writes itself.
//! Every transaction takes its locks in one order: the pipeline, then guard rows by key, then tickets, held rows
//! and receipts.

mod batch;
mod binding;
mod call_state;
mod claims;
mod controls;
mod details;
mod fence_floor;
mod forget_rules;
mod forgetting;
mod guard_rows;
mod guard_scan;
mod held_columns;
mod held_reads;
mod held_rows;
mod held_writes;
mod inspect;
mod instances;
mod migration;
mod new_keys;
mod offsets;
mod packed;
mod pipelines;
mod poller;
mod privileges;
mod queues;
mod receipts;
mod registration;
mod reset;
mod row_changes;
mod schema;
mod seeds;
pub(crate) mod sql;
mod table_claims;
mod tickets;
mod unread_rows;

pub(crate) use self::batch::Batch;
pub use self::binding::SavedBinding;
pub use self::claims::{OpenClaim, PendingKeys};
pub use self::controls::{Controls, ResetOffset};
pub(crate) use self::forget_rules::RuleCache;
pub use self::forget_rules::SavedRule;
pub use self::forgetting::Forgetting;
pub use self::held_rows::{HeldFilter, HeldRow, HeldRows, HeldSummary, KeyState, ListPosition};
pub use self::instances::{Instances, SeenInstance};
pub use self::migration::{Migration, Schema};
pub(crate) use self::new_keys::NewKeys;
pub use self::offsets::{Offsets, SavedOffset};
pub use self::pipelines::Pipelines;
pub use self::poller::DueRows;
pub use self::receipts::{PRUNE_ROWS, Receipts};
pub use self::registration::{Checked, Registration};
pub use self::row_changes::GapProgress;
pub use self::schema::FORMAT;
pub use self::seeds::{Cursor, SeedSource, Seeds};
use self::sql::GuardSql;
use crate::error::DbResult;
use crate::session::Session;

/// A session, and its database's statements for keylane's own tables.
pub(crate) struct GuardStore<'a> {
    pub session: &'a mut Session,
    pub sql: &'static GuardSql,
}

impl GuardStore<'_> {
    /// The store's clock, in milliseconds since 1970.
    async fn now(&mut self) -> DbResult<i64> {
        self.session.query_one(&format!("SELECT {}", self.sql.now), Vec::new()).await?.integer()
    }
}
