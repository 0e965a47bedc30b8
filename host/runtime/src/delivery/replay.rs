//! Replay delivery: gives the plugin each key's current record again, while that key's guard row is locked.

use async_trait::async_trait;
use keylane_core::Contract;
use keylane_core::engine::{Settings, UserLimits};
use keylane_core::failure::EntryFailure;
use keylane_core::guard::{Entry, Epoch, Judgement, replay};
use keylane_store::Transaction;

use super::{Context, Delivery, InstanceSlot};

pub struct Replay {
    dry_run: bool,
    /// Idempotency tokens are made from this random epoch. With the pipeline's own, a receiver would ignore the replay.
    token_epoch: Epoch,
}

impl Replay {
    pub fn new(dry_run: bool) -> Self {
        Self { dry_run, token_epoch: Epoch(fastrand::u128(..).to_be_bytes()) }
    }
}

#[async_trait]
impl Delivery for Replay {
    fn engine_settings(&self, limits: UserLimits, contract: &Contract) -> Settings {
        Settings::replay(limits, contract)
    }

    fn writes_guard(&self) -> bool {
        false
    }

    async fn deliver<'a>(
        &self,
        context: Context<'_>,
        entries: &'a [Entry],
        transaction: &mut Transaction<'_>,
        instance: &mut InstanceSlot,
    ) -> Result<Judgement<'a>, Vec<EntryFailure>> {
        let snapshot = transaction.lock_rows(context.registration, entries).await?;
        let judgement = replay(entries, snapshot);
        if !self.dry_run {
            instance.write(&judgement.admitted, self.token_epoch, transaction).await?;
        }
        Ok(judgement)
    }
}
