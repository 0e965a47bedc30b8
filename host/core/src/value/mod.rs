//! Decoded values: JSON that keeps its numbers exact, and the logical types that a schema adds.

pub mod data_type;
pub mod json;
pub mod number;
pub mod types;
