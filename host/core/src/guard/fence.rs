//! Fences: the numbers by which a target refuses a request that arrives late.

/// The number that a record is sent with to a fenced target. The target keeps each key's highest fence. It refuses a
/// lower one, and accepts an equal one.
///
/// Each record that the guard admits gets a higher fence than the key's last. So a tuple, a timestamp and a log
/// position all become one number. A fence is always committed before it is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub u64);

impl Fence {
    /// The highest integer that Lua and JavaScript keep exact.
    pub const MAX: Self = Self((1 << 53) - 1);

    /// One key that another writer has pushed toward the end must not use up the fences of all others. That key's
    /// target still refuses a fence that is too low.
    const MAX_FLOOR: Self = Self(Self::MAX.0 - (1 << 40));

    /// The next fence of a key. It is above the key's `last` one, the pipeline's `floor` and the number that the
    /// target has `refused` it with. It is also no lower than the store's clock in microseconds, so it passes the
    /// numbers that other writers leave, such as offsets and counters.
    ///
    /// The error is for a record that must be held.
    pub(super) fn next(
        last: Option<Self>,
        floor: Self,
        refused: Option<Self>,
        now_ms: i64,
    ) -> Result<Self, String> {
        let floor = floor.min(Self::MAX_FLOOR);
        let Self(highest) = last.max(refused).map_or(floor, |highest| highest.max(floor));
        let clock = u64::try_from(now_ms).unwrap_or(0).saturating_mul(1_000);
        let next = Self(highest.saturating_add(1).max(clock));
        if next > Self::MAX {
            return Err(format!(
                "the target has the number {highest} for this key, and keylane's fences end at {}. Remove the key from \
                 the target",
                Self::MAX.0
            ));
        }
        Ok(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fence_passes_the_last_one_the_floor_and_a_refusal_and_keeps_up_with_the_clock() {
        let next = |last: Option<u64>, floor, refused: Option<u64>| {
            Fence::next(last.map(Fence), Fence(floor), refused.map(Fence), 5).ok().map(|fence| fence.0)
        };
        assert_eq!(next(None, 0, None), Some(5_000));
        assert_eq!(next(Some(5_000), 0, None), Some(5_001));
        assert_eq!(next(Some(5_000), 7_000, None), Some(7_001));
        assert_eq!(next(Some(5_000), 7_000, Some(9_000)), Some(9_001));
        assert_eq!(next(None, 0, Some(Fence::MAX.0 - 1)), Some(Fence::MAX.0));
        assert_eq!(next(None, Fence::MAX.0, None), Some(Fence::MAX_FLOOR.0 + 1));
        assert_eq!([next(None, 0, Some(Fence::MAX.0)), next(None, 0, Some(u64::MAX))], [None, None]);
    }
}
