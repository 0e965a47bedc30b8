//! Gives a transaction's admitted records to the plugin. If that fails, it finds every bad record before the rollback.
//!
//! [`Search`] decides which records to try. This file undoes each failed attempt with a savepoint.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use keylane_core::contract::Effect;
use keylane_core::failure::{EntryFailure, Refusal, Search};
use keylane_core::guard::{Admitted, Entry, Epoch};
use keylane_core::{Cause, Failure};
use keylane_store::Transaction;
use keylane_wasm::{Instance, Order};
use parking_lot::Mutex;

use super::instance::PluginSql;

/// No attempt starts after this time, or after `limits.call_timeout`. The engine then halves the transaction.
const MAX_SEARCH_TIME: Duration = Duration::from_secs(15);

/// After a statement has timed out on a lock, no statement waits for a lock for this long.
const IMPATIENT_FOR: Duration = Duration::from_secs(30);

/// A locked row's record is retried more often than this. So if none has failed for this long, no row is locked.
const LOCK_REMEMBERED_FOR: Duration = Duration::from_secs(30);

/// What the workers of a pipeline have learned about its target.
#[derive(Default)]
pub(super) struct PluginWriter {
    has_joined_tables: AtomicBool,
    /// When a statement last waited for a lock in vain.
    last_lock_timeout: Mutex<Option<Instant>>,
    /// When a statement last failed on a lock, with or without waiting.
    last_lock_met: Mutex<Option<Instant>>,
}

impl PluginWriter {
    /// Returns the indexes of the `entries` that had no effect, because the target has higher versions.
    pub async fn write(
        &self,
        instance: &mut Instance,
        entries: &[Entry],
        admitted: &[Admitted<'_>],
        token_epoch: Epoch,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<usize>, Vec<EntryFailure>> {
        if admitted.is_empty() {
            return Ok(Vec::new());
        }
        let result = self.search(instance, entries, admitted, token_epoch, transaction).await;
        transaction.restore_lock_timeout().await;
        result
    }

    async fn search(
        &self,
        instance: &mut Instance,
        entries: &[Entry],
        admitted: &[Admitted<'_>],
        token_epoch: Epoch,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<usize>, Vec<EntryFailure>> {
        let deadline = Instant::now() + MAX_SEARCH_TIME.min(instance.call_timeout());
        let order =
            if entries.iter().all(Entry::is_in_arrival_order) { Order::ByArrival } else { Order::ByKey };
        let records = in_order(admitted, order);
        // One record needs no search. A replay may write to an external plugin, whose calls can't be undone.
        let may_search = records.len() > 1 && instance.contract().effect == Effect::Transactional;
        let mut is_impatient = self.last_lock_timeout.lock().is_some_and(|at| at.elapsed() < IMPATIENT_FOR);
        if is_impatient {
            transaction.stop_waiting_for_locks().await?;
        }

        let mut search = Search::new(records.iter().map(|record| record.key()));
        let mut kept_out = Vec::new();
        let mut is_at_savepoint = false;
        let mut has_undone = false;
        while let Some(attempt) = search.next_attempt() {
            if may_search && !is_at_savepoint {
                transaction.set_savepoint().await?;
            }
            let attempt: Vec<&Admitted<'_>> = attempt.into_iter().map(|index| records[index]).collect();
            let result = try_records(instance, &attempt, order, token_epoch, transaction).await;
            self.check_order(order, transaction.has_joined_tables(&instance.contract().needs))?;
            is_at_savepoint = false;
            match result {
                Ok(stale) => {
                    kept_out.extend(stale.into_iter().map(|index| attempt[index].entry()));
                    search.passed();
                }
                Err(refusal) => {
                    let timed_out = !is_impatient && has_cause(&refusal, &Cause::TargetLocked);
                    if timed_out {
                        *self.last_lock_timeout.lock() = Some(Instant::now());
                    }
                    search.failed(refusal);
                    if !may_search || instance.is_broken() || transaction.undo_attempt().await.is_err() {
                        search.give_up();
                        break;
                    }
                    has_undone = true;
                    is_at_savepoint = !timed_out;
                    if timed_out {
                        is_impatient = true;
                        transaction.stop_waiting_for_locks().await?;
                    }
                }
            }
            if Instant::now() >= deadline {
                search.give_up();
            }
        }

        if has_undone {
            transaction.check_tables().await?;
        }
        let failure_of = |(record, failure): (Option<usize>, Failure)| EntryFailure {
            entry: record.map(|index| records[index].entry()),
            failure,
        };
        let mut failures: Vec<EntryFailure> = search.into_failures().into_iter().map(failure_of).collect();
        if order == Order::ByArrival {
            self.excuse_violations_during_a_lock(&mut failures);
        }
        if failures.is_empty() { Ok(kept_out) } else { Err(failures) }
    }

    /// A record may break a foreign key only because an earlier record waits for a lock. So while a row is locked, a
    /// violation is retried as that record is, and uses up no attempt.
    fn excuse_violations_during_a_lock(&self, failures: &mut [EntryFailure]) {
        let mut last_lock_met = self.last_lock_met.lock();
        if failures.iter().any(|failed| failed.failure.cause == Cause::TargetLocked) {
            *last_lock_met = Some(Instant::now());
        }
        if last_lock_met.is_none_or(|at| at.elapsed() >= LOCK_REMEMBERED_FOR) {
            return;
        }
        for EntryFailure { failure, .. } in failures {
            if failure.cause == Cause::ConstraintViolated {
                *failure =
                    Failure::new(Cause::TargetLocked, format!("it may need a row that is locked: {failure}"));
            }
        }
    }

    /// Once a transaction has met foreign keys between the plugin's tables, only batches in arrival order may commit.
    fn check_order(&self, order: Order, has_joined_tables: bool) -> Result<(), Failure> {
        const JOINED: &str = "foreign keys join the plugin's tables";
        if has_joined_tables && !self.has_joined_tables.swap(true, Ordering::Relaxed) {
            tracing::info!("{JOINED}, so records are written in arrival order, one transaction at a time");
        }
        if order == Order::ByKey && self.has_joined_tables.load(Ordering::Relaxed) {
            return Err(Failure::new(Cause::NeedsArrivalOrder, JOINED));
        }
        Ok(())
    }
}

async fn try_records(
    instance: &mut Instance,
    records: &[&Admitted<'_>],
    order: Order,
    token_epoch: Epoch,
    transaction: &mut Transaction<'_>,
) -> Result<Vec<usize>, Refusal> {
    let kept_out = instance.attempt(records, order, token_epoch, &mut PluginSql(transaction)).await?;
    transaction.check_deferred().await?;
    Ok(kept_out)
}

fn has_cause(refusal: &Refusal, cause: &Cause) -> bool {
    refusal.failures().iter().any(|failure| failure.cause == *cause)
}

/// `admitted` is sorted by key and then by version. A record never passes a lower version of its key.
fn in_order<'a, 'b>(admitted: &'a [Admitted<'b>], order: Order) -> Vec<&'a Admitted<'b>> {
    if order == Order::ByKey {
        return admitted.iter().collect();
    }
    let mut records = Vec::with_capacity(admitted.len());
    for of_key in admitted.chunk_by(|a, b| a.key() == b.key()) {
        let mut position = 0;
        for record in of_key {
            position = record.entry().max(position);
            records.push((position, record));
        }
    }
    records.sort_by_key(|(position, _)| *position);
    records.into_iter().map(|(_, record)| record).collect()
}
