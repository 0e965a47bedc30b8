//! The databases that keylane supports. No code outside this folder depends on which database is in use.

mod mysql;
mod postgres;
mod sqlite;
#[cfg(test)]
mod tests;

use crate::database::Database;

pub(crate) static ALL: &[&Database] = &[&mysql::DATABASE, &postgres::DATABASE, &sqlite::DATABASE];
