//! Fences: the numbers by which a target refuses a request that arrives late.

/// The number that a record is sent with to a fenced target. The target keeps each key's highest fence. It refuses a
/// lower one, and accepts an equal one.
///
/// Each record that the guard admits gets a higher fence than the key's last. So a tuple, a timestamp and a log
/// position all become one number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub u64);

impl Fence {
    /// The highest integer that Lua and JavaScript keep exact.
    pub const MAX: Self = Self((1 << 53) - 1);
}
