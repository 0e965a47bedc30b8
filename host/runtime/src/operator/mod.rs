//! What an operator is told of held records and keys, and may do with them. Commands and the page share it.

pub mod advice;
pub mod command;
pub mod criteria;
mod error_pattern;
pub mod explanation;
pub mod message;
pub mod plan;
pub mod selection;
pub mod summary;
