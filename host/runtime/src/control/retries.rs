//! Tries an operator's change again while the store is busy or unavailable.

use std::time::{Duration, Instant};

use keylane_config::Config;
use keylane_core::Failure;
use keylane_core::failure::backoff;

/// A change waits for the pipeline's running transactions. The store gives up on a lock after 5 s, and ends the
/// transaction of a frozen instance only after `limits.call_timeout`. So a change is tried for this much longer.
const LOCK_GRACE: Duration = Duration::from_secs(15);

/// Awaits the expression `$change` until its result is final. An async closure would make the caller's future not `Send`.
macro_rules! with_retries {
    ($config:expr, $change:expr) => {{
        let mut attempts = $crate::control::retries::Attempts::new($config);
        loop {
            let result = $change.await;
            if let Some(result) = attempts.settle(result).await {
                break result;
            }
        }
    }};
}
pub(super) use with_retries;

/// The attempts at one change in the store.
pub(super) struct Attempts {
    deadline: Instant,
    failures: u32,
}

impl Attempts {
    pub fn new(config: &Config) -> Self {
        Self { deadline: Instant::now() + config.limits.call_timeout + LOCK_GRACE, failures: 0 }
    }

    /// `None` if the change must be tried again.
    pub async fn settle<T>(&mut self, result: Result<T, Failure>) -> Option<Result<T, Failure>> {
        match result {
            Err(failure) if failure.is_transient() && Instant::now() < self.deadline => {
                tracing::warn!("waiting: {failure}");
                self.failures += 1;
                tokio::time::sleep(backoff(self.failures)).await;
                None
            }
            result => Some(result),
        }
    }
}
