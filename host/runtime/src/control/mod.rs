//! An operator's actions on all instances of a pipeline. The commands, Kafka Connect's routes and the web page all call these.
//!
//! None of them talks to an instance. They write to the store, where every transaction and each instance's control
//! poller find the change. [`keylane_core::control`] has the rules.

mod offsets;
mod pause;
mod rebuild;
mod report;
mod retries;
mod status;

pub use self::offsets::{plan_reset, progress, reset};
pub use self::pause::{Paused, pause, resume};
pub use self::rebuild::{Rebuilt, rebuild, rebuild_warnings};
pub use self::report::{InstanceReport, REPORT_INTERVAL, SeenReport, UnfinishedCall};
pub use self::status::{Status, status};
