//! Counts bad records in a row, in the order that they were read and not that in which they finish.

use std::collections::BTreeMap;

/// Beyond this many runs the oldest is forgotten. It is far behind anything that is still unfinished.
const MAX_RUNS: usize = 65_536;

/// Runs of consecutive serial numbers, each from its first to one past its last.
#[derive(Debug, Default)]
pub(crate) struct ConsecutiveFailures(BTreeMap<u64, u64>);

impl ConsecutiveFailures {
    /// Notes a bad record, and returns the length of the run that it is now part of.
    pub fn add(&mut self, serial: u64) -> u64 {
        let before = self.0.range(..serial).next_back().filter(|(_, end)| **end == serial);
        let start = before.map_or(serial, |(start, _)| *start);
        let end = self.0.remove(&(serial + 1)).unwrap_or(serial + 1);
        self.0.insert(start, end);
        if self.0.len() > MAX_RUNS {
            self.0.pop_first();
        }
        end - start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_join_in_any_order() {
        let mut streaks = ConsecutiveFailures::default();
        assert_eq!([4, 2, 6, 0, 3, 5].map(|serial| streaks.add(serial)), [1, 1, 1, 1, 3, 5]);
    }
}
