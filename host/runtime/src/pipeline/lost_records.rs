//! Finds the lost records of keys that get no further record, so that `held list` has them.
//!
//! Only a scan of the whole guard finds them. So a sweep runs only after the source has skipped records, as after
//! `offsets reset` or in a re-created topic. The guard itself decides which records are lost.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::contract::Effect;
use keylane_core::guard::{Entry, PendingRecord};
use keylane_core::record::key::MAX_INDEXED_LEN;
use keylane_core::{Failure, Key};
use keylane_store::{Access, Connection};

use super::run::Run;
use super::worker::log_held;
use crate::delivery::{Context, judge_and_write};

/// The time between two looks at the records whose leases have not ended, and before another attempt.
const INTERVAL: Duration = Duration::from_secs(1);
const KEYS_PER_TRANSACTION: usize = 1_024;

type Suspect = (Key, PendingRecord);

pub(super) struct LostRecordSweep {
    run: Arc<Run>,
}

impl LostRecordSweep {
    pub fn new(run: Arc<Run>) -> Self {
        Self { run }
    }

    pub async fn run(self) {
        let engine = &self.run.engine;
        let sweeping = async {
            loop {
                let skips = engine.positions.begin_sweep().await;
                match self.sweep().await {
                    Ok(()) => engine.positions.end_sweep(skips),
                    // The workers and the held-row poller report an unavailable store.
                    Err(failure) if failure.is_transient() => {
                        tracing::debug!("the search for lost records will start again: {failure}");
                        tokio::time::sleep(INTERVAL).await;
                    }
                    Err(failure) => return engine.update(|engine, _| engine.fail(failure)),
                }
            }
        };
        engine.unless_stopping(sweeping).await;
    }

    /// Returns once each pending record of an earlier run is held as `lost`, has moved on, or can come again.
    async fn sweep(&self) -> Result<(), Failure> {
        let Run { pipeline, engine, registration, owner, .. } = &*self.run;
        if pipeline.definition().plugin.contract().effect != Effect::External {
            return Ok(());
        }
        let mut connection = pipeline.connection(Access::Write)?;
        let mut suspects = connection.due_rows().pending_records(registration).await?;
        // A long key is left to its next record, because its guard row doesn't have the whole key.
        suspects.retain(|(key, pending)| pending.owner != *owner && key.as_bytes().len() < MAX_INDEXED_LEN);
        loop {
            suspects.retain(|(_, pending)| self.may_be_lost(pending));
            if suspects.is_empty() {
                return Ok(());
            }
            if !engine.monitor.is_paused() {
                let mut left = Vec::new();
                for page in suspects.chunks(KEYS_PER_TRANSACTION) {
                    left.extend(self.judge(page, &mut connection).await?);
                }
                suspects = left;
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// Whether the record will be lost when its lease ends, or that is not known yet.
    fn may_be_lost(&self, pending: &PendingRecord) -> bool {
        let positions = &self.run.engine.positions;
        !positions.is_known(&pending.log) || pending.is_lost(&positions.of([&pending.log]), pending.lease_end)
    }

    /// Has the guard look at the suspects' keys. Returns the suspects that were still pending before that.
    async fn judge(
        &self,
        suspects: &[Suspect],
        connection: &mut Connection,
    ) -> Result<Vec<Suspect>, Failure> {
        let Run { pipeline, engine, registration, owner, held_limit, .. } = &*self.run;
        let definition = pipeline.definition();
        let rules = definition.rules(*owner);
        let context =
            Context { plugin: &definition.plugin, registration, rules: &rules, positions: &engine.positions };
        let entries: Vec<Entry> = suspects.iter().map(|(key, pending)| pending.probe(key)).collect();

        let mut transaction = connection.begin().await?;
        let work = async {
            let snapshot = transaction.lock(registration, &entries).await?;
            let is_unchanged = |(key, pending): &&Suspect| {
                snapshot.rows.get(key).is_some_and(|row| row.pending.as_deref() == Some(pending))
            };
            let left: Vec<Suspect> = suspects.iter().filter(is_unchanged).cloned().collect();
            let judgement = judge_and_write(context, &entries, snapshot, &mut transaction).await?;
            Ok::<_, Failure>((left, judgement.notices))
        };
        let result = work.await;
        match result {
            Ok(_) => transaction.commit().await?,
            Err(_) => transaction.rollback().await,
        }
        let (left, notices) = result?;
        log_held(&self.run, &notices);
        held_limit.add(notices.len());
        Ok(left)
    }
}
