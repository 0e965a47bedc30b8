//! Reporting failures.

use crate::{Failure, Record, RecordFailure, Retry};

/// The records that failed, or one failure for the whole batch. An empty list means success.
pub type Written = Result<Vec<RecordFailure>, Failure>;

/// Calls `apply` on every record in order, and collects the failures.
pub fn each<'a>(batch: &'a [Record], mut apply: impl FnMut(&'a Record) -> Result<(), Failure>) -> Written {
    let failed = |(index, record)| apply(record).err().map(|failure| RecordFailure { index, failure });
    Ok((0..).zip(batch).filter_map(failed).collect())
}

impl Failure {
    /// Asks the host to retry this record later. Only this record's key waits.
    pub fn retry(message: impl Into<String>) -> Self {
        Self::Retry(Retry { message: message.into(), after_ms: None, all: false })
    }
}

/// `?` on a message rejects the record. For an error from `sql`, the host decides by the real cause.
impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Reject(message)
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        Self::Reject(message.to_owned())
    }
}
