//! keylane's database access. A worker owns one [`Connection`], and runs each batch in one [`Transaction`].
//!
//! | folder | job | imports |
//! | --- | --- | --- |
//! | `session/` | Runs SQL on a connection, with timeouts. Defines what a driver must do. | |
//! | `guard/` | keylane's own tables. It only locks, reads and writes: `keylane_core::guard` decides. | `session` |
//! | `target/` | The user's tables, which a plugin reads and writes. | `session` |
//! | `ddl/` | Creates and alters the user's tables. | `session`, `target` |
//! | `databases/` | One folder for each database, with its driver and its SQL. | all four |
//!
//! To add a database, add a folder that defines a `Database` (see `database.rs`), and list it in `databases/mod.rs`.

mod address;
mod connection;
mod database;
mod databases;
mod ddl;
mod error;
mod guard;
mod session;
mod target;
mod tls;

pub use address::Address;
pub use connection::{Connection, Transaction};
pub use ddl::TableDraft;
pub use guard::{
    Checked, Controls, Cursor, DueRows, FORMAT, Forgetting, GapProgress, HeldFilter, HeldRow, HeldRows,
    HeldSummary, Instances, KeyState, ListPosition, Migration, Offsets, OpenClaim, PRUNE_ROWS, PendingKeys,
    Pipelines, Receipts, Registration, ResetOffset, SavedBinding, SavedOffset, SavedRule, Schema, SeedSource,
    Seeds, SeenInstance,
};
pub use session::Access;
