//! A worker's task: runs the transactions that the engine asks for, on one connection to the store.

use std::sync::Arc;

use keylane_core::engine::backlog::Backlog;
use keylane_core::engine::{GenerationId, Worker};
use keylane_core::failure::{Action, EntryFailure, MAX_BACKOFF};
use keylane_core::guard::held::Reason;
use keylane_core::guard::{Disposition, Entry, HeldNotice, Judgement};
use keylane_core::{Failure, Key, Outcome};
use keylane_store::Connection;

use super::generation::PluginGeneration;
use super::run::Run;
use super::table_changes;
use crate::delivery::InstanceSlot;
use crate::monitor::{STALE_UPDATES_IN_A_ROW, Waiter};
use crate::operator::advice;

pub(super) struct WorkerTask {
    generation: Arc<PluginGeneration>,
    connection: Connection,
    instance: InstanceSlot,
}

impl WorkerTask {
    pub fn new(generation: Arc<PluginGeneration>, connection: Connection) -> Self {
        Self { generation, connection, instance: InstanceSlot::default() }
    }

    pub async fn open_plugin(&mut self) -> Result<(), Failure> {
        let PluginGeneration { run, plugin, .. } = &*self.generation;
        run.delivery.open_plugin(plugin, &mut self.instance, &mut self.connection).await
    }

    pub async fn run(mut self, id: GenerationId) {
        let run = Arc::clone(&self.generation.run);
        let mut worker = Worker::new(id);
        while run.engine.next_transaction(&mut worker).await {
            match self.transact(worker.entries()).await {
                Ok(Judgement {
                    dispositions,
                    notices,
                    made_rows_due,
                    stale_after_delete,
                    stale_updates,
                    admitted,
                    ..
                }) => {
                    drop(admitted);
                    run.pipeline.monitor.stale_after_delete.inc_by(stale_after_delete);
                    log_held(&run, &notices);
                    if run.delivery.writes_guard() {
                        let frozen_keys = &run.pipeline.monitor.frozen_keys;
                        log_frozen(
                            &run,
                            &frozen_keys.observe(worker.entries(), &dispositions, &stale_updates),
                        );
                    }
                    let applied = dispositions
                        .iter()
                        .filter(|done| **done == Disposition::Done(Outcome::Applied))
                        .count();
                    run.engine.committed(&mut worker, dispositions, made_rows_due);
                    run.stall.committed();
                    self.check_held_limit(id, notices.len()).await;
                    run.engine.unless_stopping(run.receipt_allowance.spend(applied)).await;
                }
                Err(failures) => {
                    let has_room = run.engine.with_backlog(Backlog::has_room);
                    if let Some(cause) = run.stall.failed(worker.entries(), &failures, has_room) {
                        run.report_wait(Waiter::Workers, cause, MAX_BACKOFF);
                    }
                    let action =
                        run.engine.update(|engine, now| engine.rolled_back(&mut worker, failures, now));
                    if let Some(action) = action {
                        run.report_retry(action, Waiter::Workers);
                    }
                }
            }
        }
    }

    async fn transact<'a>(&mut self, entries: &'a [Entry]) -> Result<Judgement<'a>, Vec<EntryFailure>> {
        self.open_plugin().await?;
        let generation = &*self.generation;
        let Run { delivery, pipeline, .. } = &*generation.run;
        let _timer = pipeline.monitor.transaction_latency.start_timer();
        let mut transaction = self.connection.begin().await?;
        let work = async {
            let judgement =
                delivery.deliver(generation.context(), entries, &mut transaction, &mut self.instance).await?;
            // Dead letters are sent before the commit, so that a crash can repeat one but can't lose it.
            if let Some(dead_letters) = &generation.dead_letters {
                dead_letters.copy(&judgement.notices).await?;
            }
            Ok(judgement)
        };
        let result = work.await;
        if delivery.writes_guard() {
            pipeline.observe(transaction.checked().control);
        }
        match result {
            Ok(_) => transaction.commit().await?,
            Err(_) => {
                transaction.rollback().await;
                table_changes::make(generation, &mut self.connection).await?;
            }
        }
        result
    }

    async fn check_held_limit(&mut self, id: GenerationId, newly_held: usize) {
        let PluginGeneration { run, max_held, .. } = &*self.generation;
        if newly_held == 0 || !run.delivery.writes_guard() {
            return;
        }
        run.held_limit.add(newly_held);
        if let Err(failure) =
            run.held_limit.check(&run.pipeline.settings, *max_held, &mut self.connection).await
            && failure.action() == Action::Stop
        {
            run.engine.update(|engine, _| engine.fail_from(id, failure));
        }
    }
}

fn log_frozen(run: &Run, keys: &[Key]) {
    let Some(key) = keys.first() else { return };
    let others =
        if keys.len() > 1 { format!(" (and of {} more keys)", keys.len() - 1) } else { String::new() };
    run.held_warnings.say(format!(
        "the last {STALE_UPDATES_IN_A_ROW} updates of key {}{others} were all stale, so its version may be far too \
         high. To check: {}",
        key.quoted(),
        advice::command("audit", &run.pipeline.definition().config.path, ""),
    ));
}

/// Logs the first record that a transaction held for each reason, and how many more there were.
pub(super) fn log_held(run: &Run, notices: &[HeldNotice]) {
    for reason in Reason::ALL {
        let mut with_reason = notices.iter().filter(|notice| notice.reason == *reason);
        let Some(HeldNotice { record, key, error, .. }) = with_reason.next() else { continue };
        let outcome = match run.delivery.writes_guard() {
            true => format!("held as {}", reason.name()),
            false => format!("not replayed ({})", reason.name()),
        };
        let message = &record.message;
        let key = key.as_ref().map(|key| format!(", key {}", key.quoted())).unwrap_or_default();
        let others = match with_reason.count() {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        run.held_warnings
            .say(format!("{outcome}: {} offset {}{key}: {error}{others}", message.log, message.offset.0));
    }
}
