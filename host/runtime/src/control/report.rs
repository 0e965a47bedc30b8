//! What each instance saves about itself in the store, for `status` and `pause`.

use std::fmt;
use std::time::Duration;

use keylane_core::Failure;
use keylane_core::text::quote;
use keylane_store::Connection;
use serde::{Deserialize, Serialize};

/// An instance saves its report when the report changes, and at least this often.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(3);

/// An instance that has saved no report for this long is dead, frozen, or cut off from the store.
const SILENT_AFTER: Duration = Duration::from_secs(12);

/// Fields that another release has added or dropped are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstanceReport {
    pub host: String,
    pub pid: u32,
    pub state: String,
    pub cause: Option<String>,
    /// Names the instance's current run in its claims.
    pub owner: Option<i64>,
    /// The revision of a pause under which the instance has no transaction and no call under way.
    pub idle_at_revision: Option<i64>,
    /// In a pause: the recent calls that the instance gave up on without an answer.
    pub unanswered_calls: Vec<UnfinishedCall>,
}

/// A record whose call may still take effect.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnfinishedCall {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub key: String,
}

impl fmt::Display for UnfinishedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key {}, {}/{} offset {}", quote(&self.key), self.topic, self.partition, self.offset)
    }
}

pub struct SeenReport {
    pub report: InstanceReport,
    /// How long ago it was saved.
    pub age: Duration,
}

impl SeenReport {
    pub fn is_silent(&self) -> bool {
        self.age > SILENT_AFTER
    }

    pub(super) async fn list(connection: &mut Connection, pipeline: &str) -> Result<Vec<Self>, Failure> {
        let mut reports = Vec::new();
        for seen in connection.instances().list(pipeline).await? {
            if let Ok(report) = serde_json::from_str(&seen.report) {
                reports.push(Self { report, age: seen.age });
            }
        }
        reports.sort_by(|a, b| (&a.report.host, a.report.pid).cmp(&(&b.report.host, b.report.pid)));
        Ok(reports)
    }
}
