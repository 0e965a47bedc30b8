//! How a pipeline is doing on this instance, and the operator's hold on it. It outlives reloads and restarts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use keylane_core::OutcomeCounts;
use keylane_core::engine::batch::RetryAction;
use keylane_core::guard::Entry;
use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter, IntGauge};
use tokio::sync::{Notify, watch};

use crate::metrics::METRICS;

/// A wait that hasn't been renewed for so long is over. No backoff or request is longer.
const WAIT_LASTS: Duration = Duration::from_secs(15);

const RETRY_CAUSES: [&str; 3] = ["record", "race", "outage"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Running,
    Paused,
    /// For the store, Kafka, the registry or the target.
    Waiting(String),
    /// Until a reload or a restart.
    Failed(String),
    Stopped,
}

impl State {
    pub const NAMES: [&str; 6] = ["starting", "running", "paused", "waiting", "failed", "stopped"];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Starting => 0,
            Self::Running => 1,
            Self::Paused => 2,
            Self::Waiting(_) => 3,
            Self::Failed(_) => 4,
            Self::Stopped => 5,
        }]
    }

    pub fn cause(&self) -> Option<&str> {
        if let Self::Waiting(why) | Self::Failed(why) = self { Some(why) } else { None }
    }
}

/// What was last loaded.
#[derive(Clone, Default)]
pub struct Loaded {
    pub hash: String,
    /// With secrets masked.
    pub settings: BTreeMap<String, String>,
}

pub struct Monitor {
    name: String,
    /// Never paused or waiting, which come and go beside it.
    stage: Mutex<State>,
    wait: Mutex<Option<(String, Instant)>>,
    /// What the reader waits for. It says itself when that is over.
    reader_wait: Mutex<Option<String>>,
    loaded: Mutex<Loaded>,
    pub paused: watch::Sender<bool>,
    pub restart: Notify,
    pub read: IntCounter,
    outcomes: [IntCounter; 6],
    pub stale_after_delete: IntCounter,
    pub rebalances: IntCounter,
    pub buffer: IntGauge,
    pub buffer_limit: IntGauge,
    record_latency: Histogram,
    pub transaction_latency: Histogram,
    pub call_latency: Histogram,
}

impl Monitor {
    /// Each series is there from the start, so that its first step has a rate.
    pub fn new(name: &str) -> Self {
        RETRY_CAUSES.iter().for_each(|cause| METRICS.retries.with_label_values(&[name, cause]).inc_by(0));
        ["swapped", "refused"]
            .iter()
            .for_each(|result| METRICS.reloads.with_label_values(&[name, result]).inc_by(0));
        Self {
            name: name.to_owned(),
            stage: Mutex::new(State::Starting),
            wait: Mutex::default(),
            reader_wait: Mutex::default(),
            loaded: Mutex::default(),
            paused: watch::Sender::new(false),
            restart: Notify::new(),
            read: METRICS.read.with_label_values(&[name]),
            outcomes: OutcomeCounts::default()
                .outcomes()
                .map(|(outcome, _)| METRICS.records.with_label_values(&[name, outcome])),
            stale_after_delete: METRICS.stale_after_delete.with_label_values(&[name]),
            rebalances: METRICS.rebalances.with_label_values(&[name]),
            buffer: METRICS.buffer.with_label_values(&[name]),
            buffer_limit: METRICS.buffer_limit.with_label_values(&[name]),
            record_latency: METRICS.record_latency.with_label_values(&[name]),
            transaction_latency: METRICS.transaction_latency.with_label_values(&[name]),
            call_latency: METRICS.call_latency.with_label_values(&[name]),
        }
    }

    pub fn state(&self) -> State {
        let wait = self.wait.lock().clone().filter(|(_, since)| since.elapsed() < WAIT_LASTS);
        let cause = self.reader_wait.lock().clone().or(wait.map(|(why, _)| why));
        match (self.stage.lock().clone(), cause) {
            (ended @ (State::Failed(_) | State::Stopped), _) => ended,
            _ if self.is_paused() => State::Paused,
            (_, Some(why)) => State::Waiting(why),
            (stage, _) => stage,
        }
    }

    pub fn is_paused(&self) -> bool {
        *self.paused.borrow()
    }

    pub fn enter(&self, stage: State) {
        *self.stage.lock() = stage;
        *self.wait.lock() = None;
        self.reader_waits(None);
    }

    pub fn reader_waits(&self, why: Option<String>) {
        *self.reader_wait.lock() = why;
    }

    pub fn waits(&self, why: &str) {
        *self.wait.lock() = Some((why.to_owned(), Instant::now()));
    }

    pub fn loaded(&self) -> Loaded {
        self.loaded.lock().clone()
    }

    pub fn load(&self, loaded: Loaded) {
        let mut current = self.loaded.lock();
        let _ = METRICS.plugin.remove_label_values(&[&self.name, &current.hash]);
        METRICS.plugin.with_label_values(&[&self.name, &loaded.hash]).set(1);
        *current = loaded;
    }

    pub fn count_reload(&self, result: &str) {
        METRICS.reloads.with_label_values(&[&self.name, result]).inc();
    }

    /// Notes what follows a failure.
    pub fn count_setback(&self, next: &RetryAction) {
        let cause = match next {
            RetryAction::Continue { .. } => RETRY_CAUSES[0],
            RetryAction::Yield { .. } => RETRY_CAUSES[1],
            RetryAction::Wait { why, .. } => {
                self.waits(why);
                RETRY_CAUSES[2]
            }
            RetryAction::Stop { .. } => return,
        };
        METRICS.retries.with_label_values(&[&self.name, cause]).inc();
    }

    /// Notes the entries that a transaction has `finished`, which took a tally from `before` to `after`.
    pub fn count_outcomes(&self, before: OutcomeCounts, after: OutcomeCounts, finished: &[Entry]) {
        for (counter, ((_, before), (_, after))) in
            self.outcomes.iter().zip(before.outcomes().into_iter().zip(after.outcomes()))
        {
            counter.inc_by(after - before);
        }
        if after.applied > before.applied {
            *self.wait.lock() = None;
        }
        let (latency, now) = (self.record_latency.local(), jiff::Timestamp::now().as_millisecond());
        for sent in finished
            .iter()
            .filter(|entry| entry.held_row().is_none())
            .filter_map(|entry| entry.record.message.timestamp)
        {
            latency.observe(now.saturating_sub(sent).max(0) as f64 / 1_000.0);
        }
    }

    /// Since the process started.
    pub fn counts(&self) -> OutcomeCounts {
        let [applied, duplicate, stale, superseded, ignored, held] =
            self.outcomes.each_ref().map(IntCounter::get);
        OutcomeCounts { read: self.read.get(), applied, duplicate, stale, superseded, ignored, held }
    }
}
