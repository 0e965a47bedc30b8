//! Finds the keys that have the most records, in fixed memory, with the Misra-Gries algorithm.

use foldhash::HashMap;
use keylane_core::Key;

/// A key's count is too low by at most the number of records divided by this.
const COUNTERS: usize = 1_024;

/// Longer keys are not counted, which limits the memory used.
const MAX_KEY_BYTES: usize = 4_096;

#[derive(Default)]
pub(super) struct FrequentKeys(HashMap<Key, u64>);

impl FrequentKeys {
    pub fn add(&mut self, key: &Key) {
        if let Some(count) = self.0.get_mut(key) {
            *count += 1;
        } else if self.0.len() == COUNTERS {
            self.0.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        } else if key.as_bytes().len() <= MAX_KEY_BYTES {
            self.0.insert(key.clone(), 1);
        }
    }

    pub fn counts(&self) -> impl Iterator<Item = (&Key, u64)> {
        self.0.iter().map(|(key, count)| (key, *count))
    }
}
