//! A pipeline as the admin server sees it. Lag and held records are read from Kafka and the store, apart
//! from the pipeline, so they stay true while it is paused, stuck or stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::guard::held::Reason;
use keylane_core::{Cause, Failure};
use keylane_store::{Access, Connection, HeldSummary};
use parking_lot::Mutex;

use crate::kafka::{Observer, PartitionOffsets};
use crate::metrics::METRICS;
use crate::pipeline::Pipeline;

/// The pause after a look is ten times as long as the look took, within these.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(4));

pub(super) struct Watched {
    /// As it was started. What a reload changes is in its monitor.
    pub pipeline: Arc<Pipeline>,
    /// Each as it was last read, if it has been.
    pub partitions: Mutex<Option<Vec<PartitionOffsets>>>,
    pub held: Mutex<Option<HeldSummary>>,
    /// Requests take turns with it, so they can't use up the store's connections.
    store: tokio::sync::Mutex<Option<Connection>>,
}

impl Watched {
    pub fn start(pipeline: Arc<Pipeline>, reads_kafka: bool) -> Arc<Self> {
        let store = pipeline.connection(Access::Write).ok().into();
        let watched =
            Arc::new(Self { pipeline, partitions: Mutex::default(), held: Mutex::default(), store });
        tokio::spawn(Arc::clone(&watched).watch_store());
        if reads_kafka {
            let watched = Arc::clone(&watched);
            std::thread::spawn(move || watched.watch_kafka());
        }
        watched
    }

    pub async fn store(&self) -> Result<tokio::sync::MappedMutexGuard<'_, Connection>, Failure> {
        tokio::sync::MutexGuard::try_map(self.store.lock().await, Option::as_mut)
            .map_err(|_| Failure::new(Cause::InvalidConfig, "it has no store"))
    }

    async fn watch_store(self: Arc<Self>) {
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
            tokio::time::sleep(pause_after(started)).await;
        }
    }

    fn watch_kafka(&self) {
        let Ok(observer) = Observer::new(&self.pipeline.settings.source) else { return };
        let labels = |offsets: &PartitionOffsets| {
            [self.pipeline.settings.name.clone(), offsets.topic.clone(), offsets.partition.to_string()]
        };
        loop {
            let started = Instant::now();
            match observer.progress() {
                Ok(all_offsets) => {
                    all_offsets.iter().for_each(|offsets| {
                        METRICS.lag.with_label_values(&labels(offsets)).set(offsets.lag())
                    });
                    let topics: std::collections::HashSet<String> =
                        all_offsets.iter().map(|offsets| offsets.topic.clone()).collect();
                    for gone in self
                        .partitions
                        .lock()
                        .replace(all_offsets)
                        .iter()
                        .flatten()
                        .filter(|old| !topics.contains(&old.topic))
                    {
                        let _ = METRICS.lag.remove_label_values(&labels(gone));
                    }
                }
                Err(failure) => self.pipeline.monitor.set_waiting(&failure.to_string()),
            }
            std::thread::sleep(pause_after(started));
        }
    }
}

fn pause_after(started: Instant) -> Duration {
    (10 * started.elapsed()).clamp(PAUSES.0, PAUSES.1)
}
