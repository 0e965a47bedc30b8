//! keylane's rules, as pure functions and state machines: no I/O, no async and no clock.
//!
//! A [`Message`] is identified as a [`Record`] by the [`Contract`], waits in its key's lane in the
//! [`Backlog`], leaves in a [`Batch`], and is judged by the [`guard`].

pub mod audit;
pub mod backlog;
pub mod batch;
pub mod content;
pub mod context;
pub mod contract;
pub mod failure;
pub mod filter;
pub mod guard;
pub mod held;
pub mod identify;
pub mod json;
pub mod key;
mod lanes;
pub mod message;
mod named;
pub mod number;
pub mod offsets;
pub mod outcome;
mod pace;
pub mod position;
pub mod record;
pub mod selector;
pub mod sql;
mod streak;
mod subject;
pub mod text;
mod trouble;
pub mod types;
pub mod version;

#[cfg(test)]
mod fixtures;

pub use backlog::Backlog;
pub use batch::Batch;
pub use contract::Contract;
pub use failure::Failure;
pub use key::Key;
pub use message::{Log, LogId, Message, Offset};
pub use outcome::{Outcome, Tally};
pub use record::Record;
pub use version::Version;
