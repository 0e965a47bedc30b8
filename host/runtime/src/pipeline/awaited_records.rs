//! Lets a run end although held records wait behind pending records that it will not read.
//!
//! Such a pending record is not lost. It is in a partition that another instance reads, or that the next run will.

use std::time::{Duration, Instant};

use keylane_core::Failure;
use keylane_core::guard::PendingRecord;
use keylane_core::guard::held::RowId;
use keylane_store::Connection;

use super::run::Run;

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct AwaitedRecords {
    looked_at: Option<Instant>,
}

impl AwaitedRecords {
    /// For a run whose source has ended. Looks up the positions that the guard wants, and returns whether the due rows
    /// up to `last_row` are now known to wait only for records that another run must read.
    pub async fn are_left_to_others(
        &mut self,
        run: &Run,
        connection: &mut Connection,
        last_row: RowId,
    ) -> Result<bool, Failure> {
        let mut logs = run.engine.positions.wanted();
        if logs.is_empty() || self.looked_at.is_some_and(|time| time.elapsed() < INTERVAL) {
            return Ok(false);
        }
        let awaited = connection.due_rows().awaited_records(&run.registration, last_row).await?;
        for pending in &awaited {
            if !logs.contains(&pending.log) {
                logs.push(pending.log.clone());
            }
        }
        let positions = match run.source.positions(&run.pipeline.definition(), &logs).await {
            Ok(positions) => positions,
            Err(failure) => {
                tokio::time::sleep(INTERVAL).await;
                return Err(failure);
            }
        };
        run.engine.positions.answer(&logs, &positions);
        self.looked_at = Some(Instant::now());

        let is_left = |pending: &PendingRecord| {
            pending.owner != run.owner && !pending.is_lost(&positions, pending.lease_end)
        };
        Ok(!awaited.is_empty() && awaited.iter().all(is_left))
    }
}
