//! The pipelines of one process: their first checks, their restarts, and when the process ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use keylane_config::{Part, StartupError};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::admin::Admin;
use crate::monitor::State;
use crate::pipeline::{ControlPoller, Pipeline, Reloads};
use crate::source::Source;

pub struct Fleet {
    /// The parts of a pipeline's file that a reload reads.
    pub parts: &'static [Part],
    pub watch: bool,
    pub shutdown: CancellationToken,
}

/// A pipeline with its source.
pub struct Member {
    pub pipeline: Arc<Pipeline>,
    pub source: Arc<dyn Source>,
}

impl Fleet {
    /// Runs the pipelines, and returns the result of each.
    ///
    /// No pipeline starts if any is misconfigured. A pipeline whose services are unavailable waits for them, and the
    /// others go on. This returns when no pipeline is running, unless an operator can restart one through `admin`.
    pub async fn run(
        self,
        members: Vec<Member>,
        admin: Option<Admin>,
    ) -> anyhow::Result<Vec<anyhow::Result<()>>> {
        let stays_up = admin.is_some() && members.iter().all(|member| member.source.is_endless());
        if let Some(admin) = admin {
            let pipelines = members.iter().map(|member| Arc::clone(&member.pipeline)).collect();
            admin.serve(pipelines, self.parts.contains(&Part::Kafka));
        }

        let mut checks = JoinSet::new();
        for member in members {
            let shutdown = self.shutdown.clone();
            checks.spawn(async move { member.check(&shutdown).await.map(|is_checked| (member, is_checked)) });
        }
        let checked: Vec<_> = checks.join_all().await.into_iter().collect::<Result<_, _>>()?;

        // The process ends when this reaches zero. An admin server that keeps the process up counts as one.
        let running = Arc::new(AtomicUsize::new(checked.len() + usize::from(stays_up)));
        let mut tasks = JoinSet::new();
        for (member, is_checked) in checked {
            let reloads = Reloads::new(&member.pipeline, self.parts, self.watch)?;
            let span = member.pipeline.span();
            let poller = ControlPoller::new(&member.pipeline)?;
            let work = member.keep_running(is_checked, reloads, Arc::clone(&running), self.shutdown.clone());
            tasks.spawn(poller.run_beside(work).instrument(span));
        }
        Ok(tasks.join_all().await)
    }
}

impl Member {
    /// Returns true if the checks passed, and false if a service was unavailable.
    async fn check(&self, shutdown: &CancellationToken) -> Result<bool, StartupError> {
        let Self { pipeline, source } = self;
        match shutdown.run_until_cancelled(pipeline.check(source.as_ref()).instrument(pipeline.span())).await
        {
            Some(Ok(())) => Ok(true),
            Some(Err(failure)) if failure.is_transient() => {
                pipeline.span().in_scope(|| tracing::warn!("waiting: {failure}"));
                Ok(false)
            }
            Some(Err(failure)) => Err(pipeline.startup_error(failure)),
            None => Ok(false),
        }
    }

    /// Runs the pipeline. After it has stopped, a reload or an operator can start it again.
    async fn keep_running(
        self,
        mut is_checked: bool,
        mut reloads: Reloads,
        running: Arc<AtomicUsize>,
        shutdown: CancellationToken,
    ) -> anyhow::Result<()> {
        let Self { pipeline, source } = self;
        let monitor = &pipeline.monitor;
        loop {
            let stop = shutdown.child_token();
            let stop_on_restart = async {
                monitor.restart.notified().await;
                if source.is_endless() {
                    tracing::info!("restarting");
                    stop.cancel();
                }
                std::future::pending().await
            };
            let result = tokio::select! {
                result = pipeline.run(&source, is_checked, Some(&mut reloads), &stop) => result,
                never = stop_on_restart => never,
            };
            is_checked = false;
            if stop.is_cancelled() && !shutdown.is_cancelled() {
                shutdown.run_until_cancelled(reloads.take_up_source()).await;
                continue;
            }

            monitor.enter(match &result {
                Ok(()) => State::Stopped,
                Err(error) => State::Failed(format!("{error:#}")),
            });
            let was_last = running.fetch_sub(1, Ordering::Relaxed) == 1;
            if was_last {
                shutdown.cancel();
            } else if let Err(error) = &result {
                tracing::error!("{error:#}");
            }
            if !source.is_endless() {
                return result;
            }
            tokio::select! {
                biased;
                () = shutdown.cancelled() => return result,
                () = monitor.restart.notified() => {}
                definition = reloads.next() => {
                    reloads.accept(definition);
                    pipeline.allow_new_source();
                }
            }
            running.fetch_add(1, Ordering::Relaxed);
            shutdown.run_until_cancelled(reloads.take_up_source()).await;
        }
    }
}
