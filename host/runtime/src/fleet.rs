//! The pipelines of one process, from their checks to their end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use keylane_config::{Part, StartupError};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::admin::Admin;
use crate::monitor::State;
use crate::pipeline::{Feed, Pipeline, Reloads};

pub struct Fleet {
    /// What a reload reads of the files.
    pub parts: &'static [Part],
    pub watch: bool,
    pub shutdown: CancellationToken,
}

impl Fleet {
    /// None starts if any is wrong, and one whose services are away waits for them on its own. The
    /// process ends when none is running, unless an operator can restart one through `admin`.
    pub async fn run(
        self,
        pipelines: Vec<(Arc<Pipeline>, Feed)>,
        admin: Option<Admin>,
    ) -> anyhow::Result<Vec<anyhow::Result<()>>> {
        let (all, mut checks) =
            (pipelines.iter().map(|(pipeline, _)| Arc::clone(pipeline)).collect(), JoinSet::new());
        let stays = admin.is_some() && pipelines.iter().all(|(_, feed)| feed.is_endless());
        if let Some(admin) = admin {
            admin.serve(all, self.parts.contains(&Part::Kafka));
        }
        for (pipeline, feed) in pipelines {
            checks.spawn(check(pipeline, feed, self.shutdown.clone()));
        }
        let checked: Vec<_> = checks.join_all().await.into_iter().collect::<Result<_, _>>()?;

        let (mut tasks, running) =
            (JoinSet::new(), Arc::new(AtomicUsize::new(checked.len() + usize::from(stays))));
        for (pipeline, feed, passed) in checked {
            let (reloads, span) = (Reloads::new(&pipeline, self.parts, self.watch)?, pipeline.span());
            tasks.spawn(
                keep_running(feed, passed, reloads, Arc::clone(&running), self.shutdown.clone())
                    .instrument(span),
            );
        }
        Ok(tasks.join_all().await)
    }
}

/// A pipeline that has stopped is started again by a reload, or by an operator.
async fn keep_running(
    mut feed: Feed,
    mut checked: bool,
    mut reloads: Reloads,
    running: Arc<AtomicUsize>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let (is_endless, monitor) = (feed.is_endless(), Arc::clone(&reloads.current().monitor));
    loop {
        let stop = shutdown.child_token();
        let restart = async {
            monitor.restart.notified().await;
            if is_endless {
                tracing::info!("restarting");
                stop.cancel();
            }
            std::future::pending().await
        };
        let result = tokio::select! {
            result = reloads.current().run(feed, checked, Some(&mut reloads), &stop) => result,
            never = restart => never,
        };
        (feed, checked) = (Feed::Kafka { until_caught_up: false }, false);
        if stop.is_cancelled() && !shutdown.is_cancelled() {
            continue;
        }

        monitor.enter(
            result.as_ref().map_or_else(|error| State::Failed(format!("{error:#}")), |()| State::Stopped),
        );
        match (running.fetch_sub(1, Ordering::Relaxed), &result) {
            (1, _) => shutdown.cancel(),
            (_, Err(error)) => tracing::error!("{error:#}"),
            _ => {}
        }
        tokio::select! {
            biased;
            () = shutdown.cancelled() => return result,
            () = std::future::ready(()), if !is_endless => return result,
            () = monitor.restart.notified() => {}
            next = reloads.next() => reloads.accept(&next),
        }
        running.fetch_add(1, Ordering::Relaxed);
    }
}

/// Returns the pipeline, and whether it has passed or has yet to reach its services.
async fn check(
    pipeline: Arc<Pipeline>,
    feed: Feed,
    shutdown: CancellationToken,
) -> Result<(Arc<Pipeline>, Feed, bool), StartupError> {
    let passed = match shutdown.run_until_cancelled(pipeline.check(&feed).instrument(pipeline.span())).await {
        Some(Ok(())) => true,
        Some(Err(failure)) if failure.is_transient() => {
            pipeline.span().in_scope(|| tracing::warn!("waiting: {failure}"));
            false
        }
        Some(Err(failure)) => return Err(pipeline.refusal(&failure)),
        None => false,
    };
    Ok((pipeline, feed, passed))
}
