//! The engine: everything between reading a record and committing its offset.

pub mod backlog;
pub mod batch;
mod consecutive_failures;
mod lanes;
pub mod offsets;
mod rate_limiter;
mod retry_state;
