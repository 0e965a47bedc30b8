//! The reasons why the consumer can't make progress. While there is a reason, the pipeline is `waiting`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::monitor::Monitor;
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
    LookUp,
    Commit,
}

pub(super) struct WaitReasons {
    monitor: Arc<Monitor>,
    reasons: Mutex<BTreeMap<Step, String>>,
    warnings: Warnings,
}

impl WaitReasons {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self { monitor, reasons: Mutex::default(), warnings: Warnings::default() }
    }

    pub fn set(&self, step: Step, reason: Option<String>) {
        let mut reasons = self.reasons.lock();
        match reason {
            Some(reason) => {
                self.warnings.say(format!("waiting: {reason}"));
                reasons.insert(step, reason);
            }
            None => drop(reasons.remove(&step)),
        }
        self.monitor.set_reader_waiting(reasons.values().next().cloned());
    }

    /// Logs an error from which librdkafka recovers by itself.
    pub fn log_recoverable(&self, error: &str) {
        self.warnings.say(format!("waiting for Kafka: {error}"));
    }
}
