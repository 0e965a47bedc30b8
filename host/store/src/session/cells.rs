//! Reads the cells of a result row from left to right. A cell of the wrong type is an error.

use keylane_core::sql::{Row, Value};

use crate::error::{DbError, DbResult, Kind};

#[derive(Default)]
pub(crate) struct Cells(std::vec::IntoIter<Value>);

impl Cells {
    pub fn new(row: Row) -> Self {
        Self(row.into_iter())
    }

    /// Reads the next cell with `read`, unless it is NULL.
    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> DbResult<T>) -> DbResult<Option<T>> {
        if self.0.as_slice().first() == Some(&Value::Null) {
            self.0.next();
            return Ok(None);
        }
        read(self).map(Some)
    }

    pub fn integer<T: TryFrom<i64>>(&mut self) -> DbResult<T> {
        match self.0.next() {
            Some(Value::Integer(number)) => number.try_into().map_err(|_| damaged("number")),
            _ => Err(damaged("number")),
        }
    }

    pub fn flag(&mut self) -> DbResult<bool> {
        match self.0.next() {
            Some(Value::Boolean(flag)) => Ok(flag),
            Some(Value::Integer(number)) => Ok(number != 0),
            _ => Err(damaged("flag")),
        }
    }

    /// Reads the name of one of an enum's variants.
    pub fn named<T>(&mut self, from_name: fn(&str) -> Option<T>) -> DbResult<T> {
        from_name(&self.text()?).ok_or_else(|| damaged("name"))
    }

    pub fn bytes(&mut self) -> DbResult<Vec<u8>> {
        match self.0.next() {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            Some(Value::Text(text)) => Ok(text.into_bytes()),
            _ => Err(damaged("string")),
        }
    }

    pub fn array<const N: usize>(&mut self) -> DbResult<[u8; N]> {
        self.bytes()?.try_into().map_err(|_| damaged("digest"))
    }

    pub fn text(&mut self) -> DbResult<String> {
        String::from_utf8(self.bytes()?).map_err(|_| damaged("text"))
    }
}

pub(crate) fn damaged(what: &str) -> DbError {
    Kind::Setup.error(format!("the store has a {what} that keylane didn't write; were its tables edited?"))
}
