//! Lets a test shorten the long waits on which no guarantee depends.

use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

/// `wait`, or in a debug build that divided by `KEYLANE_TEST_SPEEDUP`.
pub fn scaled(wait: Duration) -> Duration {
    static SPEEDUP: LazyLock<Option<NonZeroU32>> =
        LazyLock::new(|| std::env::var("KEYLANE_TEST_SPEEDUP").ok()?.parse().ok());
    match *SPEEDUP {
        Some(speedup) if cfg!(debug_assertions) => wait / speedup.get(),
        _ => wait,
    }
}
