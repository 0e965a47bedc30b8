//! The claims of calls that may be under way: pending records in guard rows, and claims in held rows.

use std::collections::HashMap;
use std::time::Duration;

use keylane_core::guard::held::Owner;
use keylane_core::guard::{GuardRow, PendingRecord};
use keylane_core::sql::Row;
use keylane_core::{Failure, Key};

use super::instances::duration;
use super::{DueRows, GuardStore, Instances, Registration, guard_rows, guard_scan};
use crate::error::DbResult;
use crate::session::{Cells, OpenTransaction};

/// The most guard rows that one transaction locks in order to end their leases.
const LEASES_PER_TRANSACTION: usize = 4_096;

/// A record whose call was admitted, and whose answer is not in the store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenClaim {
    pub owner: Owner,
    /// Zero if the lease has ended.
    pub lease_left: Duration,
    /// A pending record's key is shortened if it is long.
    pub key: Option<Key>,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// The keys that may have a pending record. By default they are unknown, and all guard rows are searched.
///
/// They stay known only during a pause, when no key gets a new pending record.
#[derive(Debug, Default)]
pub struct PendingKeys(Option<Vec<Key>>);

impl PendingKeys {
    /// For a transactional plugin, which has no pending records.
    pub fn none() -> Self {
        Self(Some(Vec::new()))
    }
}

impl Instances<'_> {
    /// The claims in held rows, oldest first, and then the pending records of `pending_keys`. Narrows `pending_keys` to
    /// those that it found.
    pub async fn open_claims(
        &mut self,
        pipeline: &Registration,
        pending_keys: &mut PendingKeys,
    ) -> Result<Vec<OpenClaim>, Failure> {
        let store = &mut self.0;
        store.session.connect().await?;
        // The guard rows are read first, because a claim may move from there to a held row.
        let mut rows = match &pending_keys.0 {
            None => guard_scan::pending_rows(store, pipeline.epoch_id()).await?,
            Some(keys) => {
                let keys: Vec<&Key> = keys.iter().collect();
                guard_rows::read_many(store, pipeline, &keys).await?.into_iter().collect()
            }
        };
        rows.retain(|(_, row)| row.pending.is_some());
        rows.sort_by(|(a, _), (b, _)| a.cmp(b));
        pending_keys.0 = Some(rows.iter().map(|(key, _)| key.clone()).collect());

        let mut claims = held_claims(store, pipeline).await?;
        let now = store.now().await?;
        claims.extend(rows.into_iter().filter_map(|(key, row)| pending_claim(key, row, now)));
        Ok(claims)
    }
}

impl DueRows<'_> {
    /// Searches all guard rows for pending records, without locks. A long key comes in the short form that the store indexes.
    pub async fn pending_records(
        &mut self,
        pipeline: &Registration,
    ) -> Result<Vec<(Key, PendingRecord)>, Failure> {
        self.0.session.connect().await?;
        let rows = guard_scan::pending_rows(&mut self.0, pipeline.epoch_id()).await?;
        Ok(rows.into_iter().filter_map(|(key, row)| Some((key, *row.pending?))).collect())
    }

    /// Ends the leases of `owner`, so that other instances need not wait for them. `keys` are those that may have a
    /// pending record of the owner. The owner must have no external call in progress.
    pub async fn release_claims(
        &mut self,
        pipeline: &Registration,
        owner: Owner,
        keys: &[Key],
    ) -> Result<(), Failure> {
        let GuardStore { session, sql } = &mut self.0;
        session.connect().await?;
        session.call(&sql.release_claims, vec![pipeline.epoch_id(), owner.0.into()]).await?;

        let mut keys: Vec<&Key> = keys.iter().collect();
        keys.sort_unstable();
        keys.dedup();
        for keys in keys.chunks(LEASES_PER_TRANSACTION) {
            let mut transaction = OpenTransaction::begin(session).await?;
            let store = &mut GuardStore { session: transaction.session(), sql };
            let now = pipeline.lock_and_check(store, sql.shared_lock).await?.now;
            let mut rows: HashMap<Key, GuardRow> = guard_rows::lock(store, pipeline, keys).await?;
            rows.retain(|_, row| row.end_lease(owner, now));
            guard_rows::replace(store, pipeline, &Vec::from_iter(rows)).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}

fn pending_claim(key: Key, row: GuardRow, now: i64) -> Option<OpenClaim> {
    row.pending.map(|pending| OpenClaim {
        owner: pending.owner,
        lease_left: duration(pending.lease_end.saturating_sub(now)),
        key: Some(key),
        topic: pending.log.topic.clone(),
        partition: pending.log.partition,
        offset: pending.version.offset.0,
    })
}

async fn held_claims(store: &mut GuardStore<'_>, pipeline: &Registration) -> DbResult<Vec<OpenClaim>> {
    let select = format!(
        "SELECT owner, due_at - {}, whole_key, topic, kafka_partition, kafka_offset FROM keylane_held
         WHERE epoch_id = ? AND due_at IS NOT NULL AND owner IS NOT NULL ORDER BY id",
        store.sql.now
    );
    let read = |row: Row| {
        let mut cells = Cells::new(row);
        Ok(OpenClaim {
            owner: Owner(cells.integer()?),
            lease_left: duration(cells.integer()?),
            key: cells.optional(Cells::bytes)?.map(|bytes| Key::from_bytes(&bytes)),
            topic: cells.text()?,
            partition: cells.integer()?,
            offset: cells.integer()?,
        })
    };
    store.session.query(&select, vec![pipeline.epoch_id()]).await?.into_iter().map(read).collect()
}
