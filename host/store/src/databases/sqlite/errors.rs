//! What SQLite's error codes mean.

use rusqlite::{ErrorCode, ffi};

use crate::error::{DbError, Kind};

impl From<rusqlite::Error> for DbError {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error), msg),
            other => (other.sqlite_error().copied(), other.to_string()),
        };
        let kind = match code.map(|code| (code.code, code.extended_code.get())) {
            Some((_, ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY)) => Kind::Duplicate,
            Some((_, ffi::SQLITE_CONSTRAINT_FOREIGNKEY)) => Kind::Reference,
            Some((ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig, _)) => {
                Kind::Data
            }
            Some((
                ErrorCode::DatabaseBusy
                | ErrorCode::DatabaseLocked
                | ErrorCode::DiskFull
                | ErrorCode::OperationInterrupted
                | ErrorCode::OutOfMemory
                | ErrorCode::SystemIoFailure,
                _,
            )) => Kind::Unavailable,
            _ if message.starts_with("no such table") => Kind::NoTable,
            _ => Kind::Setup,
        };
        kind.error(message)
    }
}
