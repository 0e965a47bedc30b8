//! Compares the rows of a user's table with the rows that it should have.

pub(crate) trait CompareSql {}
