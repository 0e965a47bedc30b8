//! The guard's reads and writes in one batch's transaction.

use keylane_core::contract::Mode;
use keylane_core::control::offsets_were_reset;
use keylane_core::guard::{Entry, ObsoleteRows, Snapshot, Writes};
use keylane_core::sql::Value;
use keylane_core::{Cause, Failure, Key};

use super::new_keys::NewKeys;
use super::sql::GuardSql;
use super::unread_rows::UnreadRows;
use super::{Checked, GuardStore, Registration, RuleCache, guard_rows, held_reads, held_writes, receipts};
use crate::error::{DbResult, Kind};
use crate::session::Session;

pub(crate) struct Batch<'a> {
    pub(super) sql: &'static GuardSql,
    /// The pipeline's epoch, once the batch has locked its pipeline.
    pub(super) epoch_id: Option<Value>,
    new_keys: &'a mut NewKeys,
    rules: &'a mut RuleCache,
    /// How many keys were assumed to be new, if the batch read only the guard rows that it knew of.
    assumed_new: Option<usize>,
    unread: UnreadRows,
    obsolete_rows: Vec<(Registration, ObsoleteRows)>,
    /// Has its default until the batch has locked its pipeline.
    pub checked: Checked,
}

impl<'a> Batch<'a> {
    pub fn new(sql: &'static GuardSql, new_keys: &'a mut NewKeys, rules: &'a mut RuleCache) -> Self {
        Self {
            sql,
            epoch_id: None,
            new_keys,
            rules,
            assumed_new: None,
            unread: UnreadRows::default(),
            obsolete_rows: Vec::new(),
            checked: Checked::default(),
        }
    }

    pub async fn lock(
        &mut self,
        session: &mut Session,
        pipeline: &Registration,
        entries: &[Entry],
    ) -> Result<Snapshot, Failure> {
        let mode = pipeline.mode()?;
        let store = &mut GuardStore { session, sql: self.sql };
        let mut snapshot = self.lock_pipeline(store, pipeline).await?;
        if self.checked.control.reset_number != pipeline.control.reset_number {
            return Err(offsets_were_reset());
        }
        snapshot.is_paused = self.checked.control.is_paused();
        let keys = sorted_keys(entries);
        // In a pause, the guard judges no new record and so inserts no row.
        let assumes_new = self.new_keys.are_likely() && !snapshot.is_paused;
        let known = sorted_keys(entries.iter().filter(|entry| entry.has_row()));
        self.unread = UnreadRows::of(store, &pipeline.epoch_id(), entries).await?;
        let mut to_lock = if assumes_new { known.clone() } else { keys.clone() };
        to_lock.retain(|key| !self.unread.has(key));
        snapshot.rows = guard_rows::lock_beside(store, pipeline, &to_lock, &mut self.unread).await?;
        snapshot.rows.extend(self.unread.rows());
        if assumes_new {
            self.assumed_new = Some(keys.len() - snapshot.rows.len());
        } else {
            self.new_keys
                .record_read(keys.len() - known.len(), snapshot.rows.len().saturating_sub(known.len()));
        }
        snapshot.held = held_reads::at_offsets(store, pipeline, entries).await?;
        held_reads::of_keys(store, pipeline, entries, &mut snapshot, mode).await?;
        if mode == Mode::Every {
            receipts::read(store, pipeline, entries, &mut snapshot).await?;
        }
        Ok(snapshot)
    }

    pub async fn lock_rows(
        &mut self,
        session: &mut Session,
        pipeline: &Registration,
        entries: &[Entry],
    ) -> Result<Snapshot, Failure> {
        let store = &mut GuardStore { session, sql: self.sql };
        let snapshot = self.lock_pipeline(store, pipeline).await?;
        let rows = guard_rows::lock(store, pipeline, &sorted_keys(entries)).await?;
        Ok(Snapshot { rows, ..snapshot })
    }

    /// The snapshot has only what concerns the whole pipeline.
    async fn lock_pipeline(
        &mut self,
        store: &mut GuardStore<'_>,
        pipeline: &Registration,
    ) -> Result<Snapshot, Failure> {
        self.checked = pipeline.lock_and_check(store, self.sql.shared_lock).await?;
        self.epoch_id = Some(pipeline.epoch_id());
        let forget_rules = self.rules.get(store, pipeline, self.checked.rules_revision).await?;
        let Checked { now, fence_floor, .. } = self.checked;
        let transaction = getrandom::u64()
            .map_err(|error| Failure::new(Cause::Internal, format!("can't get random numbers: {error}")))?
            .cast_signed();
        Ok(Snapshot { now, transaction, forget_rules, fence_floor, ..Snapshot::default() })
    }

    pub async fn write(
        &mut self,
        session: &mut Session,
        pipeline: &Registration,
        writes: &Writes,
    ) -> DbResult<()> {
        let store = &mut GuardStore { session, sql: self.sql };
        let assumed_new = self.assumed_new.take();
        let mut unread = std::mem::take(&mut self.unread);
        let written = match assumed_new {
            // Only its INSERT proves that a key is new, so every key that has no row in the snapshot must have one.
            Some(keys) if keys != writes.guard_inserts.len() => {
                Err(Kind::Duplicate.error("a key that was assumed to be new may have a guard row"))
            }
            _ => guard_rows::write(store, pipeline, writes, &unread).await,
        };
        if assumed_new.is_some() && written.is_err() {
            self.new_keys.record_wrong_guess();
        }
        written?;
        unread.close_tickets(store, &pipeline.epoch_id(), &[]).await?;
        held_writes::write(store, pipeline, writes).await?;
        self.obsolete_rows.extend(writes.obsolete_rows.clone().map(|rows| (pipeline.clone(), rows)));
        receipts::write(store, pipeline, &writes.receipts, writes.now).await
    }

    /// Makes the writes that are worth their cost only if the transaction commits.
    pub async fn before_commit(&mut self, session: &mut Session) -> DbResult<()> {
        let store = &mut GuardStore { session, sql: self.sql };
        for (pipeline, obsolete) in std::mem::take(&mut self.obsolete_rows) {
            let keys: Vec<&Key> = obsolete.keys.iter().collect();
            let rows = guard_rows::lock(store, &pipeline, &keys).await?;
            let writes = obsolete.release(rows, held_reads::failed(store, &pipeline, keys).await?);
            guard_rows::replace(store, &pipeline, &writes.guard_updates).await?;
            held_writes::write(store, &pipeline, &writes).await?;
        }
        Ok(())
    }
}

fn sorted_keys<'e>(entries: impl IntoIterator<Item = &'e Entry>) -> Vec<&'e Key> {
    let mut keys: Vec<&Key> = entries.into_iter().filter_map(|entry| entry.record.lane()).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}
