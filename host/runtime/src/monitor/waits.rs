//! The known causes of no progress. While there is one, the pipeline is `waiting`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::warnings::Warnings;

/// Each part of a pipeline reports and ends its own wait. The state shows the cause of the first part in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waiter {
    /// The checks before a run.
    Start,
    /// The transactions.
    Workers,
    /// A statement that creates or alters a table.
    TableChange,
    /// The calls of an external plugin.
    Calls,
    /// The circuit breaker, while every call fails.
    Target,
    /// The decoder, which needs the schema registry.
    Decoder,
    HeldRowPoller,
    Consumer,
    /// The admin server's requests for the lag. They notice an outage while the consumer is blocked in a commit.
    LagPoller,
}

struct Wait {
    cause: String,
    expires_at: Option<Instant>,
}

#[derive(Default)]
pub struct Waits {
    current: Mutex<BTreeMap<Waiter, Wait>>,
    /// Cleared when the last wait ends, so that the next outage is logged at once.
    warnings: Warnings,
    /// Never cleared, because a rate limit may start and end a wait every second.
    call_warnings: Warnings,
}

impl Waits {
    /// Logs `cause`, and shows it until `waiter` has another cause or [ends](Self::end) the wait.
    pub fn report(&self, waiter: Waiter, cause: String) {
        self.insert(waiter, Wait { cause, expires_at: None });
    }

    /// Like [`report`](Self::report), but the wait also ends after `duration`. This is for work that may never be
    /// tried again, because its partition is revoked or an operator skips it.
    pub fn report_for(&self, waiter: Waiter, cause: String, duration: Duration) {
        self.insert(waiter, Wait { cause, expires_at: Instant::now().checked_add(duration) });
    }

    fn insert(&self, waiter: Waiter, wait: Wait) {
        let warnings = if waiter == Waiter::Calls { &self.call_warnings } else { &self.warnings };
        let mut current = self.current.lock();
        warnings.say(format!("waiting: {}", wait.cause));
        current.insert(waiter, wait);
    }

    pub fn end(&self, waiter: Waiter) {
        let mut current = self.current.lock();
        current.retain(|other, wait| *other != waiter && wait.is_current());
        if current.is_empty() && self.warnings.clear() {
            tracing::info!("the wait is over");
        }
    }

    /// Forgets the waits of a run that has ended.
    pub(super) fn clear(&self) {
        self.current.lock().clear();
        self.warnings.clear();
    }

    pub(super) fn cause(&self) -> Option<String> {
        self.current.lock().values().find(|wait| wait.is_current()).map(|wait| wait.cause.clone())
    }
}

impl Wait {
    fn is_current(&self) -> bool {
        self.expires_at.is_none_or(|expires_at| Instant::now() < expires_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_lasts_until_its_own_waiter_ends_it_or_it_expires() {
        let waits = Waits::default();
        waits.report(Waiter::Consumer, "no topic".into());
        waits.report_for(Waiter::Calls, "429".into(), Duration::from_secs(3_600));
        waits.report_for(Waiter::Workers, "expired".into(), Duration::ZERO);
        waits.end(Waiter::HeldRowPoller);
        assert_eq!(waits.cause().as_deref(), Some("429"));
        waits.end(Waiter::Calls);
        assert_eq!(waits.cause().as_deref(), Some("no topic"));
        waits.end(Waiter::Consumer);
        assert_eq!(waits.cause(), None);
    }
}
