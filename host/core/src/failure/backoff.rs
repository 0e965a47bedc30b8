//! How long to wait between two attempts.

use std::time::Duration;

/// The longest wait between two attempts, unless a plugin asks for a longer wait.
pub const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// The longest wait that a plugin can ask for.
pub const MAX_DELAY: Duration = Duration::from_secs(3_600);

/// How long to wait after `failures` consecutive failures: a quarter of a second, doubled each time.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(250)
        .saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)))
        .min(MAX_BACKOFF)
}

/// The wait that a plugin `asked` for, within limits, or else the backoff.
pub(crate) fn delay(asked: Option<Duration>, failures: u32) -> Duration {
    asked.map_or_else(|| backoff(failures), |asked| asked.clamp(Duration::from_millis(1), MAX_DELAY))
}
