//! The store: guard rows, receipts, held records and the plugin's SQL, on MySQL, MariaDB, PostgreSQL and SQLite.
//!
//! A store only locks, reads and writes rows; `keylane_core::guard` decides. A worker owns one
//! [`Connection`], and runs each batch in one [`Transaction`].

mod address;
mod cells;
mod connection;
mod dialect;
mod driver;
mod error;
mod guard_rows;
mod held;
mod migration;
mod mysql;
mod new_keys;
mod offsets;
mod packed;
mod pipelines;
mod postgres;
mod receipts;
mod resets;
mod seed;
mod sqlite;
mod statement;
mod table_name;
mod tables;
mod target;
mod tls;
mod transaction;

pub use address::Address;
pub use connection::{Access, Connection};
pub use held::{HeldFilter, HeldRow, HeldSummary, KeyState, Order};
pub use migration::{FORMAT, Migration};
pub use offsets::SavedOffset;
pub use pipelines::Registration;
pub use seed::{Cursor, SeedSource};
pub use tables::{DueRows, HeldRows, Offsets, Pipelines, Receipts, Schema, Seeds};
pub use transaction::Transaction;

/// The same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
