//! A registered pipeline, and the check that begins each of its transactions.

use keylane_core::contract::{Mode, StoredContract};
use keylane_core::control::{Control, Pause, ResetNumber};
use keylane_core::guard::{Epoch, Fence};
use keylane_core::sql::Value;
use keylane_core::{Cause, Failure};

use super::GuardStore;
use super::schema::{FORMAT, check_format};
use super::sql::PipelineLock;
use crate::error::DbResult;
use crate::session::{Cells, damaged};

pub(super) const CONTROL_COLUMNS: &str = "revision, pause, rebuilding, reset_number";

/// A control outlives its pipeline's row, which a reset of the guard deletes.
pub(super) const PIPELINES_WITH_CONTROLS: &str =
    "keylane_pipelines LEFT JOIN keylane_controls ON pipeline = name";

/// A pipeline's row in `keylane_pipelines`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub name: String,
    pub epoch: Epoch,
    pub contract: StoredContract,
    /// Whether the row is in format 2. Commands other than `run` also work on a row in format 1.
    pub(super) is_migrated: bool,
    pub(super) is_complete: bool,
    /// As it was when the row was read.
    pub control: Control,
}

/// What the check that begins a transaction has read. In format 1, all but the clock have their defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checked {
    /// The store's clock, in milliseconds since 1970.
    pub now: i64,
    /// Changes whenever the pipeline's rows in `keylane_rules` change.
    pub rules_revision: i64,
    /// The highest fence of the pipeline's earlier epochs.
    pub fence_floor: Fence,
    pub control: Control,
}

impl Registration {
    pub fn mode(&self) -> Result<Mode, Failure> {
        Ok(Mode::from_name(&self.contract.mode).ok_or_else(|| damaged("contract"))?)
    }

    pub(super) fn epoch_id(&self) -> Value {
        epoch_id(self.epoch).into()
    }

    /// Whether the store has all tables and columns of the current format.
    pub fn is_current(&self) -> bool {
        self.is_complete
    }

    /// For a command that needs the current format.
    pub fn require_current(&self) -> Result<(), Failure> {
        if self.is_complete { Ok(()) } else { Err(not_migrated()) }
    }

    /// Takes `lock`, and checks that the epoch has not ended and that this release may still write.
    pub(super) async fn lock_and_check(
        &self,
        store: &mut GuardStore<'_>,
        lock: PipelineLock,
    ) -> Result<Checked, Failure> {
        let locking_clause = start_locking(store, &self.name, lock).await?;
        let now = store.sql.now;
        let min_writer = if self.is_migrated { "min_writer" } else { "1" };
        let epoch = if self.is_migrated { "real_epoch" } else { "epoch" };
        let rest = match self.is_complete {
            true => {
                format!(", rules_revision, fence_floor, {CONTROL_COLUMNS} FROM {PIPELINES_WITH_CONTROLS}")
            }
            false => " FROM keylane_pipelines".to_owned(),
        };
        let sql = format!("SELECT {min_writer}, {now}{rest} WHERE name = ? AND {epoch} = ? {locking_clause}");
        let parameters = vec![self.name.as_str().into(), self.epoch.0.as_slice().into()];
        let Some(mut cells) = store.session.query_row(&sql, parameters).await? else {
            return Err(match self.is_migrated {
                true => Failure::new(Cause::EpochChanged, "the guard was reset, or the store was replaced"),
                false => Failure::new(Cause::StoreMigrated, "the store was migrated, or the guard was reset"),
            });
        };
        check_format(cells.integer()?)?;
        let mut checked = Checked { now: cells.integer()?, ..Checked::default() };
        if self.is_complete {
            checked.rules_revision = cells.integer()?;
            checked.fence_floor = Fence(cells.optional(Cells::integer)?.unwrap_or_default());
            checked.control = read_control(&mut cells)?;
        }
        Ok(checked)
    }
}

pub(super) fn not_migrated() -> Failure {
    let message = format!(
        "this command needs a store of format {FORMAT}; run `keylane migrate` on this pipeline first"
    );
    Failure::new(Cause::StoreMisconfigured, message)
}

/// Reads [`CONTROL_COLUMNS`]. They are all NULL for a pipeline that was never paused.
pub(super) fn read_control(cells: &mut Cells) -> DbResult<Control> {
    Ok(Control {
        revision: cells.optional(Cells::integer)?.unwrap_or_default(),
        pause: cells.optional(|cells| cells.named(Pause::from_name))?,
        is_rebuilding: cells.optional(Cells::flag)?.unwrap_or_default(),
        reset_number: ResetNumber(cells.optional(Cells::integer)?.unwrap_or_default()),
    })
}

/// The first 8 bytes of the epoch, which identify it in the rows of the other tables.
pub(super) fn epoch_id(epoch: Epoch) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|index| epoch.0[index]))
}

/// Runs the lock's statement, if it has one. Returns the clause to add when the pipeline's row is read.
pub(super) async fn start_locking(
    store: &mut GuardStore<'_>,
    name: &str,
    lock: PipelineLock,
) -> DbResult<&'static str> {
    match lock {
        PipelineLock::Clause(clause) => Ok(clause),
        PipelineLock::Statement(sql) => store.session.call(sql, vec![name.into()]).await.map(|_| ""),
        PipelineLock::Implicit => Ok(""),
    }
}
