//! What all structured writes have in common: rows, a key, and a version that protects newer rows.

use crate::sql::{Request, Row};

impl Request {
    /// The column of each value in a row. Empty unless the request is a write.
    pub fn columns(&self) -> Vec<&String> {
        match self {
            Self::Insert { columns, .. } | Self::Upsert { columns, .. } | Self::Update { columns, .. } => {
                columns.iter().collect()
            }
            Self::Delete { key, version, .. } => key.iter().chain(version).collect(),
            Self::SoftDelete { column, key, version, .. } => {
                [column].into_iter().chain(key).chain(version).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The columns that rows are matched on, and those of the version.
    pub fn key_and_version(&self) -> (&[String], &[String]) {
        match self {
            Self::Upsert { key, version, .. }
            | Self::Update { key, version, .. }
            | Self::Delete { key, version, .. }
            | Self::SoftDelete { key, version, .. } => (key, version),
            _ => (&[], &[]),
        }
    }

    /// A write's rows, and the list that ends with the name of their last column.
    pub fn rows_mut(&mut self) -> Option<(&mut Vec<Row>, &mut Vec<String>)> {
        match self {
            Self::Insert { rows, columns, .. }
            | Self::Upsert { rows, columns, .. }
            | Self::Update { rows, columns, .. } => Some((rows, columns)),
            Self::Delete { rows, version, .. } | Self::SoftDelete { rows, version, .. } => {
                Some((rows, version))
            }
            _ => None,
        }
    }

    /// Compares only the first `parts` of the version.
    pub fn truncate_version(&mut self, parts: usize) {
        match self {
            Self::Upsert { version, .. } | Self::Update { version, .. } => version.truncate(parts),
            Self::Delete { version, rows, .. } | Self::SoftDelete { version, rows, .. } => {
                let unused = version.len().saturating_sub(parts);
                version.truncate(parts);
                rows.iter_mut().for_each(|row| row.truncate(row.len().saturating_sub(unused)));
            }
            _ => {}
        }
    }
}
