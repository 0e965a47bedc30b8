//! `limits.rate`: a token bucket, kept as the time at which the next record may go.

use std::time::Duration;

/// The most unused time that the bucket saves up.
const BURST: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct RateLimiter {
    /// The time between two records. Zero means no limit.
    interval: Duration,
    next: Duration,
}

impl RateLimiter {
    pub fn new(interval: Duration) -> Self {
        Self { interval, next: Duration::ZERO }
    }

    pub fn next(&self) -> Duration {
        self.next
    }

    /// How many records may go now.
    pub fn allowance(&self, now: Duration) -> usize {
        let Some(unused) = now.checked_sub(self.next) else { return 0 };
        unused
            .min(BURST)
            .as_nanos()
            .checked_div(self.interval.as_nanos())
            .map_or(usize::MAX, |more| 1 + more as usize)
    }

    pub fn charge(&mut self, now: Duration, records: usize) {
        self.next = self.next.max(now.saturating_sub(BURST)).saturating_add(self.time_of(records));
    }

    /// Takes back the charge for records that never reached the plugin.
    pub fn refund(&mut self, records: usize) {
        self.next = self.next.saturating_sub(self.time_of(records));
    }

    fn time_of(&self, records: usize) -> Duration {
        self.interval.saturating_mul(records.try_into().unwrap_or(u32::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_has_more_than_the_rate_and_a_burst_however_long_the_quiet_before() {
        for rate in [1, 7, 5_000] {
            let mut limiter = RateLimiter::new(Duration::from_secs(1) / rate);
            let mut sent = 0;
            for now in (60_000..70_000).step_by(13).map(Duration::from_millis) {
                let allowed = limiter.allowance(now);
                limiter.charge(now, allowed);
                sent += allowed as u32;
            }
            assert!((10 * rate..=10 * rate + rate / 10 + 1).contains(&sent), "{sent} at {rate}");
        }
    }
}
