//! If recent batches had only new keys, as in a first load, a batch skips the SELECT of its guard rows. It reads
//! only those that are known to exist: the rows of its claimed and held records, which don't count here.
//!
//! That guess is safe. If a key does exist, the INSERT of its guard row fails and the batch runs again.
//! Each wrong guess doubles the number of new keys that must be seen before the next guess.

const FIRST_THRESHOLD: usize = 4_096;

#[derive(Default)]
pub(crate) struct NewKeys {
    /// How many keys have been looked up since the last lookup that found a guard row.
    consecutive: usize,
    wrong_guesses: u32,
}

impl NewKeys {
    pub(super) fn are_likely(&self) -> bool {
        self.consecutive >= FIRST_THRESHOLD << self.wrong_guesses.min(16)
    }

    pub(super) fn record_read(&mut self, keys: usize, found: usize) {
        self.consecutive = if found == 0 { self.consecutive + keys } else { 0 };
    }

    pub(super) fn record_wrong_guess(&mut self) {
        self.consecutive = 0;
        self.wrong_guesses = self.wrong_guesses.saturating_add(1);
    }
}
