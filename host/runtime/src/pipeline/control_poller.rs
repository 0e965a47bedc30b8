//! Keeps an instance and the rest of its fleet in step: reads the pipeline's control from the store, and saves the
//! instance's report there. It lasts as long as the process, so it also works while the pipeline has failed.
//!
//! A pause or a reset doesn't depend on this poller, since every transaction checks the control itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::Failure;
use keylane_core::control::{Control, offsets_were_reset};
use keylane_core::text::clip;
use keylane_store::{Access, Connection};
use tokio_util::sync::CancellationToken;

use super::Pipeline;
use crate::control::{InstanceReport, REPORT_INTERVAL};
use crate::monitor::State;
use crate::operator::advice;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The report of an instance that was killed is deleted once it is this old, when another instance starts or stops.
const KEEP_REPORTS_FOR: Duration = Duration::from_secs(3_600);

/// How long a store that doesn't answer may delay the end of the process.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_CAUSE_BYTES: usize = 2_000;

pub struct ControlPoller {
    pipeline: Arc<Pipeline>,
    connection: Connection,
    instance_id: i64,
    host: String,
    /// The control at the last poll. `None` until the store has the tables.
    control: Option<Control>,
    /// The last report that was saved, and when.
    saved: Option<(InstanceReport, Instant)>,
}

impl ControlPoller {
    pub fn new(pipeline: &Arc<Pipeline>) -> Result<Self, Failure> {
        Ok(Self {
            pipeline: Arc::clone(pipeline),
            connection: pipeline.connection(Access::Write)?,
            instance_id: fastrand::i64(..),
            host: whoami::hostname().unwrap_or_default(),
            control: None,
            saved: None,
        })
    }

    /// Polls while `work` runs, and then deletes the instance's report.
    pub async fn run_beside<T>(mut self, work: impl Future<Output = T>) -> T {
        let has_ended = CancellationToken::new();
        let working = async {
            let result = work.await;
            has_ended.cancel();
            result
        };
        // A poll that has begun is finished. If it were dropped, its report could reach the store after the deletion.
        let polling = async {
            while has_ended.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL)).await.is_some() {
                // The workers and the held-row poller report an unavailable store.
                if let Err(failure) = self.poll().await {
                    tracing::debug!("the pipeline's control was not read: {failure}");
                }
            }
            if self.control.is_some() {
                let _ = self.remove_report().await;
            }
        };
        let deadline = async {
            has_ended.cancelled().await;
            tokio::time::sleep(LEAVE_TIMEOUT).await;
        };
        let polling_until_deadline = async {
            tokio::select! {
                () = polling => {}
                () = deadline => {}
            }
        };
        tokio::join!(working, polling_until_deadline).0
    }

    async fn poll(&mut self) -> Result<(), Failure> {
        let pipeline = Arc::clone(&self.pipeline);
        let run = pipeline.current_run.lock().upgrade();
        if self.control.is_none() {
            // The run may be creating the store right now.
            if (run.is_none() && pipeline.monitor.state() == State::Starting)
                || !self.connection.controls().exist().await?
            {
                return Ok(());
            }
            self.remove_report().await?;
        }
        let control = self.connection.controls().read(&pipeline.settings.name).await?;
        pipeline.observe(control);
        let last = self.control.replace(control);
        if let Some(run) = &run
            && control.reset_number.overrules(run.registration.control.reset_number)
        {
            run.engine.update(|engine, _| engine.fail(offsets_were_reset()));
        }
        if last.is_some_and(|last| last.reset_number != control.reset_number)
            && matches!(pipeline.monitor.state(), State::Failed(_))
        {
            // New offsets are the cure for several failures.
            pipeline.monitor.restart.notify_one();
        }

        let state = pipeline.monitor.state();
        let is_idle = control.is_paused()
            && run.as_ref().is_some_and(|run| run.engine.update(|engine, _| engine.backlog().is_idle()));
        let report = InstanceReport {
            host: self.host.clone(),
            pid: std::process::id(),
            state: state.name().to_owned(),
            cause: state.cause().map(|cause| clip(cause, MAX_CAUSE_BYTES)),
            owner: run.as_ref().map(|run| run.owner.0),
            idle_at_revision: is_idle.then_some(control.revision),
            unanswered_calls: run
                .filter(|_| is_idle)
                .map(|run| run.unanswered_calls.list())
                .unwrap_or_default(),
        };
        self.save(report).await
    }

    async fn save(&mut self, report: InstanceReport) -> Result<(), Failure> {
        if self.saved.as_ref().is_some_and(|(saved, at)| *saved == report && at.elapsed() < REPORT_INTERVAL) {
            return Ok(());
        }
        let json = serde_json::to_string(&report).unwrap_or_default();
        self.connection.instances().report(&self.pipeline.settings.name, self.instance_id, &json).await?;
        self.saved = Some((report, Instant::now()));
        Ok(())
    }

    async fn remove_report(&mut self) -> Result<(), Failure> {
        self.connection
            .instances()
            .remove(&self.pipeline.settings.name, self.instance_id, KEEP_REPORTS_FOR)
            .await
    }
}

impl Pipeline {
    /// Takes in a reading of the control, unless a later one is known.
    pub fn observe(&self, control: Control) {
        let Some(before) = self.monitor.set_control_if_later(control) else { return };
        if control.is_rebuilding && !before.is_rebuilding {
            tracing::info!("waiting: {}", crate::monitor::REBUILDING);
        } else if control.is_paused() && !before.is_paused() {
            tracing::info!(
                "paused for all instances, until `{}`",
                advice::command("resume", &self.settings.path, "")
            );
        } else if before.is_paused() && !control.is_paused() {
            tracing::info!("resumed for all instances");
        }
    }
}
