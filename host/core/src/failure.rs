//! The ways in which a transaction fails. [`Batch::failed`](crate::Batch::failed) decides what follows.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The transaction lost a race with another writer, and is simply run again.
    #[error("{0}")]
    Race(String),
    /// Nothing can go on for now. The pipeline waits, without end.
    #[error("{why}")]
    Outage { why: String, after: Option<Duration> },
    /// One record can't go on for now. Its key waits, without end.
    #[error("{why}")]
    Retry { why: String, after: Option<Duration> },
    /// A trap, or a violated constraint that another key's write may cure: worth `errors.attempts`.
    #[error("{0}")]
    Doubtful(String),
    /// One record is bad.
    #[error("{0}")]
    Reject(String),
    /// The set-up is wrong.
    #[error("{0}")]
    Fatal(String),
}

/// A failure, and which of the judged entries caused it, if that is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryFailure {
    pub entry: Option<usize>,
    pub failure: Failure,
}

impl From<Failure> for Vec<EntryFailure> {
    fn from(failure: Failure) -> Self {
        vec![EntryFailure { entry: None, failure }]
    }
}

/// The longest wait between two tries, unless a plugin asks for a longer one.
pub const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// The longest wait that a plugin can ask for.
pub const MAX_DELAY: Duration = Duration::from_secs(3_600);

/// How long to wait after `failures` in a row: a quarter of a second, doubling.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(250)
        .saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)))
        .min(MAX_BACKOFF)
}

/// The wait that was `asked` for, within limits, or else the backoff.
pub(crate) fn delay(asked: Option<Duration>, failures: u32) -> Duration {
    asked.map_or_else(|| backoff(failures), |asked| asked.clamp(Duration::from_millis(1), MAX_DELAY))
}
