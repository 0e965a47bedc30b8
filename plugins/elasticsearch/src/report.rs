//! What has become of a call's records. A record that is not listed is done.

use keylane_sdk::{Failure, RecordFailure, Retry};

use crate::errors::for_all;

#[derive(Default)]
pub struct Report {
    pub failures: Vec<RecordFailure>,
    /// Each record's position in the call, and the higher version that its document has.
    pub refusals: Vec<(u32, u64)>,
    /// The failure of a whole request. The call sends nothing after it.
    halt: Option<Failure>,
    /// The server has just answered a [probe](crate::silence), so a request with no answer is its records' fault.
    pub blames_records: bool,
    /// Whether a request with records in it got no answer.
    pub is_unanswered: bool,
}

impl Report {
    pub fn fail(&mut self, position: u32, failure: Failure) {
        self.failures.push(RecordFailure { index: position, failure });
    }

    /// Makes a request, unless an earlier one has failed. A rejection is about its records alone.
    pub fn request<T>(&mut self, send: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let mut result = self.halt.clone().map_or_else(send, Err);
        // Every status that is worth a retry is the whole pipeline's already.
        if let Err(Failure::Retry(Retry { all: false, .. })) = result {
            self.is_unanswered = true;
            if !self.blames_records {
                result = result.map_err(for_all);
            }
        }
        if let Err(failure @ (Failure::Retry(_) | Failure::Fatal(_))) = &result {
            self.halt = Some(failure.clone());
        }
        result
    }
}
