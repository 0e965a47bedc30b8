//! Delivery: what happens inside one store transaction, and so how a record reaches the plugin.
//!
//! | delivery | inside the transaction | the plugin is called |
//! | --- | --- | --- |
//! | [`Transactional`] | lock, judge, write the guard, run the plugin's SQL | in the transaction |
//! | [`External`] | lock, judge, write claims and the results of earlier calls | after the commit, by a caller |
//! | [`Replay`] | lock, find each key's current record | in the transaction, which writes only fences |

mod external;
mod instance;
mod plugin_writer;
mod replay;
mod transactional;

use std::sync::Arc;

use async_trait::async_trait;
use keylane_core::contract::Effect;
use keylane_core::engine::{Settings, UserLimits};
use keylane_core::failure::EntryFailure;
use keylane_core::guard::{Entry, Judgement, Rules, Snapshot, judge};
use keylane_core::{Contract, Failure, Key};
use keylane_store::{Connection, Registration, Transaction};
use keylane_wasm::Plugin;

pub use self::external::External;
pub use self::instance::InstanceSlot;
pub use self::replay::Replay;
pub use self::transactional::Transactional;
use crate::positions::ReadPositions;

/// What a delivery needs to know of the running pipeline.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub plugin: &'a Plugin,
    pub registration: &'a Registration,
    pub rules: &'a Rules,
    pub positions: &'a ReadPositions,
}

#[async_trait]
pub trait Delivery: Send + Sync {
    fn engine_settings(&self, limits: UserLimits, contract: &Contract) -> Settings;

    /// Whether it writes guard rows and held rows. Only then does the pipeline migrate the store and poll held rows.
    fn writes_guard(&self) -> bool {
        true
    }

    /// Before a transaction: makes sure that the worker has a plugin instance, if it needs one.
    async fn open_plugin(
        &self,
        plugin: &Plugin,
        instance: &mut InstanceSlot,
        connection: &mut Connection,
    ) -> Result<(), Failure> {
        instance.open(plugin, connection).await
    }

    /// Does a transaction's work. The caller commits if this succeeds, and rolls back if it fails.
    async fn deliver<'a>(
        &self,
        context: Context<'_>,
        entries: &'a [Entry],
        transaction: &mut Transaction<'_>,
        instance: &mut InstanceSlot,
    ) -> Result<Judgement<'a>, Vec<EntryFailure>>;

    /// After the last worker and caller have exited. `claimed_keys` are the keys whose claims this run has not ended.
    async fn after_stop(&self, _context: Context<'_>, _claimed_keys: &[Key], _connection: &mut Connection) {}
}

/// The delivery of new records to a plugin with this effect.
pub fn for_effect(effect: Effect) -> Arc<dyn Delivery> {
    match effect {
        Effect::Transactional => Arc::new(Transactional::default()),
        Effect::External => Arc::new(External),
    }
}

/// Takes `entries` through the guard. Once this succeeds, no other writer can change their keys until the commit.
async fn run_guard<'a>(
    context: Context<'_>,
    entries: &'a [Entry],
    transaction: &mut Transaction<'_>,
) -> Result<Judgement<'a>, Failure> {
    let snapshot = transaction.lock(context.registration, entries).await?;
    judge_and_write(context, entries, snapshot, transaction).await
}

/// `snapshot` is what `transaction` has locked for `entries`.
pub(crate) async fn judge_and_write<'a>(
    Context { registration, rules, positions, .. }: Context<'_>,
    entries: &'a [Entry],
    mut snapshot: Snapshot,
    transaction: &mut Transaction<'_>,
) -> Result<Judgement<'a>, Failure> {
    snapshot.positions = positions.of(snapshot.abandoned(rules).map(|pending| &pending.log));
    let judgement = judge(entries, snapshot, rules);
    transaction.write(registration, &judgement.writes).await?;
    Ok(judgement)
}
