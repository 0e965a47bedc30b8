//! Each pipeline's saved contract and epoch.

use keylane_core::contract::StoredContract;
use keylane_core::control::Control;
use keylane_core::guard::Epoch;
use keylane_core::sql::{Row, Value};
use keylane_core::{Cause, Failure};

use super::registration::{CONTROL_COLUMNS, PIPELINES_WITH_CONTROLS, read_control};
use super::sql::FORMAT_2_SUFFIX;
use super::{GuardStore, Registration, fence_floor, migration, privileges, reset, schema};
use crate::error::{DbResult, Kind};
use crate::session::{Cells, OpenTransaction, damaged};

pub struct Pipelines<'a>(pub(crate) GuardStore<'a>);

impl Pipelines<'_> {
    /// The pipeline's registration, if it has one. This writes nothing.
    pub async fn registration(&mut self, name: &str) -> Result<Option<Registration>, Failure> {
        Ok(find(&mut self.0, name).await?)
    }

    /// Starts an epoch with `contract`, unless the pipeline already has an epoch. Creates keylane's tables if needed.
    pub async fn register(&mut self, name: &str, contract: &StoredContract) -> Result<Registration, Failure> {
        let store = &mut self.0;
        if let Some(registration) = find(store, name).await? {
            return Ok(registration);
        }
        let format = migration::create_tables(store).await?;
        let mut epoch = [0; 16];
        getrandom::fill(&mut epoch)
            .map_err(|error| Failure::new(Cause::Internal, format!("can't get random numbers: {error}")))?;
        let contract = serde_json::to_string(contract)
            .map_err(|error| Failure::new(Cause::Internal, error.to_string()))?;
        let mut row = vec![name.into(), Value::Text(contract), epoch.as_slice().into()];
        let sql = if format == 1 {
            "INSERT INTO keylane_pipelines (name, terms, epoch) VALUES (?, ?, ?)"
        } else {
            row.push(Value::Bytes([&epoch[..8], &FORMAT_2_SUFFIX].concat()));
            row.push(created_in_format(store, name, format).await?.into());
            "INSERT INTO keylane_pipelines (name, terms, real_epoch, epoch, created_in_format) VALUES (?, ?, ?, ?, ?)"
        };
        // Instances that start together all try this INSERT, and it doesn't matter which of them succeeds.
        let inserted = match schema::is_current(store).await? {
            true => insert_above_floor(store, name, sql, row).await,
            false => store.session.call(sql, row).await.map(drop),
        };
        if let Err(error) = inserted
            && error.kind != Kind::Duplicate
        {
            return Err(error.into());
        }
        find(store, name).await?.ok_or_else(|| {
            Failure::new(Cause::ConcurrentReset, "the guard was reset while the pipeline was starting")
        })
    }

    /// Ends the pipeline's epoch, which stops its running instances. Returns how many guard rows were deleted.
    /// Open and claimed held records leave their queues but are not deleted, because they may be the only copies.
    pub async fn reset(&mut self, name: &str) -> Result<u64, Failure> {
        let store = &mut self.0;
        reset::prepare(store, name).await?;
        reset::end_epoch(store, name).await?;
        Ok(reset::clear_ended_epochs(store).await?)
    }

    /// After a reset, a pipeline may continue from offsets that were committed under other epochs. This returns
    /// those epochs, or `None` if the pipeline was reset and has not yet called [`inherit_epochs`](Self::inherit_epochs).
    pub async fn inherited_epochs(&mut self, name: &str) -> Result<Option<Vec<Epoch>>, Failure> {
        if !schema::has_tables(&mut self.0).await? {
            return Ok(Some(Vec::new()));
        }
        let sql = "SELECT inherited FROM keylane_resets WHERE name = ?";
        let Some(mut cells) = self.0.session.query_row(sql, vec![name.into()]).await? else {
            return Ok(Some(Vec::new()));
        };
        let joined = cells.optional(Cells::bytes)?;
        Ok(joined.map(|joined| joined.as_chunks().0.iter().copied().map(Epoch).collect()))
    }

    /// Saves the epochs that the first run after a reset finds in the group's commits. Later calls have no effect.
    pub async fn inherit_epochs(&mut self, name: &str, epochs: &[Epoch]) -> Result<(), Failure> {
        let mut epochs: Vec<[u8; 16]> = epochs.iter().map(|epoch| epoch.0).collect();
        epochs.sort_unstable();
        epochs.dedup();
        self.0.session.connect().await?;
        let sql = "UPDATE keylane_resets SET inherited = ? WHERE name = ? AND inherited IS NULL";
        self.0.session.call(sql, vec![epochs.as_flattened().into(), name.into()]).await?;
        Ok(())
    }
}

