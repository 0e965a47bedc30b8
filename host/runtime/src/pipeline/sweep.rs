//! The sweep: brings held rows that are due back to the guard, and does the store's chores.
//!
//! Every instance sweeps, and two may pick up one row. The guard lets only one of them apply it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::Failure;
use keylane_core::contract::Mode;
use keylane_core::failure::Action;
use keylane_core::guard::held::{Reason, RowId};
use keylane_core::text::quote;
use keylane_store::{Connection, HeldFilter};

use super::running::Running;
use crate::operator::advice;
use crate::waits;

/// For what other instances and operators make due. This instance's own work wakes the sweep.
const INTERVAL: Duration = Duration::from_millis(500);

/// Between two sweeps, so that many wakings make one.
const PAUSE: Duration = Duration::from_millis(10);

const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

/// A gap is reported once it is this old, which is how often the store is looked at for one.
const OLD_GAP: Duration = Duration::from_secs(10);
const REPORT_GAPS_AGAIN: Duration = Duration::from_secs(60);
const GAPS_REPORTED: usize = 5;

pub(super) struct Sweeper {
    running: Arc<Running>,
    connection: Connection,
    /// Once the feed has ended, the last row that is waited for. Other instances go on adding more.
    last: Option<RowId>,
    prune_at: Instant,
    report_at: Instant,
}

impl Sweeper {
    pub fn new(running: Arc<Running>, connection: Connection) -> Self {
        Self { running, connection, last: None, prune_at: Instant::now(), report_at: Instant::now() }
    }

    pub async fn run(mut self) {
        let running = Arc::clone(&self.running);
        while let Some(swept) = running.queue.unless_stopped(self.round()).await {
            match swept {
                Ok(()) => {}
                Err(failure) if failure.action() == Action::RunAgain => {}
                Err(failure) if failure.is_transient() => {
                    running.queue.monitor.waits(&failure.to_string());
                    running.outage.say(format!("waiting: {failure}"));
                }
                Err(failure) => running.queue.fail(failure.to_string()),
            }
            let has_chores = self.last.is_some() || self.prune_at <= Instant::now();
            running.queue.sleep(PAUSE).await;
            running.queue.await_sweep(if has_chores { 4 * PAUSE } else { INTERVAL }).await;
        }
    }

    async fn round(&mut self) -> Result<(), Failure> {
        let running = Arc::clone(&self.running);
        let Running { pipeline, registration, queue, .. } = &*running;
        if self.last.is_none() && queue.feed_has_ended() {
            self.last = Some(self.connection.due_rows().last_row().await?);
        }
        let (in_hand, room) = queue.swept();
        let swept = self.connection.due_rows().poll(registration, &in_hand, room).await?;
        let mut records = Vec::with_capacity(swept.len());
        for row in swept {
            let decoded = if row.skipped {
                Vec::new()
            } else {
                pipeline.decoding.decode(&row.message.clone().into()).await?
            };
            records.push((row.row, row.into_record(|_| decoded)));
        }
        queue.push_swept(records);

        let (now, keep) = (Instant::now(), pipeline.config.keep_receipts);
        if self.prune_at <= now {
            self.prune_at = now + PRUNE_INTERVAL.min(keep);
            if pipeline.plugin.contract().mode == Mode::Every
                && self.connection.receipts().prune(registration, keep).await?
            {
                self.prune_at = now;
            }
        }
        if let Some(last) = self.last
            && !self.connection.due_rows().has_pending(registration, last).await?
        {
            self.report_gaps(Duration::ZERO).await?;
            queue.stop();
        } else if self.last.is_none() && self.report_at <= now {
            let old = waits::scaled(OLD_GAP);
            self.report_at = now + if self.report_gaps(old).await? { REPORT_GAPS_AGAIN } else { old };
        }
        Ok(())
    }

    /// Warns of the oldest gaps, and returns whether there were any.
    async fn report_gaps(&mut self, at_least: Duration) -> Result<bool, Failure> {
        if self.running.pipeline.plugin.contract().mode != Mode::Sequence {
            return Ok(false);
        }
        let (config, mut keys) = (&self.running.pipeline.config, HashSet::new());
        let filter = HeldFilter { reason: Some(Reason::Early), ..HeldFilter::default() };
        let rows = self.connection.held_rows().list(&config.name, &filter, None).await?;
        for row in rows.iter().filter(|row| row.age >= at_least && !row.orphaned && row.request.is_none()) {
            let Some(key) = row.key.as_ref().filter(|key| keys.insert(*key)) else { continue };
            if keys.len() > GAPS_REPORTED {
                tracing::warn!(
                    "more keys have gaps; `{}` lists them",
                    advice::command("held list", &config.path, "--reason early")
                );
                break;
            }
            let (key, age) = (quote(&key.to_string()), advice::age(row.age));
            tracing::warn!(
                "key {key} has waited {age} at a gap in its sequence. {}",
                advice::for_row(&config.path, row)
            );
        }
        Ok(!keys.is_empty())
    }
}
