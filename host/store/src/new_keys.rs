//! While every key is new, as in a first load, looking for guard rows is wasted work.
//!
//! A guess is safe, since it only stands for a read that found nothing: the INSERT of each guard row is
//! the compare-and-set either way. A wrong one costs a transaction, and makes the next one rarer.

const FIRST_THRESHOLD: usize = 4_096;

#[derive(Default)]
pub(crate) struct NewKeys {
    in_a_row: usize,
    wrong_guesses: u32,
}

impl NewKeys {
    pub fn are_likely(&self) -> bool {
        self.in_a_row >= FIRST_THRESHOLD << self.wrong_guesses.min(16)
    }

    pub fn note_read(&mut self, keys: usize, found: usize) {
        self.in_a_row = if found == 0 { self.in_a_row + keys } else { 0 };
    }

    pub fn note_wrong_guess(&mut self) {
        (self.in_a_row, self.wrong_guesses) = (0, self.wrong_guesses.saturating_add(1));
    }
}
