//! How stored values are compared with expected values.

impl crate::target::compare::CompareSql for super::target::SqliteTarget {}
