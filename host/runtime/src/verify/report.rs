//! What a verification finds about one key, and about all keys.

use keylane_core::sql::Value;
use keylane_core::text::clip;
use keylane_core::verify::{ExpectedRow, StoredRow};
use keylane_core::{Failure, Key};

/// The examples that are shown for each kind of difference.
const MAX_EXAMPLES: usize = 10;

/// More are collected, because some may be withdrawn.
const MAX_COLLECTED_EXAMPLES: u64 = 100;

const MAX_SHOWN_BYTES: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Equal,
    /// Nothing is wrong so far, and the key has a newer record that is not applied yet.
    Pending,
    /// Nothing is wrong so far, and the key has a newer record that is held or was skipped.
    Held,
    /// The topics don't say what the row should be, or say it only in part.
    Unverified,
    Missing,
    /// The key is deleted, and the target has its row.
    Extra,
    Different,
}

impl Verdict {
    pub(super) const DIFFERENCES: [Self; 3] = [Self::Missing, Self::Extra, Self::Different];

    pub fn is_difference(self) -> bool {
        Self::DIFFERENCES.contains(&self)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Equal => "equal",
            Self::Pending => "pending",
            Self::Held => "held",
            Self::Unverified => "unverified",
            Self::Missing => "missing",
            Self::Extra => "extra",
            Self::Different => "different",
        }
    }
}

/// The result for one key.
pub(super) struct Finding {
    pub key: Key,
    pub verdict: Verdict,
    /// A hash that identifies the stored row, if one was found.
    pub row_id: Option<i64>,
    pub table: Option<String>,
    pub columns: Vec<ColumnDifference>,
    /// Why the difference can't be repaired.
    pub obstacle: Option<String>,
    /// The row is missing, and a record that set some of its columns may be gone.
    pub is_known_in_part: bool,
}

impl Finding {
    pub fn new(key: &Key, verdict: Verdict) -> Self {
        Self {
            key: key.clone(),
            verdict,
            row_id: None,
            table: None,
            columns: Vec::new(),
            obstacle: None,
            is_known_in_part: false,
        }
    }

    /// For a key whose records the plugin or the table refuses, so that the table can't have them.
    pub fn refused(key: &Key, failure: &Failure) -> Self {
        Self { obstacle: Some(failure.message.clone()), ..Self::new(key, Verdict::Different) }
    }

    pub fn is_repairable(&self) -> bool {
        self.verdict.is_difference() && self.obstacle.is_none()
    }
}

/// A column's two values, shortened. `None` is NULL.
pub struct ColumnDifference {
    pub column: String,
    pub expected: Option<String>,
    pub found: Option<String>,
}

impl ColumnDifference {
    pub(super) fn all(expected: &ExpectedRow, stored: &StoredRow) -> Vec<Self> {
        let differences = expected.certain_differences(stored).map(|(cell, found)| Self {
            column: cell.column.to_string(),
            expected: shown(&cell.value),
            found: shown(found),
        });
        differences.collect()
    }
}

fn shown(value: &Value) -> Option<String> {
    let text = match value {
        Value::Bytes(bytes) => format!("0x{}", hex::encode(&bytes[..bytes.len().min(MAX_SHOWN_BYTES)])),
        other => other.clone().into_text()?,
    };
    Some(clip(&text, MAX_SHOWN_BYTES))
}

pub struct Example {
    pub key: Key,
    pub verdict: Verdict,
    pub table: Option<String>,
    pub columns: Vec<ColumnDifference>,
    /// Why a repair can't fix it.
    pub obstacle: Option<String>,
}

/// The number of keys with each [`Verdict`].
#[derive(Default)]
pub struct Report {
    pub keys: u64,
    pub equal: u64,
    pub pending: u64,
    pub held: u64,
    pub unverified: u64,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    /// How many of the differences a repair will try to fix.
    pub repairable: u64,
    /// The rows that belong to no key of the topics, if they could be counted. They are no difference.
    pub unknown_rows: Option<u64>,
    pub examples: Vec<Example>,
}

impl Report {
    pub fn differences(&self) -> u64 {
        self.missing + self.extra + self.different
    }

    pub(super) fn add(&mut self, finding: Finding) {
        self.keys += 1;
        self.repairable += u64::from(finding.is_repairable());
        let Finding { key, verdict, table, columns, obstacle, .. } = finding;
        let count = self.count_of(verdict);
        *count += 1;
        if verdict.is_difference() && *count <= MAX_COLLECTED_EXAMPLES {
            self.examples.push(Example { key, verdict, table, columns, obstacle });
        }
    }

    /// Counts a key that was added as a difference as unverified instead.
    pub(super) fn withdraw(&mut self, key: &Key, verdict: Verdict, is_repairable: bool) {
        *self.count_of(verdict) -= 1;
        self.repairable -= u64::from(is_repairable);
        self.unverified += 1;
        self.examples.retain(|example| example.key != *key);
    }

    /// Keeps the first examples of each kind, and sorts them by kind.
    pub(super) fn limit_examples(&mut self) {
        let mut collected = std::mem::take(&mut self.examples);
        for verdict in Verdict::DIFFERENCES {
            let of_kind = collected.extract_if(.., |example| example.verdict == verdict);
            self.examples.extend(of_kind.take(MAX_EXAMPLES));
        }
    }

    fn count_of(&mut self, verdict: Verdict) -> &mut u64 {
        match verdict {
            Verdict::Equal => &mut self.equal,
            Verdict::Pending => &mut self.pending,
            Verdict::Held => &mut self.held,
            Verdict::Unverified => &mut self.unverified,
            Verdict::Missing => &mut self.missing,
            Verdict::Extra => &mut self.extra,
            Verdict::Different => &mut self.different,
        }
    }
}

#[derive(Default)]
pub struct Repair {
    /// The rows that were written or deleted.
    pub repaired: u64,
    /// How many of the repaired rows were created again with defaults in columns that a removed record may have set.
    pub incomplete: u64,
    /// The keys that still differ.
    pub remaining: u64,
    /// The first keys whose repair failed, each with the error.
    pub failures: Vec<(Key, String)>,
}

impl Repair {
    /// Returns whether the key's row is now right. The pipeline may have put it right since it was compared.
    pub(super) fn add(&mut self, finding: &Finding) -> bool {
        if let Some(obstacle) = &finding.obstacle {
            if self.failures.len() < MAX_EXAMPLES {
                self.failures.push((finding.key.clone(), obstacle.clone()));
            }
            return false;
        }
        self.repaired += u64::from(finding.verdict.is_difference());
        self.incomplete += u64::from(finding.is_known_in_part);
        self.remaining = self.remaining.saturating_sub(1);
        true
    }
}
