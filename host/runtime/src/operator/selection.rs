//! The open held records that an operator has selected: lists them, or applies a command to all of them.

use std::collections::BTreeMap;

use keylane_config::{Config, StartupError};
use keylane_core::guard::held::{Reason, RowId};
use keylane_core::guard::operator::{NotApplicable, OperatorCommand, RowChange};
use keylane_core::{Failure, Key};
use keylane_store::{Access, Connection, GapProgress, HeldFilter, HeldRow, Registration};

use super::command::change_for;

pub struct HeldSelection {
    pub config: Config,
    connection: Connection,
    /// `None` before the first run, and after a guard reset.
    registration: Option<Registration>,
    filter: HeldFilter,
    /// The last row of the previous page.
    last: Option<HeldRow>,
}

#[derive(Default)]
pub struct CommandReport {
    pub changed: u64,
    /// How many records the command doesn't apply to, by the name of their held reason.
    pub unchanged: BTreeMap<(&'static str, NotApplicable), u64>,
}

impl HeldSelection {
    /// `key` is as the operator typed it. With no `key`, `reason` or `row`, every open record is selected.
    pub async fn open(
        config: Config,
        key: Option<&str>,
        reason: Option<Reason>,
        row: Option<RowId>,
    ) -> anyhow::Result<Self> {
        let mut connection = config.connection(Access::Inspect)?;
        let registration = connection.pipelines().registration(&config.name).await?;
        let key_parts = registration.as_ref().map_or(1, |saved| saved.contract.key.len());
        let key = key.map(|text| Key::parse(text, key_parts)).transpose().map_err(StartupError::Usage)?;
        Ok(Self { config, connection, registration, filter: HeldFilter { key, reason, row }, last: None })
    }

    /// All rows of a page have the same reason.
    pub async fn next_page(&mut self) -> Result<Option<Vec<HeldRow>>, Failure> {
        let page =
            self.connection.held_rows().list(&self.config.name, &self.filter, self.last.as_ref()).await?;
        self.last = page.last().cloned();
        Ok(self.last.is_some().then_some(page))
    }

    /// Reads the whole selection before it changes any row. Otherwise a record that the command releases could fail,
    /// appear on a later page, and get the command too.
    pub async fn apply(&mut self, command: OperatorCommand) -> anyhow::Result<CommandReport> {
        let mut report = CommandReport::default();
        let mut batches = Vec::<(RowChange, Vec<HeldRow>)>::new();
        while let Some(page) = self.next_page().await? {
            let page_start = batches.len();
            for row in page {
                match change_for(command, &row, self.filter.reason) {
                    Ok(change) => {
                        // The error's text is dropped to save memory.
                        let row = HeldRow { error: String::new(), ..row };
                        match batches[page_start..].iter_mut().find(|(other, _)| *other == change) {
                            Some((_, rows)) => rows.push(row),
                            None => batches.push((change, vec![row])),
                        }
                    }
                    Err(explanation) => {
                        *report.unchanged.entry((row.reason.name(), explanation)).or_default() += 1
                    }
                }
            }
        }

        let mut connection = self.config.connection(Access::Write)?;
        let mut progress = GapProgress::default();
        for (change, rows) in batches {
            let registration = self.registration.as_ref().ok_or_else(|| {
                StartupError::Precondition(format!(
                    "the guard of `{}` was reset; run the pipeline once, and then run this command again",
                    self.config.name
                ))
            })?;
            report.changed +=
                connection.held_rows().change_rows(registration, change, &rows, &mut progress).await?;
        }
        Ok(report)
    }
}
