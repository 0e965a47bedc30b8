//! The held-row poller: reads the held rows that are due into the engine, so that the guard judges them again.
//! It also warns of gaps.
//!
//! Every instance polls, and two instances may read the same row. The guard lets only one of them apply it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::Failure;
use keylane_core::contract::Mode;
use keylane_core::failure::Action;
use keylane_core::guard::held::{Reason, RowId};
use keylane_store::{Connection, HeldFilter};

use super::awaited_records::AwaitedRecords;
use super::run::Run;
use crate::monitor::Waiter;
use crate::operator::advice;
use crate::waits;

/// How soon this instance finds a row that another instance or an operator made due. Its own work wakes the poller.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The interval while the run is about to end.
const BUSY_POLL_INTERVAL: Duration = Duration::from_millis(40);

/// The least time between two polls, so that many wakeups cause only one poll.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A gap is reported when it is this old. The store is checked for gaps this often too.
const GAP_WARNING_AGE: Duration = Duration::from_secs(10);
const REPEAT_GAP_WARNING_AFTER: Duration = Duration::from_secs(60);
const MAX_GAPS_IN_A_WARNING: usize = 5;

pub(super) struct HeldRowPoller {
    run: Arc<Run>,
    connection: Connection,
    /// The newest held row at the moment when the source ended. The run doesn't wait for later rows, which other
    /// instances may go on adding.
    last_row_at_end: Option<RowId>,
    awaited: AwaitedRecords,
    check_gaps_at: Instant,
}

impl HeldRowPoller {
    pub fn new(run: Arc<Run>, connection: Connection) -> Self {
        let awaited = AwaitedRecords::default();
        Self { run, connection, last_row_at_end: None, awaited, check_gaps_at: Instant::now() }
    }

    pub async fn run(mut self) {
        let run = Arc::clone(&self.run);
        while let Some(result) = run.engine.unless_stopping(self.poll()).await {
            let waits = &run.pipeline.monitor.waits;
            match result {
                Ok(()) => waits.end(Waiter::HeldRowPoller),
                Err(failure) => match failure.action() {
                    Action::RunAgain => {}
                    Action::Wait { .. } => waits.report(Waiter::HeldRowPoller, failure.to_string()),
                    _ => run.engine.update(|engine, _| engine.fail(failure)),
                },
            }
            // A run that still has held rows is not about to end, and the last of them wakes the poller.
            let is_busy = self.last_row_at_end.is_some()
                && run.engine.with_backlog(|backlog| backlog.held_rows().is_empty());
            run.engine.unless_stopping(tokio::time::sleep(MIN_POLL_INTERVAL)).await;
            run.engine.await_due_rows(if is_busy { BUSY_POLL_INTERVAL } else { POLL_INTERVAL }).await;
        }
    }

    async fn poll(&mut self) -> Result<(), Failure> {
        if self.last_row_at_end.is_none() && self.run.source_has_ended() {
            self.last_row_at_end = Some(self.connection.due_rows().last_row().await?);
        }
        self.read_due_rows().await?;
        let only_waits = match self.last_row_at_end {
            Some(last_row) => {
                self.awaited.are_left_to_others(&self.run, &mut self.connection, last_row).await?
            }
            None => false,
        };
        match self.last_row_at_end {
            // Short runs would otherwise never prune as much as they write.
            Some(_) if self.run.receipt_allowance.is_pruner_behind() => {}
            Some(_) if self.run.engine.positions.needs_sweep() => {}
            Some(last_row)
                if only_waits
                    || !self.connection.due_rows().has_pending(&self.run.registration, last_row).await? =>
            {
                if only_waits {
                    tracing::warn!(
                        "some records stay held as `waiting`, because an earlier record of their key is in a partition \
                         that this run doesn't read. They follow once an instance has read it"
                    );
                }
                self.warn_of_gaps(Duration::ZERO).await?;
                self.run.engine.stop();
            }
            None if self.check_gaps_at <= Instant::now() => {
                let min_age = waits::scaled(GAP_WARNING_AGE);
                let has_warned = self.warn_of_gaps(min_age).await?;
                self.check_gaps_at =
                    Instant::now() + if has_warned { REPEAT_GAP_WARNING_AFTER } else { min_age };
            }
            _ => {}
        }
        Ok(())
    }

    async fn read_due_rows(&mut self) -> Result<(), Failure> {
        let Run { engine, registration, decoding, .. } = &*self.run;
        let (known_rows, room) =
            engine.with_backlog(|backlog| (backlog.held_rows().clone(), backlog.room_for_held_rows()));
        let mut records = Vec::new();
        for due in self.connection.due_rows().poll(registration, &known_rows, (room.rows, room.bytes)).await?
        {
            let decoded = match due.has_message {
                true => decoding.decode(&due.message.clone().into()).await?,
                false => Vec::new(),
            };
            records.push((due.row, due.into_record(|_| decoded)));
        }
        engine.update(|engine, _| {
            records.into_iter().for_each(|(row, record)| engine.push_due_row(row, record))
        });
        Ok(())
    }

    /// Warns of the oldest gaps that are at least `min_age` old. Returns whether there were any.
    async fn warn_of_gaps(&mut self, min_age: Duration) -> Result<bool, Failure> {
        if self.run.mode != Mode::Sequence {
            return Ok(false);
        }
        let settings = &self.run.pipeline.settings;
        let filter = HeldFilter { reason: Some(Reason::Early), ..HeldFilter::default() };
        let rows = self.connection.held_rows().list(&settings.name, &filter, None).await?;
        let mut keys = HashSet::new();
        for row in rows.iter().filter(|row| row.age >= min_age && !row.orphaned && row.request.is_none()) {
            let Some(key) = row.key.as_ref().filter(|key| keys.insert(*key)) else { continue };
            if keys.len() > MAX_GAPS_IN_A_WARNING {
                let command = advice::command("held list", &settings.path, "--reason early");
                tracing::warn!("more keys have gaps; `{command}` lists them");
                break;
            }
            tracing::warn!(
                "key {} has waited {} at a gap in its sequence. {}",
                key.quoted(),
                advice::age(row.age),
                advice::for_row(&settings.path, row)
            );
        }
        Ok(!keys.is_empty())
    }
}
