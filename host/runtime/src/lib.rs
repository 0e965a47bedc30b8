//! keylane's runtime: it loads pipelines, and runs them against Kafka, a store and a plugin.

pub mod admin;
pub mod decoding;
pub mod fleet;
mod gathering;
pub mod input;
pub mod kafka;
mod metrics;
pub mod migration;
pub mod monitor;
pub mod operator;
pub mod pipeline;
pub mod progress;
mod queue;
pub mod registry;
mod waits;
mod warnings;
