//! Notices that retries of single keys have stalled the whole pipeline, as when another client has locked their rows.
//!
//! The engine retries each key by itself, and so sees no outage. One key that waits doesn't make a stall, unless its
//! records have filled the buffer.

use std::time::{Duration, Instant};

use keylane_core::Key;
use keylane_core::failure::{Action, EntryFailure};
use keylane_core::guard::Entry;
use parking_lot::Mutex;

/// How long transactions must keep failing, with no commit in between.
const STALLED_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Stall(Mutex<Option<FailedTransactions>>);

/// The transactions that have failed since the last commit.
struct FailedTransactions {
    since: Instant,
    first_key: Key,
    has_other_keys: bool,
}

impl Stall {
    pub fn committed(&self) {
        *self.0.lock() = None;
    }

    /// Notes a failed transaction, and returns the cause of the stall if there is one.
    pub fn failed(&self, entries: &[Entry], failures: &[EntryFailure], has_room: bool) -> Option<String> {
        let EntryFailure { failure, .. } =
            failures.iter().find(|failed| matches!(failed.failure.action(), Action::RetryKey { .. }))?;
        let mut keys = entries.iter().filter_map(|entry| entry.record.lane()).peekable();
        let first_key = (*keys.peek()?).clone();
        let mut state = self.0.lock();
        let failed = state.get_or_insert_with(|| FailedTransactions {
            since: Instant::now(),
            first_key,
            has_other_keys: false,
        });
        failed.has_other_keys |= keys.any(|key| *key != failed.first_key);
        (failed.since.elapsed() >= STALLED_AFTER && (failed.has_other_keys || !has_room))
            .then(|| format!("every transaction is failing: {failure}"))
    }
}
