//! `keylane run`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use keylane_core::{Failure, Tally};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::cli::Run;
use crate::config::Part;
use crate::input::Lines;
use crate::pipeline::{Feed, Pipeline, Reloads};
use crate::{Refusal, console};

#[derive(Serialize)]
struct Summary {
    pipeline: String,
    #[serde(flatten)]
    tally: Tally,
}

pub async fn run(arguments: Run, json: bool) -> anyhow::Result<()> {
    let shutdown = shutdown_on_signal()?;
    // From here on SIGHUP doesn't end the process.
    drop(signal(SignalKind::hangup())?);
    let parts: &[Part] = match arguments.input {
        Some(_) => &[Part::Store, Part::Plugin],
        None => &[Part::Kafka, Part::Store, Part::Plugin],
    };
    let pipelines = Pipeline::load_all(&arguments.pipelines, parts).await?;
    if pipelines.len() > 1 && arguments.input.as_deref() == Some(Path::new("-")) {
        return Err(Refusal("only one pipeline can read standard input".into()).into());
    }

    // None starts if any is wrong. One whose services are away waits for them on its own.
    let mut checks = JoinSet::new();
    for pipeline in pipelines {
        let feed = match &arguments.input {
            Some(file) => Feed::File(Lines::open(file, pipeline.plugin.contract())?),
            None => Feed::Kafka { until_caught_up: arguments.until_caught_up },
        };
        checks.spawn(check(pipeline, feed, shutdown.clone()));
    }
    let checked: Vec<_> = checks.join_all().await.into_iter().collect::<Result<_, _>>()?;

    let (mut running, fleet) = (JoinSet::new(), Arc::new(Fleet { running: checked.len().into(), shutdown }));
    for (pipeline, feed, passed) in checked {
        let (pipeline, fleet) = (Arc::new(pipeline), Arc::clone(&fleet));
        let (reloads, span) = (Reloads::new(&pipeline, parts, !arguments.no_watch)?, pipeline.span());
        running.spawn(fleet.keep_running(pipeline, feed, passed, reloads).instrument(span));
    }
    let mut ended = running.join_all().await;
    ended.sort_by(|a, b| a.0.pipeline.cmp(&b.0.pipeline));
    for (summary, _) in &ended {
        console::print(if json {
            serde_json::to_string(summary)?
        } else {
            format!("{}: {}", summary.pipeline, summary.tally)
        })?;
    }
    ended.into_iter().try_for_each(|(_, result)| result)
}

/// The pipelines of this process. It ends when none of them is running.
struct Fleet {
    running: AtomicUsize,
    shutdown: CancellationToken,
}

impl Fleet {
    /// While others run, a pipeline that has stopped is started again by each reload.
    async fn keep_running(
        self: Arc<Self>,
        mut pipeline: Arc<Pipeline>,
        mut feed: Feed,
        mut checked: bool,
        mut reloads: Reloads,
    ) -> (Summary, anyhow::Result<()>) {
        let mut summary = Summary { pipeline: pipeline.config.name.clone(), tally: Tally::default() };
        let is_endless = matches!(feed, Feed::Kafka { until_caught_up: false });
        loop {
            let (tally, result) = pipeline.run(feed, checked, Some(&mut reloads), &self.shutdown).await;
            summary.tally += tally;
            match (self.running.fetch_sub(1, Ordering::Relaxed), &result) {
                (1, _) => self.shutdown.cancel(),
                (_, Err(error)) => tracing::error!("{error:#}"),
                _ => {}
            }
            if !is_endless {
                return (summary, result);
            }
            let Some(next) = self.shutdown.run_until_cancelled(reloads.next()).await else {
                return (summary, result);
            };
            reloads.accept(&next);
            self.running.fetch_add(1, Ordering::Relaxed);
            (pipeline, feed, checked) = (next, Feed::Kafka { until_caught_up: false }, false);
        }
    }
}

/// Returns the pipeline, and whether it has passed or has yet to reach its services.
async fn check(
    pipeline: Pipeline,
    feed: Feed,
    shutdown: CancellationToken,
) -> Result<(Pipeline, Feed, bool), Refusal> {
    let passed = match shutdown.run_until_cancelled(pipeline.check(&feed).instrument(pipeline.span())).await {
        Some(Ok(())) => true,
        Some(Err(Failure::Outage { why, .. } | Failure::Race(why))) => {
            pipeline.span().in_scope(|| tracing::warn!("waiting: {why}"));
            false
        }
        Some(Err(failure)) => return Err(pipeline.refusal(&failure)),
        None => false,
    };
    Ok((pipeline, feed, passed))
}

/// The first SIGTERM or SIGINT stops in good order. A second exits at once, which loses nothing either.
fn shutdown_on_signal() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if trigger.is_cancelled() {
                std::process::exit(1);
            }
            tracing::info!("stopping once the running batches have finished");
            trigger.cancel();
        }
    });
    Ok(shutdown)
}
