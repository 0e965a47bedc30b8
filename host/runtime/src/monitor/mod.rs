//! A pipeline's state and metrics on this instance, and the operator's requests to pause or restart it.
//!
//! The monitor lasts through reloads and restarts.

mod frozen_keys;
mod waits;

use std::collections::BTreeMap;

use keylane_core::control::Control;
use keylane_core::engine::{Answer, RetryAction};
use keylane_core::guard::Entry;
use keylane_core::{Cause, Failure, OutcomeCounts};
use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter, IntGauge};
use tokio::sync::{Notify, watch};

pub use self::frozen_keys::{FrozenKeys, STALE_UPDATES_IN_A_ROW};
pub use self::waits::{Waiter, Waits};
use crate::metrics::METRICS;

pub(crate) const REBUILDING: &str = "`keylane rebuild` has not finished. If it was interrupted, run it again";

const RETRY_CAUSES: [&str; 3] = ["record", "race", "outage"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Running,
    Paused,
    /// It waits for the store, Kafka, the registry or the target. The text says why.
    Waiting(String),
    /// It has stopped with this error, and stays stopped until a reload or a restart.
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
        if let Self::Waiting(cause) | Self::Failed(cause) = self { Some(cause) } else { None }
    }
}

/// The plugin and settings that were last accepted.
#[derive(Clone, Default)]
pub struct LoadedPlugin {
    pub hash: String,
    /// With secrets masked.
    pub settings: BTreeMap<String, String>,
}

pub struct Monitor {
    name: String,
    /// This is never `Paused` or `Waiting`. [`Monitor::state`] works those out from the other fields.
    stage: Mutex<State>,
    pub waits: Waits,
    pub frozen_keys: FrozenKeys,
    loaded: Mutex<LoadedPlugin>,
    /// This instance's own pause. Its receivers are also woken when the control changes.
    pub paused: watch::Sender<bool>,
    /// What an operator has told the whole fleet, as far as this instance knows.
    control: Mutex<Control>,
    pub restart: Notify,
    pub read: IntCounter,
    outcomes: [IntCounter; 6],
    pub stale_after_delete: IntCounter,
    fence_refusals: IntCounter,
    pub rebalances: IntCounter,
    pub buffer: IntGauge,
    pub buffer_limit: IntGauge,
    record_latency: Histogram,
    pub transaction_latency: Histogram,
    pub call_latency: Histogram,
}

impl Monitor {
    /// Creates every series at zero, so that Prometheus can compute a rate from a series' first increase.
    pub fn new(name: &str) -> Self {
        RETRY_CAUSES.iter().for_each(|cause| METRICS.retries.with_label_values(&[name, cause]).inc_by(0));
        ["swapped", "refused"]
            .iter()
            .for_each(|result| METRICS.reloads.with_label_values(&[name, result]).inc_by(0));
        Self {
            name: name.to_owned(),
            stage: Mutex::new(State::Starting),
            waits: Waits::default(),
            frozen_keys: FrozenKeys::default(),
            loaded: Mutex::default(),
            paused: watch::Sender::new(false),
            control: Mutex::default(),
            restart: Notify::new(),
            read: METRICS.read.with_label_values(&[name]),
            outcomes: OutcomeCounts::default()
                .outcomes()
                .map(|(outcome, _)| METRICS.records.with_label_values(&[name, outcome])),
            stale_after_delete: METRICS.stale_after_delete.with_label_values(&[name]),
            fence_refusals: METRICS.fence_refusals.with_label_values(&[name]),
            rebalances: METRICS.rebalances.with_label_values(&[name]),
            buffer: METRICS.buffer.with_label_values(&[name]),
            buffer_limit: METRICS.buffer_limit.with_label_values(&[name]),
            record_latency: METRICS.record_latency.with_label_values(&[name]),
            transaction_latency: METRICS.transaction_latency.with_label_values(&[name]),
            call_latency: METRICS.call_latency.with_label_values(&[name]),
        }
    }

