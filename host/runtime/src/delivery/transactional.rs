//! Transactional delivery: the plugin's SQL and the guard's rows commit together, or not at all.

use async_trait::async_trait;
use keylane_core::Contract;
use keylane_core::engine::{Settings, UserLimits};
use keylane_core::failure::EntryFailure;
use keylane_core::guard::{Entry, Judgement};
use keylane_store::Transaction;

use super::plugin_writer::PluginWriter;
use super::{Context, Delivery, InstanceSlot, run_guard};

#[derive(Default)]
pub struct Transactional(PluginWriter);

#[async_trait]
impl Delivery for Transactional {
    fn engine_settings(&self, limits: UserLimits, contract: &Contract) -> Settings {
        Settings::transactional(limits, contract)
    }

    /// The guard's rows are written first, so the plugin sees only the records that this transaction has won.
    async fn deliver<'a>(
        &self,
        context: Context<'_>,
        entries: &'a [Entry],
        transaction: &mut Transaction<'_>,
        instance: &mut InstanceSlot,
    ) -> Result<Judgement<'a>, Vec<EntryFailure>> {
        let mut judgement = run_guard(context, entries, transaction).await?;
        let epoch = context.registration.epoch;
        let kept_out =
            self.0.write(instance.instance()?, entries, &judgement.admitted, epoch, transaction).await?;
        if !kept_out.is_empty() {
            transaction.write(context.registration, &judgement.keep_out(entries, &kept_out)).await?;
        }
        Ok(judgement)
    }
}
