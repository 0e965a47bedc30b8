//! What an operator is told of held records and keys, and may do with them. Commands and the page share it.

pub mod action;
pub mod advice;
pub mod explanation;