/// Runs the `insert` of a pipeline's row, once the pipeline's fence floor includes all of its earlier epochs.
async fn insert_above_floor(store: &mut GuardStore<'_>, name: &str, insert: &str, row: Row) -> DbResult<()> {
    loop {
        if let Some(ended_epoch_id) = fence_floor::noted_epoch(store, name).await? {
            fence_floor::raise(store, ended_epoch_id).await?;
        }
        let sql = store.sql;
        let mut transaction = OpenTransaction::begin(store.session).await?;
        let locked = &mut GuardStore { session: transaction.session(), sql };
        if let Err(error) = locked.session.call(insert, row.clone()).await {
            transaction.rollback().await;
            return Err(error);
        }
        // Another epoch may have started and ended meanwhile. After the INSERT, none can.
        if fence_floor::noted_epoch(locked, name).await?.is_none() {
            return transaction.commit().await;
        }
        transaction.rollback().await;
    }
}

pub(super) async fn find(store: &mut GuardStore<'_>, name: &str) -> DbResult<Option<Registration>> {
    if !schema::has_tables(store).await? {
        return Ok(None);
    }
    let Some(mut cells) = read_row(store, name, "epoch, terms FROM keylane_pipelines").await? else {
        return Ok(None);
    };
    let mut epoch: [u8; 16] = cells.array()?;
    // The format is taken from the row itself, because another instance may be migrating the store right now.
    let is_migrated = epoch.ends_with(&FORMAT_2_SUFFIX);
    let is_complete = is_migrated && schema::is_complete(store).await?;
    if is_migrated {
        // One statement reads the epoch and the control, because a rebuild changes them together.
        let rest = match is_complete {
            true => format!(", {CONTROL_COLUMNS} FROM {PIPELINES_WITH_CONTROLS}"),
            false => " FROM keylane_pipelines".to_owned(),
        };
        let Some(row) = read_row(store, name, &format!("min_writer, real_epoch, terms{rest}")).await? else {
            return Ok(None);
        };
        cells = row;
        schema::check_format(cells.integer()?)?;
        epoch = cells.array()?;
    }
    let contract = serde_json::from_slice(&cells.bytes()?).map_err(|_| damaged("contract"))?;
    let control = if is_complete { read_control(&mut cells)? } else { Control::default() };
    let name = name.to_owned();
    Ok(Some(Registration { name, epoch: Epoch(epoch), contract, is_migrated, is_complete, control }))
}

async fn read_row(store: &mut GuardStore<'_>, name: &str, columns_from: &str) -> DbResult<Option<Cells>> {
    privileges::query_row(store, &format!("SELECT {columns_from} WHERE name = ?"), vec![name.into()]).await
}

/// A reset deletes a pipeline's row, but the pipeline may still have read from Kafka in format 1, which saved no
/// offsets. So a pipeline that was reset counts as created in the oldest format that the store has ever had.
async fn created_in_format(store: &mut GuardStore<'_>, name: &str, current_format: i64) -> DbResult<i64> {
    let sql = "SELECT 1 FROM keylane_resets WHERE name = ?";
    let was_reset = store.session.query_row(sql, vec![name.into()]).await?.is_some();
    if was_reset { schema::oldest_format(store).await } else { Ok(current_format) }
}
