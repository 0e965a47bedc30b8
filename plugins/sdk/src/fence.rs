//! Fences, for a plugin whose contract is [`fenced`](crate::Contract::fenced).
//!
//! The target keeps each key's highest fence. It refuses a lower one and accepts an equal one, in one atomic step with
//! the write. So a request that arrives late changes nothing.
//!
//! ```no_run
//! # use keylane_sdk::fence::{self, Outcome};
//! # use keylane_sdk::{Failure, Record, Written, http};
//! # fn put(record: &Record, fence: u64) -> Result<http::Response<Vec<u8>>, Failure> { Err("".into()) }
//! # fn fence_in(response: &http::Response<Vec<u8>>) -> Result<u64, Failure> { Ok(0) }
//! # fn write(batch: &[Record]) -> Written {
//! fence::each(batch, |record, fence| {
//!     let response = put(record, fence)?;
//!     if response.status() == http::StatusCode::PRECONDITION_FAILED {
//!         return Ok(Outcome::Refused { found: fence_in(&response)? });
//!     }
//!     http::check(&response).map(|()| Outcome::Done)
//! })
//! # }
//! ```

use std::time::Duration;

use crate::bindings::keylane::sink1_1_0::fence as host;
pub use crate::bindings::keylane::sink1_1_0::fence::{fences, refused};
use crate::{Failure, Record, RecordFailure, Written};

/// What the target did with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has the record's effect.
    Done,
    /// It changed nothing, because the key has a higher fence.
    Refused {
        /// The key's fence in the target.
        found: u64,
    },
}

/// Calls `apply` on every record and its fence, in order. Reports the refusals, and collects the failures.
///
/// A plugin that sends a whole batch in one request uses [`fences`] and [`refused`] instead.
pub fn each<'a>(
    batch: &'a [Record],
    mut apply: impl FnMut(&'a Record, u64) -> Result<Outcome, Failure>,
) -> Written {
    let fences = fences();
    if fences.len() != batch.len() {
        return Err(Failure::Fatal(
            "`fence::each` needs the whole batch, and a contract that is `fenced`".into(),
        ));
    }
    let mut failures = Vec::new();
    for ((index, record), fence) in (0..).zip(batch).zip(fences) {
        match apply(record, fence) {
            Ok(Outcome::Done) => {}
            Ok(Outcome::Refused { found }) => refused(index, found),
            Err(failure) => failures.push(RecordFailure { index, failure }),
        }
    }
    Ok(failures)
}

/// How long the target must remember the fence of a key that is deleted or has expired: twice `limits.call_timeout`.
pub fn window() -> Duration {
    Duration::from_millis(host::window_ms())
}
