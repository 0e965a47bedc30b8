//! A Kafka and a MySQL that a test may kill, since no other uses them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// What `scripts/services` printed.
static ADDRESSES: OnceLock<String> = OnceLock::new();

/// A process can have one, and from then on [`service`](crate::service) gives its addresses.
pub struct Cluster {
    folder: PathBuf,
}

impl Cluster {
    /// It first stops whatever an interrupted run has left in `folder`.
    pub fn start(folder: &Path) -> Self {
        let cluster = Self { folder: folder.to_owned() };
        cluster.services(&["down"]);
        ADDRESSES.set(cluster.services(&["up", "kafka", "mysql"])).unwrap();
        cluster
    }

    /// Sends `kafka` or `mysql` SIGKILL, and starts it again on the data that it has left.
    pub fn kill_and_restart(&self, name: &str) {
        self.services(&["kill", name]);
        self.services(&["up", name]);
    }

    fn services(&self, arguments: &[&str]) -> String {
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/services"))
            .args(arguments)
            .env("KEYLANE_SERVICES_DIR", &self.folder)
            .envs([("KEYLANE_KAFKA_PORT", "19192"), ("KEYLANE_MYSQL_PORT", "13406")])
            .env_remove("KAFKA_BROKERS")
            .env_remove("MYSQL_URL")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.services(&["down"]);
    }
}

pub(crate) fn address(variable: &str) -> Option<String> {
    let value = ADDRESSES.get()?.lines().find_map(|line| line.strip_prefix(variable)?.strip_prefix('='));
    value.map(str::to_owned)
}
