//! The open held records that a command has selected: lists them, or changes all of them.

use keylane_config::{Config, StartupError};
use keylane_core::guard::held::RowId;
use keylane_core::guard::operator::OperatorCommand;
use keylane_core::{Failure, Key, Message};
use keylane_store::{Access, Connection, HeldRow, Registration};

use super::criteria::{Criteria, Scan};
use super::plan::Plan;

pub struct HeldSelection {
    pub config: Config,
    pub criteria: Criteria,
    connection: Connection,
    /// `None` before the first run, and after a guard reset.
    registration: Option<Registration>,
    scan: Scan,
}

impl HeldSelection {
    /// `key` is as the operator typed it, and is added to the `criteria`.
    pub async fn open(config: Config, key: Option<&str>, mut criteria: Criteria) -> anyhow::Result<Self> {
        let mut connection = config.connection(Access::Inspect)?;
        let registration = connection.pipelines().registration(&config.name).await?;
        let key_parts = registration.as_ref().map_or(1, |saved| saved.contract.key.len());
        criteria.filter.key =
            key.map(|text| Key::parse(text, key_parts)).transpose().map_err(StartupError::Usage)?;
        let scan = Scan::new(&config.name, criteria.clone());
        Ok(Self { config, criteria, connection, registration, scan })
    }

    /// `None` at the end. A page may be empty, and all its rows have the same reason.
    pub async fn next_page(&mut self) -> Result<Option<Vec<HeldRow>>, Failure> {
        self.scan.next_page(&mut self.connection).await
    }

    pub async fn message(&mut self, row: RowId) -> Result<Option<Message>, Failure> {
        self.connection.held_rows().message(row).await
    }

    pub async fn plan(&mut self, command: OperatorCommand) -> Result<Plan, Failure> {
        let mut plan = Plan::new(command, self.criteria.filter.reason);
        while let Some(page) = self.next_page().await? {
            plan.add(&page);
        }
        Ok(plan)
    }

    /// Returns how many records were changed.
    pub async fn apply(&self, plan: &mut Plan) -> anyhow::Result<u64> {
        let mut connection = self.config.connection(Access::Write)?;
        let mut changed = 0;
        while !plan.is_done() {
            let registration = self.registration.as_ref().ok_or_else(|| {
                StartupError::Precondition(format!(
                    "the guard of `{}` was reset; run the pipeline once, and then run this command again",
                    self.config.name
                ))
            })?;
            changed += plan.apply_next(&mut connection, registration).await?;
        }
        Ok(changed)
    }
}
