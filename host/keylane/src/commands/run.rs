//! `keylane run`.

use std::path::Path;

use keylane_core::{Failure, Tally};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::cli::Run;
use crate::config::Part;
use crate::input::Lines;
use crate::pipeline::{Feed, Pipeline};
use crate::{Refusal, console};

#[derive(Serialize)]
struct Summary {
    pipeline: String,
    #[serde(flatten)]
    tally: Tally,
}

pub async fn run(arguments: Run, json: bool) -> anyhow::Result<()> {
    let shutdown = shutdown_on_signal()?;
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

    let (mut running, several) = (JoinSet::new(), checked.len() > 1);
    for (pipeline, feed, passed) in checked {
        let (name, span, shutdown) = (pipeline.config.name.clone(), pipeline.span(), shutdown.clone());
        let run = async move {
            let (tally, result) = pipeline.run(feed, passed, shutdown).await;
            if let Some(error) = result.as_ref().err().filter(|_| several) {
                tracing::error!("{error:#}");
            }
            (Summary { pipeline: name, tally }, result)
        };
        running.spawn(run.instrument(span));
    }
    let mut ended = running.join_all().await;
    ended.sort_by(|a, b| a.0.pipeline.cmp(&b.0.pipeline));
    for (summary, _) in &ended {
        console::print(if json { serde_json::to_string(summary)? } else { summary.sentence() })?;
    }
    ended.into_iter().try_for_each(|(_, result)| result)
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

impl Summary {
    fn sentence(&self) -> String {
        let Tally { read, applied, duplicate, stale, superseded, ignored, held } = self.tally;
        format!(
            "{}: {read} read, {applied} applied, {duplicate} duplicate, {stale} stale, {superseded} superseded, \
             {ignored} ignored, {held} held",
            self.pipeline
        )
    }
}
