//! External delivery: one transaction claims a record, a caller calls the plugin, and a later transaction stores the result.

use async_trait::async_trait;
use keylane_core::engine::{Settings, UserLimits};
use keylane_core::failure::EntryFailure;
use keylane_core::guard::{Entry, Judgement};
use keylane_core::{Contract, Failure, Key};
use keylane_store::{Connection, Transaction};
use keylane_wasm::Plugin;

use super::{Context, Delivery, InstanceSlot, run_guard};

pub struct External;

#[async_trait]
impl Delivery for External {
    fn engine_settings(&self, limits: UserLimits, contract: &Contract) -> Settings {
        Settings::external(limits, contract)
    }

    /// Only callers have plugin instances.
    async fn open_plugin(&self, _: &Plugin, _: &mut InstanceSlot, _: &mut Connection) -> Result<(), Failure> {
        Ok(())
    }

    async fn deliver<'a>(
        &self,
        context: Context<'_>,
        entries: &'a [Entry],
        transaction: &mut Transaction<'_>,
        _: &mut InstanceSlot,
    ) -> Result<Judgement<'a>, Vec<EntryFailure>> {
        Ok(run_guard(context, entries, transaction).await?)
    }

    /// Ends the leases of this instance's remaining claims, so that another instance can repeat those calls at once.
    async fn after_stop(&self, context: Context<'_>, claimed_keys: &[Key], connection: &mut Connection) {
        if let Err(failure) = connection
            .due_rows()
            .release_claims(context.registration, context.rules.owner, claimed_keys)
            .await
        {
            tracing::warn!("unfinished calls will be repeated once their leases end: {failure}");
        }
    }
}
