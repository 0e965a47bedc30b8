//! The admin server's view of a pipeline.
//!
//! The view polls Kafka for the lag, and the store for the held records, on its own connections. So those figures stay
//! correct while the pipeline is paused, blocked or stopped.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::guard::held::Reason;
use keylane_core::{Cause, Failure};
use keylane_store::{Access, Connection, HeldSummary};
use parking_lot::Mutex;

use crate::kafka::{Observer, PartitionOffsets};
use crate::metrics::METRICS;
use crate::monitor::Waiter;
use crate::pipeline::Pipeline;

const MIN_POLL_DELAY: Duration = Duration::from_millis(500);
const MAX_POLL_DELAY: Duration = Duration::from_secs(4);

pub(super) struct PipelineView {
    pub pipeline: Arc<Pipeline>,
    pub reads_kafka: bool,
    /// `None` until the first poll of Kafka succeeds.
    pub partitions: Mutex<Option<Vec<PartitionOffsets>>>,
    /// `None` until Kafka has told it.
    pub cluster_id: Mutex<Option<String>>,
    /// `None` until the first poll of the store succeeds.
    pub held: Mutex<Option<HeldSummary>>,
    /// All requests share this connection, so that they can't use up the store's connections.
    store: tokio::sync::Mutex<Option<Connection>>,
}

impl PipelineView {
    pub fn start(pipeline: Arc<Pipeline>, reads_kafka: bool) -> Arc<Self> {
        let store = pipeline.connection(Access::Write).ok().into();
        let view = Arc::new(Self {
            pipeline,
            reads_kafka,
            partitions: Mutex::default(),
            cluster_id: Mutex::default(),
            held: Mutex::default(),
            store,
        });
        tokio::spawn(Arc::clone(&view).poll_store());
        if reads_kafka {
            let view = Arc::clone(&view);
            std::thread::spawn(move || view.poll_kafka());
        }
        view
    }

    pub async fn store(&self) -> Result<tokio::sync::MappedMutexGuard<'_, Connection>, Failure> {
        tokio::sync::MutexGuard::try_map(self.store.lock().await, Option::as_mut)
            .map_err(|_| Failure::new(Cause::InvalidConfig, "the pipeline has no store"))
    }

    async fn poll_store(self: Arc<Self>) {
        let name = self.pipeline.settings.name.as_str();
        loop {
            let started = Instant::now();
            if let Ok(summary) = async { self.store().await?.held_rows().summary(name).await }.await {
                for reason in Reason::ALL {
                    let count = summary.counts.get(reason).copied().unwrap_or(0);
                    METRICS.held.with_label_values(&[name, reason.name()]).set(count.cast_signed());
                }
                METRICS.oldest_held.with_label_values(&[name]).set(summary.oldest.as_secs_f64());
                *self.held.lock() = Some(summary);
            }
            tokio::time::sleep(poll_delay(started)).await;
        }
    }

    fn poll_kafka(&self) {
        let _span = self.pipeline.span().entered();
        loop {
            let source = self.pipeline.definition().config.source.clone();
            match Observer::new(&source) {
                Ok(observer) => self.poll_source(&observer, &source),
                // The pipeline's own client has the same settings, so the pipeline reports the error.
                Err(_) => std::thread::sleep(MAX_POLL_DELAY),
            }
        }
    }

    /// Returns when a restart has given the pipeline another source.
    fn poll_source(&self, observer: &Observer, source: &keylane_config::Source) {
        loop {
            let started = Instant::now();
            let progress = observer.progress();
            if self.pipeline.definition().config.source != *source {
                *self.cluster_id.lock() = None;
                return self.set_partitions(Vec::new());
            }
            let waits = &self.pipeline.monitor.waits;
            match progress {
                Ok(partitions) => {
                    if self.cluster_id.lock().is_none() {
                        *self.cluster_id.lock() = observer.cluster_id();
                    }
                    self.set_partitions(partitions);
                    waits.end(Waiter::LagPoller);
                }
                Err(failure) => waits.report(Waiter::LagPoller, failure.to_string()),
            }
            std::thread::sleep(poll_delay(started));
        }
    }

    /// Updates the lag metrics too, and removes those of topics that no longer exist.
    fn set_partitions(&self, partitions: Vec<PartitionOffsets>) {
        let labels = |partition: &PartitionOffsets| {
            [self.pipeline.settings.name.clone(), partition.topic.clone(), partition.partition.to_string()]
        };
        for partition in &partitions {
            METRICS.lag.with_label_values(&labels(partition)).set(partition.lag());
        }
        let topics: HashSet<String> = partitions.iter().map(|partition| partition.topic.clone()).collect();
        let previous = self.partitions.lock().replace(partitions).unwrap_or_default();
        for removed in previous.iter().filter(|partition| !topics.contains(&partition.topic)) {
            let _ = METRICS.lag.remove_label_values(&labels(removed));
        }
    }
}

/// A slow poll is repeated less often, so that polling adds little load.
fn poll_delay(started: Instant) -> Duration {
    (10 * started.elapsed()).clamp(MIN_POLL_DELAY, MAX_POLL_DELAY)
}
