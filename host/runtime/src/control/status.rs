//! The state of a pipeline's whole fleet, from the store and from Kafka. It needs no running instance.

use std::time::Duration;

use keylane_config::Config;
use keylane_core::Failure;
use keylane_core::control::Control;
use keylane_store::{Access, HeldSummary};

use super::offsets::progress;
use super::report::SeenReport;
use crate::clients::connect;
use crate::kafka::Progress;

/// An instance that was killed leaves its last report behind. After this time the report is not shown.
const SHOW_SILENT_FOR: Duration = Duration::from_secs(300);

/// The fleet has the first of these states that any of its instances has.
const WORST_FIRST: [&str; 5] = ["failed", "waiting", "running", "starting", "paused"];

pub struct Status {
    /// `None` if the store must be migrated. The instances of earlier releases save no reports.
    pub control: Option<Control>,
    pub instances: Vec<SeenReport>,
    /// The instances that have stopped reporting without leaving.
    pub silent_instances: Vec<SeenReport>,
    pub held: HeldSummary,
    /// See [`progress`]. The rest is worth showing while Kafka is unavailable.
    pub progress: Result<(Vec<Progress>, Vec<String>), Failure>,
}

impl Status {
    pub fn state(&self) -> &'static str {
        let has = |state: &&str| self.instances.iter().any(|seen| seen.report.state == *state);
        match self.control {
            None => "unknown",
            Some(control) if control.is_rebuilding => "rebuilding",
            Some(control) if control.is_paused() => "paused",
            Some(_) => WORST_FIRST.into_iter().find(has).unwrap_or("stopped"),
        }
    }
}

/// This writes nothing.
pub async fn status(config: &Config) -> Result<Status, Failure> {
    let name = &config.name;
    let mut connection = connect(config, Access::Inspect)?;
    let held = connection.held_rows().summary(name).await?;
    let (control, reports) = match connection.controls().exist().await? {
        true => {
            (Some(connection.controls().read(name).await?), SeenReport::list(&mut connection, name).await?)
        }
        // A store with no tables has no instances either.
        false => {
            (connection.controls().exist_unless_empty().await.ok().map(|_| Control::default()), Vec::new())
        }
    };
    let recent = reports.into_iter().filter(|seen| seen.age <= SHOW_SILENT_FOR);
    let (silent_instances, instances) = recent.partition(SeenReport::is_silent);
    Ok(Status { control, instances, silent_instances, held, progress: progress(config).await })
}
