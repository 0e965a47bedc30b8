//! Counts bad records in a row, in the order that they were read. They may finish in any order.

use std::collections::BTreeMap;

/// Above this many runs, the oldest run is forgotten. It is far behind every unfinished record.
const MAX_RUNS: usize = 65_536;

/// Runs of consecutive serial numbers, each from its first to one past its last.
#[derive(Debug, Default)]
pub(super) struct ConsecutiveFailures(BTreeMap<u64, u64>);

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
        let mut failures = ConsecutiveFailures::default();
        assert_eq!([4, 2, 6, 0, 3, 5].map(|serial| failures.add(serial)), [1, 1, 1, 1, 3, 5]);
    }
}
