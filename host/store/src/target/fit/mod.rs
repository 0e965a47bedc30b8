//! Fits a value to a column exactly, or returns the reason that it does not fit.
//!
//! Databases guess: one rounds 1.5 into an integer, one reads the number 20412 as a date in 2002, and one stores
//! anything. Of the errors that a database raises by itself, only the common ones are checked here, as [`Bounds`].
//!
//! This folder has the [`Rule`]s for the usual types. Each database chooses among them, and adds its own types.

mod bounds;
mod calendar;
mod clock;
mod floats;
pub(crate) mod geometry;
mod numbers;
mod rule;
mod text;
pub(crate) mod wkb;

use keylane_core::sql::Value;

pub(crate) use self::bounds::Bounds;
pub(crate) use self::calendar::{Calendar, utc};
pub(crate) use self::floats::Float;
pub(crate) use self::numbers::{Numbers, Whole, exact};
pub(crate) use self::rule::{Ranges, Rule, refuse_bare_number};
pub(crate) use self::text::{Limit, into_text, too_long};

/// Fits values to one column. It is built once for all rows of a statement, and is never given NULL.
pub(crate) trait Fit: Send + Sync {
    fn fit(&self, value: Value) -> Result<Value, String>;

    /// Fits a value that rows are matched on. Two different keys must stay different.
    fn fit_key(&self, value: Value) -> Result<Value, String>;

    /// Whether the column stores text as given, unlike an enum, which stores a label's number.
    fn keeps_spelling(&self) -> bool;
}

/// The first number in brackets in a type such as `varchar(20)`.
pub(crate) fn type_size(sql_type: &str) -> Option<u32> {
    sql_type.split(['(', ')']).nth(1)?.parse().ok()
}
