//! Each pipeline's saved contract and epoch.

use keylane_core::contract::{Mode, StoredContract};
use keylane_core::guard::Epoch;
use keylane_core::sql::{Row, Value};
use keylane_core::{Cause, Failure};

use crate::Connection;
use crate::cells::{Cells, damaged};
use crate::error::{DbResult, Kind};
use crate::migration::{RELEASE_STOPPER, check_format};
use crate::transaction::Share;

/// What the store keeps of a pipeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub name: String,
    pub epoch: Epoch,
    pub contract: StoredContract,
    /// Whether its row is of format 2. Commands other than `run` also work on a row of format 1.
    pub(crate) is_migrated: bool,
}

impl Registration {
    pub fn mode(&self) -> Result<Mode, Failure> {
        Ok(Mode::from_name(&self.contract.mode).ok_or_else(|| damaged("contract"))?)
    }

    /// The start of the epoch, which is all that each row needs to carry.
    pub(crate) fn epoch_id(&self) -> Value {
        epoch_id(self.epoch)
    }
}

fn epoch_id(epoch: Epoch) -> Value {
    Value::Integer(i64::from_be_bytes(std::array::from_fn(|index| epoch.0[index])))
}

impl Connection {
    /// The pipeline as it was first run, if it has been. This writes nothing.
    pub(crate) async fn registration(&mut self, name: &str) -> Result<Option<Registration>, Failure> {
        if !self.has_tables().await? {
            return Ok(None);
        }
        let Some(mut cells) = self.pipeline_row(name, "epoch, terms").await? else { return Ok(None) };
        let mut epoch: [u8; 16] = cells.array()?;
        // The row itself tells its format, since another instance may be migrating the store.
        let is_migrated = epoch.ends_with(&RELEASE_STOPPER);
        if is_migrated {
            let Some(row) = self.pipeline_row(name, "min_writer, real_epoch, terms").await? else {
                return Ok(None);
            };
            cells = row;
            check_format(cells.integer()?)?;
            epoch = cells.array()?;
        }
        let terms = serde_json::from_slice(&cells.bytes()?).map_err(|_| damaged("contract"))?;
        Ok(Some(Registration { name: name.to_owned(), epoch: Epoch(epoch), contract: terms, is_migrated }))
    }

    async fn pipeline_row(&mut self, name: &str, columns: &str) -> DbResult<Option<Cells>> {
        let sql = format!("SELECT {columns} FROM keylane_pipelines WHERE name = ?");
        Ok(self.query(&sql, vec![name.into()]).await?.pop().map(Cells::new))
    }

    /// Creates keylane's tables and starts an epoch with `terms`, unless the pipeline already has one.
    pub(crate) async fn register(
        &mut self,
        name: &str,
        terms: &StoredContract,
    ) -> Result<Registration, Failure> {
        if let Some(registration) = self.registration(name).await? {
            return Ok(registration);
        }
        let format = self.create_tables().await?;
        let mut epoch = [0; 16];
        getrandom::fill(&mut epoch)
            .map_err(|error| Failure::new(Cause::Internal, format!("no random numbers: {error}")))?;
        let terms =
            serde_json::to_string(terms).map_err(|error| Failure::new(Cause::Internal, error.to_string()))?;
        let mut row = vec![name.into(), Value::Text(terms), epoch.as_slice().into()];
        let sql = if format == 1 {
            "INSERT INTO keylane_pipelines (name, terms, epoch) VALUES (?, ?, ?)"
        } else {
            row.extend([Value::Bytes([&epoch[..8], &RELEASE_STOPPER].concat()), format.into()]);
            "INSERT INTO keylane_pipelines (name, terms, real_epoch, epoch, created_in_format) VALUES (?, ?, ?, ?, ?)"
        };
        self.insert_once(sql, row).await?;
        self.registration(name)
            .await?
            .ok_or_else(|| Failure::new(Cause::ConcurrentReset, "the guard was reset meanwhile"))
    }

    /// Ends the pipeline's epoch, which stops its running instances, and returns how many guard rows
    /// went with it. Open and claimed held records stay, since they may be the only copies, but leave their queues.
    pub(crate) async fn reset(&mut self, name: &str) -> Result<u64, Failure> {
        self.create_tables().await?;
        self.note_reset(name).await?;
        let mut transaction = self.begin().await?;
        transaction.lock_pipeline(name, Share::Alone).await?;
        transaction
            .connection
            .call("DELETE FROM keylane_pipelines WHERE name = ?", vec![name.into()])
            .await?;
        transaction.commit().await?;

        // Rows that an interrupted reset left go too. In this order, a new epoch can't look abandoned.
        let mut used = self.epoch_ids("keylane_guard").await?;
        used.extend(self.epoch_ids("keylane_held").await?);
        let live = self.query("SELECT epoch FROM keylane_pipelines", Row::new()).await?;
        let live = live.into_iter().map(|row| Cells::new(row).array().map(Epoch).map(epoch_id));
        let live = live.collect::<DbResult<Vec<_>>>()?;
        let mut forgotten = 0;
        for abandoned in used.iter().filter(|id| !live.contains(id)) {
            self.delete_all("keylane_held", "epoch_id = ? AND state IN ('released', 'skipped')", abandoned)
                .await?;
            let orphan = "UPDATE keylane_held SET state = 'open', turn = NULL, due_at = NULL, owner = NULL,
                          request = NULL, receipt = NULL, version = NULL";
            let queued = "epoch_id = ? AND (version IS NOT NULL OR due_at IS NOT NULL)";
            self.change_all(
                &format!("{orphan} {}", self.dialect().where_some("keylane_held", queued)),
                abandoned,
            )
            .await?;
            self.delete_all("keylane_receipts", "epoch_id = ?", abandoned).await?;
            forgotten += self.delete_all("keylane_guard", "epoch_id = ?", abandoned).await?;
        }
        Ok(forgotten)
    }

    /// One after another, since not every database finds distinct values without reading all rows.
    async fn epoch_ids(&mut self, table: &str) -> DbResult<Vec<Value>> {
        let (sql, mut ids) = (format!("SELECT MIN(epoch_id) FROM {table} WHERE epoch_id >= ?"), Vec::new());
        let mut from = Some(i64::MIN);
        while let Some(lowest) = from
            && let Some(row) = self.query(&sql, vec![lowest.into()]).await?.pop()
            && let Some(id) = Cells::new(row).optional(Cells::integer::<i64>)?
        {
            ids.push(id.into());
            from = id.checked_add(1);
        }
        Ok(ids)
    }

    /// Instances that start together race to do this, and it doesn't matter which wins.
    async fn insert_once(&mut self, sql: &str, row: Row) -> DbResult<()> {
        match self.call(sql, row).await {
            Err(error) if error.kind != Kind::Duplicate => Err(error),
            _ => Ok(()),
        }
    }

    async fn delete_all(&mut self, table: &str, condition: &str, parameter: &Value) -> DbResult<u64> {
        self.change_all(
            &format!("DELETE FROM {table} {}", self.dialect().where_some(table, condition)),
            parameter,
        )
        .await
    }

    /// In short transactions, so that neither replicas nor other pipelines wait for it.
    async fn change_all(&mut self, sql: &str, parameter: &Value) -> DbResult<u64> {
        let mut total = 0;
        loop {
            match self.call(sql, vec![parameter.clone()]).await?.matched {
                0 => return Ok(total),
                changed => total += changed,
            }
        }
    }
}
