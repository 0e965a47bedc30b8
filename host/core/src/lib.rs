//! keylane's rules, as pure functions and state machines: no I/O, no async and no clock.
//!
//! The folders follow a record's path, and each imports only those before it:
//!
//! 1. [`value`]: decoded JSON, exact numbers and logical types.
//! 2. [`record`]: a Kafka message, and the records in it.
//! 3. [`contract`]: finds each record's key and version.
//! 4. [`transform`]: the steps that change a record before its contract reads it.
//! 5. [`guard`]: decides whether a record is applied, skipped or held.
//! 6. [`engine`]: queues records by key, hands out batches, retries, and tracks offsets.

pub mod binding;
pub mod contract;
pub mod control;
pub mod engine;
pub mod failure;
pub mod guard;
pub mod record;
pub mod schema;
pub mod secret;
pub mod sql;
pub mod text;
pub mod transform;
pub mod value;
pub mod verify;
pub mod wanted_table;
mod writes;
pub mod zones;

#[cfg(any(test, feature = "testing"))]
pub mod fixtures;

pub use contract::Contract;
pub use failure::{Cause, Failure};
pub use guard::outcome::{Outcome, OutcomeCounts};
pub use record::Record;
pub use record::key::Key;
pub use record::message::{Log, LogId, Message, Offset};
pub use record::version::Version;
