//! What has become of a call's records. A record that is not listed is done.

use keylane_sdk::{Failure, RecordFailure};

#[derive(Default)]
pub struct Report {
    pub failures: Vec<RecordFailure>,
    /// Each record's position in the call, and the higher version that its document has.
    pub refusals: Vec<(u32, u64)>,
    /// The failure of a whole request. The call sends nothing after it.
    halt: Option<Failure>,
}

impl Report {
    pub fn fail(&mut self, position: u32, failure: Failure) {
        self.failures.push(RecordFailure { index: position, failure });
    }

    /// Makes a request, unless an earlier one has failed. A rejection is about its records alone.
    pub fn request<T>(&mut self, send: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let result = self.halt.clone().map_or_else(send, Err);
        if let Err(failure @ (Failure::Retry(_) | Failure::Fatal(_))) = &result {
            self.halt = Some(failure.clone());
        }
        result
    }
}
