//! An operator's actions on all instances of a pipeline. The commands, Kafka Connect's routes and the web page all call these.
//!
//! None of them talks to an instance. They write to the store, where every transaction and each instance's control
//! poller find the change. [`keylane_core::control`] has the rules.

mod offsets;
mod pause;
mod rebuild;
mod report;
mod status;

use std::time::{Duration, Instant};

use keylane_config::Config;
use keylane_core::failure::backoff;
use keylane_core::{Cause, Failure};
use keylane_store::{Access, Connection};

pub use self::offsets::{plan_reset, progress, reset};
pub use self::pause::{Paused, pause, resume};
pub use self::rebuild::{Rebuilt, rebuild, rebuild_warnings};
pub use self::report::{InstanceReport, REPORT_INTERVAL, SeenReport, UnfinishedCall};
pub use self::status::{Status, status};
use crate::kafka::Observer;

/// A change waits for the pipeline's running transactions. The store gives up on a lock after 5 s, and ends the
/// transaction of a frozen instance only after `limits.call_timeout`. So a change is tried for this much longer.
const LOCK_GRACE: Duration = Duration::from_secs(15);

fn connect(config: &Config, access: Access) -> Result<Connection, Failure> {
    config.connection(access).map_err(|error| Failure::new(Cause::InvalidConfig, error.to_string()))
}

/// The attempts at one change in the store.
struct Attempts {
    deadline: Instant,
    failures: u32,
}

impl Attempts {
    fn new(config: &Config) -> Self {
        Self { deadline: Instant::now() + config.limits.call_timeout + LOCK_GRACE, failures: 0 }
    }

    /// `None` if the change must be tried again.
    async fn settle<T>(&mut self, result: Result<T, Failure>) -> Option<Result<T, Failure>> {
        match result {
            Err(failure) if failure.is_transient() && Instant::now() < self.deadline => {
                tracing::warn!("waiting: {failure}");
                self.failures += 1;
                tokio::time::sleep(backoff(self.failures)).await;
                None
            }
            result => Some(result),
        }
    }
}

/// Kafka's client blocks, so `question` runs on another thread.
async fn ask_kafka<T: Send + 'static>(
    config: &Config,
    question: impl FnOnce(&Observer) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let source = config.source.clone();
    let answer = tokio::task::spawn_blocking(move || question(&Observer::new(&source)?)).await;
    answer.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?
}
