//! The records that an operator's command will change.
//!
//! A plan is complete before any row changes. Otherwise a record that the command releases could fail, appear on a
//! later page, and get the command too. A plan keeps 8 bytes of each record, and reads the rest again as it goes.

use std::collections::{BTreeMap, VecDeque};

use keylane_core::Failure;
use keylane_core::guard::held::{Reason, RowId};
use keylane_core::guard::operator::{NotApplicable, OperatorCommand, RowChange};
use keylane_store::{Connection, GapProgress, HeldRow, Registration};

use super::command::change_for;

pub struct Plan {
    pub command: OperatorCommand,
    /// The reason that the operator selected, if any.
    reason_flag: Option<Reason>,
    steps: VecDeque<Step>,
    progress: GapProgress,
    /// The first record that the command will change.
    pub first: Option<HeldRow>,
    /// How many records the command doesn't apply to, by the name of their held reason.
    pub unchanged: BTreeMap<(&'static str, NotApplicable), u64>,
}

/// The rows of one page that get the same change, in one transaction.
struct Step {
    change: RowChange,
    seen_reason: Reason,
    rows: Vec<RowId>,
}

impl Plan {
    pub fn new(command: OperatorCommand, reason_flag: Option<Reason>) -> Self {
        Self {
            command,
            reason_flag,
            steps: VecDeque::new(),
            progress: GapProgress::default(),
            first: None,
            unchanged: BTreeMap::new(),
        }
    }

    /// All rows of a page have the same reason.
    pub fn add(&mut self, page: &[HeldRow]) {
        let mut steps = Vec::<Step>::new();
        for row in page {
            match change_for(self.command, row, self.reason_flag) {
                Ok(change) => {
                    self.first.get_or_insert_with(|| row.clone());
                    match steps.iter_mut().find(|step| step.change == change) {
                        Some(step) => step.rows.push(row.row),
                        None => steps.push(Step { change, seen_reason: row.reason, rows: vec![row.row] }),
                    }
                }
                Err(why) => *self.unchanged.entry((row.reason.name(), why)).or_default() += 1,
            }
        }
        self.steps.extend(steps);
    }

    /// How many records are still to be changed.
    pub fn remaining(&self) -> usize {
        self.steps.iter().map(|step| step.rows.len()).sum()
    }

    pub fn is_done(&self) -> bool {
        self.steps.is_empty()
    }

    /// Runs one transaction, and returns how many records it changed. It leaves a record that has been resolved since
    /// the plan was made, or that now has another reason.
    pub async fn apply_next(
        &mut self,
        connection: &mut Connection,
        pipeline: &Registration,
    ) -> Result<u64, Failure> {
        let Some(step) = self.steps.front() else { return Ok(0) };
        let mut rows = connection.held_rows().find(&pipeline.name, step.rows.clone()).await?;
        rows.retain(|row| row.reason == step.seen_reason);
        rows.sort_by_key(|row| row.row);
        let changed =
            connection.held_rows().change_rows(pipeline, step.change, &rows, &mut self.progress).await?;
        self.steps.pop_front();
        Ok(changed)
    }
}
