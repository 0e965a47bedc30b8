//! Reads, writes and prunes `keylane_receipts`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use keylane_core::guard::{AppliedVersion, Entry, GuardRow, IssuedReceipt, Receipt, Snapshot};
use keylane_core::sql::{Row, Value};
use keylane_core::{Failure, Key};

use super::guard_rows::{self, guard_key, with_keys};
use super::{GuardStore, Registration, packed};
use crate::error::DbResult;
use crate::session::{Cells, OpenTransaction};

/// The row with this receipt holds the applied version of its key's last pruned receipt.
const LAST_PRUNED: Receipt = Receipt([0; 16]);

/// The most receipts that one transaction prunes.
pub const PRUNE_ROWS: usize = 4_096;

pub struct Receipts<'a>(pub(crate) GuardStore<'a>);

impl Receipts<'_> {
    /// Deletes some of the receipts that are older than `keep`, and returns whether more may be left. It locks
    /// their guard rows, so no batch can see that a receipt is gone without also seeing that it was pruned.
    pub async fn prune(&mut self, pipeline: &Registration, keep: Duration) -> Result<bool, Failure> {
        let GuardStore { session, sql } = &mut self.0;
        session.connect().await?;
        let age = i64::try_from(keep.as_millis()).unwrap_or(i64::MAX);
        let parameters = vec![pipeline.epoch_id(), age.into(), (PRUNE_ROWS as i64).into()];
        let mut expired = Vec::new();
        let mut versions = BTreeMap::<Key, Vec<AppliedVersion>>::new();
        for mut cells in session.query(&sql.expired_receipts, parameters).await?.into_iter().map(Cells::new) {
            let key = Key::from_bytes(&cells.bytes()?);
            expired.push(primary_key(pipeline, &key, Receipt(cells.array()?)));
            versions.entry(key).or_default().extend(packed::read(&mut cells)?.applied);
        }
        if expired.is_empty() {
            return Ok(false);
        }
        let more_may_be_left = expired.len() == PRUNE_ROWS;

        let mut transaction = OpenTransaction::begin(session).await?;
        let store = &mut GuardStore { session: transaction.session(), sql };
        let now = pipeline.lock_and_check(store, sql.shared_lock).await?.now;
        guard_rows::lock(store, pipeline, &versions.keys().collect::<Vec<_>>()).await?;
        let earlier = find(store, pipeline, &versions.keys().map(|key| (key, LAST_PRUNED)).collect()).await?;
        let mut earlier: HashMap<Key, AppliedVersion> =
            earlier.into_iter().filter_map(|found| Some((found.key, found.applied?))).collect();
        let latest = |(key, versions): (Key, Vec<AppliedVersion>)| {
            let latest = earlier.remove(&key).into_iter().chain(versions).reduce(AppliedVersion::later)?;
            Some((key, latest))
        };
        set_last_pruned(store, pipeline, versions.into_iter().filter_map(latest).collect(), now).await?;
        store.session.for_rows(&sql.delete_receipts, &[], expired).await?;
        transaction.commit().await?;
        Ok(more_may_be_left)
    }
}

/// Adds the receipts to a snapshot that already has its guard rows.
pub(super) async fn read(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    entries: &[Entry],
    snapshot: &mut Snapshot,
) -> DbResult<()> {
    let mut wanted = BTreeSet::new();
    for Entry { record, .. } in entries {
        if let Some(key) = record.lane()
            && let Some(receipt) = snapshot.rows.get(key).and_then(|row| Receipt::wanted(record, row))
        {
            wanted.insert((key, receipt));
            wanted.extend(pipeline.contract.id.is_none().then_some((key, LAST_PRUNED)));
        }
    }
    for IssuedReceipt { key, receipt, applied } in find(store, pipeline, &wanted).await? {
        match receipt {
            LAST_PRUNED => snapshot.pruned.extend(applied.map(|applied| (key, applied))),
            _ => snapshot.receipts.extend([receipt]),
        }
    }
    Ok(())
}

async fn find(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    wanted: &BTreeSet<(&Key, Receipt)>,
) -> DbResult<Vec<IssuedReceipt>> {
    let rows = wanted.iter().map(|(key, receipt)| primary_key(pipeline, key, *receipt)).collect();
    let rows = store.session.for_rows(&store.sql.find_receipts, &[], rows).await?;
    let read = |(key, mut cells): (Key, Cells)| {
        Ok(IssuedReceipt {
            key,
            receipt: Receipt(cells.array()?),
            applied: packed::read(&mut cells)?.applied,
        })
    };
    with_keys(rows, wanted.iter().map(|(key, _)| *key))?.into_iter().map(read).collect()
}

/// The caller has locked the keys' guard rows. Only a receipt that may be pruned gets `now` as its `written_at`.
pub(super) async fn write(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    receipts: &[IssuedReceipt],
    now: i64,
) -> DbResult<()> {
    let row = |IssuedReceipt { key, receipt, applied }: &IssuedReceipt| {
        let mut row = primary_key(pipeline, key, *receipt);
        row.push((applied.is_some() && *receipt != LAST_PRUNED).then_some(now).into());
        row.extend(packed::values(&GuardRow { applied: applied.clone(), ..GuardRow::default() }));
        row
    };
    let rows = receipts.iter().map(row).collect();
    store.session.for_rows(&store.sql.replace_receipts, &[], rows).await.map(drop)
}

/// From now on, a record at or below its key's given version is stale, and not late.
pub(super) async fn set_last_pruned(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    versions: Vec<(Key, AppliedVersion)>,
    now: i64,
) -> DbResult<()> {
    let receipt = |(key, applied)| IssuedReceipt { key, receipt: LAST_PRUNED, applied: Some(applied) };
    write(store, pipeline, &versions.into_iter().map(receipt).collect::<Vec<_>>(), now).await
}

fn primary_key(pipeline: &Registration, key: &Key, receipt: Receipt) -> Row {
    vec![pipeline.epoch_id(), guard_key(key), Value::Bytes(receipt.0.into())]
}
