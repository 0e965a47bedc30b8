//! Replay delivery: gives the plugin each key's current record again, while that key's guard row is locked.
//!
//! For a fenced plugin, an earlier transaction first stores a new fence for the key.

use async_trait::async_trait;
use keylane_core::Contract;
use keylane_core::contract::Effect;
use keylane_core::engine::{Settings, UserLimits};
use keylane_core::failure::{Cause, EntryFailure};
use keylane_core::guard::{Entry, Epoch, Judgement, replay};
use keylane_store::Transaction;

use super::plugin_writer::PluginWriter;
use super::{Context, Delivery, InstanceSlot};

pub struct Replay {
    dry_run: bool,
    /// Idempotency tokens are made from this random epoch. With the pipeline's own, a receiver would ignore the replay.
    token_epoch: Epoch,
    writer: PluginWriter,
}

impl Replay {
    pub fn new(dry_run: bool) -> Self {
        Self {
            dry_run,
            token_epoch: Epoch(fastrand::u128(..).to_be_bytes()),
            writer: PluginWriter::default(),
        }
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
        let snapshot = match context.rules.effect {
            Effect::Transactional => transaction.lock_rows(context.registration, entries).await?,
            Effect::External => transaction.lock_to_inspect(context.registration, entries).await?,
        };
        let mut judgement = replay(entries, snapshot, context.rules.is_fenced && !self.dry_run);
        if !judgement.writes.guard_updates.is_empty() {
            transaction.write(context.registration, &judgement.writes).await?;
        }
        if !self.dry_run {
            let written = self.writer.write(
                instance.instance()?,
                entries,
                &judgement.admitted,
                self.token_epoch,
                transaction,
            );
            let kept_out = written.await.map_err(|failures| {
                Vec::from_iter(failures.into_iter().map(|failed| stop_at_404(failed, entries)))
            })?;
            judgement.keep_out(entries, &kept_out);
        }
        Ok(judgement)
    }
}

/// A replay has no claims that an operator could skip, so retrying a 404 might never end.
fn stop_at_404(mut failed: EntryFailure, entries: &[Entry]) -> EntryFailure {
    if failed.failure.cause == Cause::HttpNotFound {
        failed.failure.cause = Cause::HttpWrongUrl;
        if let Some(Entry { record, .. }) = failed.entry.and_then(|index| entries.get(index))
            && let Some(key) = record.lane()
        {
            let place =
                format!("key {}, {} offset {}", key.quoted(), record.message.log, record.message.offset.0);
            failed.failure.message = format!("{place}: {}", failed.failure.message);
        }
    }
    failed
}
