//! Java's patterns. Each is translated so that it means the same, or else refused.

pub mod dates;
pub mod regex;
