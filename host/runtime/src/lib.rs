//! keylane's runtime: it loads pipelines, and runs them against Kafka, a store and a plugin.

pub mod admin;
mod clients;
pub mod control;
pub mod decoding;
pub mod definition;
pub mod delivery;
pub mod engine;
pub mod fleet;
pub mod forget;
pub mod kafka;
mod metrics;
pub mod migration;
pub mod monitor;
pub mod operator;
pub mod pipeline;
pub mod positions;
pub mod preview;
pub mod progress;
pub mod registry;
pub mod seed;
pub mod source;
pub mod tables;
pub mod validation;
pub mod verify;
mod waits;
mod warnings;
