//! Failures, typed by their cause.
//!
//! Code that meets an error names its [`Cause`]. Only `policy.rs` decides what happens next, and what
//! advice the operator gets.

mod backoff;
mod cause;
mod policy;
mod search;

use std::fmt;

pub(crate) use self::backoff::delay;
pub use self::backoff::{MAX_BACKOFF, MAX_DELAY, backoff};
pub use self::cause::Cause;
pub use self::policy::Action;
pub use self::search::{Refusal, Search};

/// Something that went wrong. It is displayed as its message, followed by the advice for its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: Cause,
    /// What failed, and where. It is for people: code decides by `cause` or by [`Failure::action`].
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub fn action(&self) -> Action {
        policy::policy(&self.cause).action
    }

    /// Whether the same work may succeed later, with no record at fault and no change by the operator.
    pub fn is_transient(&self) -> bool {
        matches!(self.action(), Action::RunAgain | Action::Wait { .. })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)?;
        match policy::policy(&self.cause).advice {
            Some(advice) if self.message.contains('\n') => write!(formatter, "\n{advice}"),
            Some(advice) => write!(formatter, "; {advice}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}

/// A failure, and the index of the entry that caused it, if that is known.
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
