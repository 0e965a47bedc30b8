//! Prunes the receipts of mode `every`, and slows the workers down if they would write faster than it prunes.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::failure::Action;
use keylane_store::{Connection, PRUNE_ROWS};
use tokio::sync::watch;

use super::run::Run;

/// The pause after the pruner has caught up, or has failed.
const PRUNE_INTERVAL: Duration = Duration::from_secs(5);

/// The receipts that workers may write for each full round of pruning. It is less than a round, so the pruner gains.
const ALLOWANCE_PER_ROUND: i64 = PRUNE_ROWS as i64 / 4 * 3;

/// How many more receipts the workers may write while expired receipts are left. `None` means no limit.
pub(super) struct ReceiptAllowance(watch::Sender<Option<i64>>);

impl ReceiptAllowance {
    /// A run that prunes counts as behind until its first round has ended.
    pub fn new(prunes: bool) -> Self {
        Self(watch::Sender::new(prunes.then_some(ALLOWANCE_PER_ROUND)))
    }

    pub fn is_pruner_behind(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Charges for receipts that were written, and waits until the pruner has made up for them.
    pub async fn spend(&self, receipts: usize) {
        if receipts == 0 || !self.is_pruner_behind() {
            return;
        }
        self.0.send_modify(|allowance| *allowance = allowance.map(|left| left - receipts as i64));
        // The sender is `self`, so the channel can't close.
        let _ = self.0.subscribe().wait_for(|allowance| allowance.is_none_or(|left| left >= 0)).await;
    }

    fn end_round(&self, has_more: bool) {
        self.0.send_modify(|allowance| {
            // What was not used is not saved up.
            *allowance = has_more.then_some(allowance.unwrap_or(0).min(0) + ALLOWANCE_PER_ROUND);
        });
    }
}

pub(super) async fn prune_receipts(run: Arc<Run>, mut connection: Connection) {
    let keep = run.pipeline.settings.keep_receipts;
    let pruning = async {
        loop {
            let pruned = connection.receipts().prune(&run.registration, keep).await;
            run.receipt_allowance.end_round(pruned == Ok(true));
            match pruned {
                Ok(true) => continue,
                Ok(false) => {}
                Err(failure) if failure.action() == Action::RunAgain => continue,
                Err(failure) if failure.is_transient() => {
                    run.retry_warnings.say(format!("receipts will be pruned later: {failure}"));
                }
                Err(failure) => return run.engine.update(|engine, _| engine.fail(failure)),
            }
            tokio::time::sleep(PRUNE_INTERVAL.min(keep)).await;
        }
    };
    run.engine.unless_stopping(pruning).await;
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    #[test]
    fn workers_wait_only_while_they_have_written_more_than_was_pruned() {
        let context = &mut Context::from_waker(Waker::noop());
        let allowance = ReceiptAllowance::new(true);
        let round = ALLOWANCE_PER_ROUND as usize;
        assert!(pin!(allowance.spend(round)).poll(context).is_ready());

        let mut spending = pin!(allowance.spend(2 * round));
        assert!(spending.as_mut().poll(context).is_pending());
        allowance.end_round(true);
        assert!(spending.as_mut().poll(context).is_pending());
        allowance.end_round(true);
        assert!(spending.poll(context).is_ready());

        allowance.end_round(false);
        assert!(pin!(allowance.spend(100 * round)).poll(context).is_ready());
    }
}
