//! Counts held records by reason and by error, in bounded memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use keylane_core::guard::held::Reason;
use keylane_core::text::one_line;
use keylane_store::HeldRow;

use super::error_pattern::{MAX_PATTERN_BYTES, pattern};

/// The records of a reason's further patterns are counted together.
const MAX_PATTERNS_PER_REASON: usize = 200;

/// A number of records that have the same reason.
pub struct Tally {
    /// The first record on which no operator has acted, or else the first record.
    pub example: HeldRow,
    pub count: u64,
    pub oldest: Duration,
    /// Whether all the records have the same error.
    is_uniform: bool,
}

impl Tally {
    fn new(row: &HeldRow) -> Self {
        Self { example: row.clone(), count: 0, oldest: Duration::ZERO, is_uniform: true }
    }

    fn add(&mut self, row: &HeldRow) {
        self.count += 1;
        self.oldest = self.oldest.max(row.age);
        self.is_uniform &= row.error == self.example.error;
        if self.example.request.is_some() && row.request.is_none() {
            self.example = row.clone();
        }
    }
}

/// One tally for each reason.
#[derive(Default)]
pub struct ReasonCounts(pub Vec<Tally>);

impl ReasonCounts {
    /// Rows must come in the order of a list.
    pub fn add(&mut self, row: &HeldRow) {
        if self.0.last().is_none_or(|tally| tally.example.reason != row.reason) {
            self.0.push(Tally::new(row));
        }
        if let Some(tally) = self.0.last_mut() {
            tally.add(row);
        }
    }
}

/// The records that have one reason and one pattern of error.
pub struct Group {
    /// `None` for the records whose patterns were too many to count separately.
    pub pattern: Option<String>,
    pub tally: Tally,
}

impl Group {
    /// The error if all the records have the same error, and otherwise the pattern.
    pub fn label(&self) -> String {
        let error = &self.tally.example.error;
        match &self.pattern {
            None => "(other errors)".to_owned(),
            Some(_) if self.tally.is_uniform && error.len() <= MAX_PATTERN_BYTES => one_line(error),
            Some(pattern) => pattern.clone(),
        }
    }
}

#[derive(Default)]
pub struct ErrorCounts(HashMap<Reason, HashMap<Option<String>, Tally>>);

impl ErrorCounts {
    pub fn add(&mut self, row: &HeldRow) {
        let tallies = self.0.entry(row.reason).or_default();
        let pattern = Some(pattern(&row.error, row.key.as_ref()));
        let has_room = tallies.len() < MAX_PATTERNS_PER_REASON || tallies.contains_key(&pattern);
        tallies.entry(pattern.filter(|_| has_room)).or_insert_with(|| Tally::new(row)).add(row);
    }

    /// By reason, and then the largest group first.
    pub fn into_groups(mut self) -> Vec<Group> {
        let mut groups = Vec::new();
        for tallies in Reason::ALL.iter().filter_map(|reason| self.0.remove(reason)) {
            let start = groups.len();
            groups.extend(tallies.into_iter().map(|(pattern, tally)| Group { pattern, tally }));
            groups[start..].sort_by_key(|group| (Reverse(group.tally.count), group.tally.example.row));
        }
        groups
    }
}
