//! What keeps the reader from making progress. While there is anything, the pipeline is `waiting`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::monitor::Monitor;
use crate::warnings::Warnings;

/// Each has an obstacle of its own. The first one's is shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// The brokers, the topics and their leaders.
    Inspect,
    /// `source.start`.
    Place,
    /// The topics that match a pattern.
    List,
    Join,
    LookUp,
    Commit,
}

pub(super) struct Obstacles {
    monitor: Arc<Monitor>,
    causes: Mutex<BTreeMap<Step, String>>,
    warnings: Warnings,
}

impl Obstacles {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self { monitor, causes: Mutex::default(), warnings: Warnings::default() }
    }

    pub fn set(&self, step: Step, cause: Option<String>) {
        let mut causes = self.causes.lock();
        match cause {
            Some(cause) => {
                self.warnings.say(format!("waiting: {cause}"));
                causes.insert(step, cause);
            }
            None => drop(causes.remove(&step)),
        }
        self.monitor.reader_waits(causes.values().next().cloned());
    }

    /// For trouble from which librdkafka recovers by itself.
    pub fn mention(&self, trouble: &str) {
        self.warnings.say(format!("waiting for Kafka: {trouble}"));
    }
}
