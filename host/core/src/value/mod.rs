//! Decoded values: JSON that keeps its numbers exact, and the logical types that a schema adds.

pub mod data_type;
pub mod json;
pub mod moment;
pub mod number;
pub mod pattern;
pub mod types;
