//! The reasons why the consumer can't make progress. While there is a reason, the pipeline is `waiting`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::monitor::{Monitor, Waiter};
use crate::warnings::Warnings;

/// Each step can have its own reason. The pipeline shows the reason of the first step in this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// Checking the brokers, the topics and their leaders.
    Inspect,
    /// Committing `source.start` for a new group.
    CommitStart,
    /// Listing the topics that match a pattern.
    List,
    Join,
    /// Waiting for the group to give out its partitions.
    Rebalance,
    LookUp,
    Commit,
    Fetch,
    /// Waiting for some of the topics to exist, while the others are read.
    OtherTopics,
}

pub(super) struct WaitReasons {
    monitor: Arc<Monitor>,
    reasons: Mutex<BTreeMap<Step, String>>,
    /// The last error from which librdkafka recovers by itself, and its time.
    last_error: Mutex<Option<(String, Instant)>>,
    warnings: Warnings,
}

impl WaitReasons {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self {
            monitor,
            reasons: Mutex::default(),
            last_error: Mutex::default(),
            warnings: Warnings::default(),
        }
    }

    pub fn set(&self, step: Step, reason: Option<String>) {
        let mut reasons = self.reasons.lock();
        match reason {
            Some(reason) => drop(reasons.insert(step, reason)),
            None if reasons.remove(&step).is_none() => return,
            None => {}
        }
        match reasons.values().next() {
            Some(first) => self.monitor.waits.report(Waiter::Consumer, first.clone()),
            None => self.monitor.waits.end(Waiter::Consumer),
        }
    }

    /// Logs an error from which librdkafka recovers by itself.
    pub fn log_recoverable(&self, error: &str) {
        self.warnings.say(format!("waiting for Kafka: {error}"));
        *self.last_error.lock() = Some((error.to_owned(), Instant::now()));
    }

    /// The last such error, if it came after `time`.
    pub fn error_since(&self, time: Instant) -> Option<String> {
        self.last_error.lock().clone().filter(|(_, logged)| *logged >= time).map(|(error, _)| error)
    }
}