    pub fn state(&self) -> State {
        let stage = self.stage.lock().clone();
        match (stage, self.waits.cause()) {
            (ended @ (State::Failed(_) | State::Stopped), _) => ended,
            _ if self.control().is_rebuilding => State::Waiting(REBUILDING.to_owned()),
            _ if self.is_paused() => State::Paused,
            (_, Some(cause)) => State::Waiting(cause),
            (stage, _) => stage,
        }
    }

    /// Whether this instance is paused, alone or with the whole fleet.
    pub fn is_paused(&self) -> bool {
        let is_paused_alone = *self.paused.borrow();
        is_paused_alone || self.control().is_paused()
    }

    pub fn control(&self) -> Control {
        *self.control.lock()
    }

    /// Returns the control that it replaces. `None` if `control` is not the later one.
    pub fn set_control_if_later(&self, control: Control) -> Option<Control> {
        let mut current = self.control.lock();
        let before =
            (control.revision > current.revision).then(|| std::mem::replace(&mut *current, control))?;
        drop(current);
        self.paused.send_modify(|_| {});
        Some(before)
    }

    /// Lets the next control replace the present one. A store that was replaced or restored has earlier revisions.
    pub fn forget_control_revision(&self) {
        self.control.lock().revision = -1;
    }

    pub fn enter(&self, stage: State) {
        *self.stage.lock() = stage;
        self.waits.clear();
    }

    /// Ends the state `starting`. The waits that were reported meanwhile stay.
    pub fn finish_starting(&self) {
        let mut stage = self.stage.lock();
        if *stage == State::Starting {
            *stage = State::Running;
        }
    }

    pub fn loaded(&self) -> LoadedPlugin {
        self.loaded.lock().clone()
    }

    pub fn set_plugin(&self, loaded: LoadedPlugin) {
        let mut current = self.loaded.lock();
        let _ = METRICS.plugin.remove_label_values(&[&self.name, &current.hash]);
        METRICS.plugin.with_label_values(&[&self.name, &loaded.hash]).set(1);
        *current = loaded;
    }

    pub fn count_reload(&self, result: &str) {
        METRICS.reloads.with_label_values(&[&self.name, result]).inc();
    }

    /// Counts a retry by its cause.
    pub fn count_retry(&self, action: &RetryAction) {
        let cause = match action {
            RetryAction::Continue { .. } => RETRY_CAUSES[0],
            RetryAction::RunAgain { .. } => RETRY_CAUSES[1],
            RetryAction::Wait { .. } => RETRY_CAUSES[2],
            RetryAction::Stop(_) => return,
        };
        METRICS.retries.with_label_values(&[&self.name, cause]).inc();
    }

    /// Counts the records of one call that a fenced target has refused.
    pub fn count_refusals(&self, answers: &[Answer]) {
        let is_refusal = |answer: &&Answer| {
            matches!(answer, Answer::Failed(Failure { cause: Cause::FenceRefused { .. }, .. }))
        };
        self.fence_refusals.inc_by(answers.iter().filter(is_refusal).count() as u64);
    }

    /// Counts the entries that a transaction has `finished`. `before` and `after` are the engine's counts.
    pub fn count_outcomes(&self, before: OutcomeCounts, after: OutcomeCounts, finished: &[Entry]) {
        for (counter, ((_, before), (_, after))) in
            self.outcomes.iter().zip(before.outcomes().into_iter().zip(after.outcomes()))
        {
            counter.inc_by(after - before);
        }
        // A commit doesn't show that the target of the calls is back, but an applied record does.
        self.waits.end(Waiter::Workers);
        if after.applied > before.applied {
            self.waits.end(Waiter::Calls);
        }
        let latency = self.record_latency.local();
        let now = jiff::Timestamp::now().as_millisecond();
        for sent in finished
            .iter()
            .filter(|entry| entry.held_row().is_none())
            .filter_map(|entry| entry.record.message.timestamp)
        {
            latency.observe(now.saturating_sub(sent).max(0) as f64 / 1_000.0);
        }
    }

    /// The counts since the process started.
    pub fn counts(&self) -> OutcomeCounts {
        let [applied, duplicate, stale, superseded, ignored, held] =
            self.outcomes.each_ref().map(IntCounter::get);
        OutcomeCounts { read: self.read.get(), applied, duplicate, stale, superseded, ignored, held }
    }
}
