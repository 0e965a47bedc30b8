//! The final outcome of a record, and counts of outcomes.

use serde::Serialize;

use crate::guard::held::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The plugin's effect is committed.
    Applied,
    /// The same record was already applied or held.
    Duplicate,
    /// A newer version of the key was already applied.
    Stale,
    /// A newer version of the key in the same batch was applied instead.
    Superseded,
    /// The format, the configuration or an operator says to drop the record.
    Ignored,
    /// The whole message is saved in the store.
    Held(Reason),
}

/// How many records were read, and how many of them have each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct OutcomeCounts {
    pub read: u64,
    pub applied: u64,
    pub duplicate: u64,
    pub stale: u64,
    pub superseded: u64,
    pub ignored: u64,
    pub held: u64,
}

impl OutcomeCounts {
    /// Each outcome's name and count.
    pub fn outcomes(&self) -> [(&'static str, u64); 6] {
        let Self { applied, duplicate, stale, superseded, ignored, held, .. } = *self;
        [
            ("applied", applied),
            ("duplicate", duplicate),
            ("stale", stale),
            ("superseded", superseded),
            ("ignored", ignored),
            ("held", held),
        ]
    }

    pub(crate) fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Applied => &mut self.applied,
            Outcome::Duplicate => &mut self.duplicate,
            Outcome::Stale => &mut self.stale,
            Outcome::Superseded => &mut self.superseded,
            Outcome::Ignored => &mut self.ignored,
            Outcome::Held(_) => &mut self.held,
        } += 1;
    }
}

impl std::ops::AddAssign for OutcomeCounts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.applied += other.applied;
        self.duplicate += other.duplicate;
        self.stale += other.stale;
        self.superseded += other.superseded;
        self.ignored += other.ignored;
        self.held += other.held;
    }
}

impl std::fmt::Display for OutcomeCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} read", self.read)?;
        self.outcomes().iter().try_for_each(|(name, count)| write!(f, ", {count} {name}"))
    }
}
