//! Services that only one test uses, so that the test may kill or secure them.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// Each service's port, relative to the cluster's first port. Kafka's controller and extra listeners use the
/// ports after Kafka's.
const PORTS: [(&str, u16); 4] = [("KAFKA", 0), ("MYSQL", 7), ("MARIADB", 8), ("POSTGRES", 9)];

/// The addresses that `scripts/services` printed for the cluster that replaces the shared services.
static ADDRESSES: OnceLock<String> = OnceLock::new();

pub struct Cluster {
    variables: Vec<(String, String)>,
    addresses: String,
}

impl Cluster {
    /// Uses ten ports, and first stops any service that an interrupted run has left in `folder`. The
    /// `variables` are passed to `scripts/services`.
    pub fn start(folder: &Path, first_port: u16, names: &[&str], variables: &[(&str, &str)]) -> Self {
        let ports =
            PORTS.map(|(name, index)| (format!("KEYLANE_{name}_PORT"), (first_port + index).to_string()));
        let folder = [("KEYLANE_SERVICES_DIR", folder.to_str().unwrap())];
        let given = variables.iter().chain(&folder).map(|&(name, value)| (name.to_owned(), value.to_owned()));
        let mut cluster = Self { variables: given.chain(ports).collect(), addresses: String::new() };
        cluster.services(&["down"]);
        cluster.addresses = cluster.services(&[&["up"], names].concat());
        cluster
    }

    /// Makes [`service`](crate::service) return this cluster's addresses. A process can do this once.
    pub fn replace_the_shared_services(&self) {
        ADDRESSES.set(self.addresses.clone()).unwrap();
    }

    pub fn address(&self, variable: &str) -> String {
        find(&self.addresses, variable).unwrap()
    }

    /// Kills a service with SIGKILL, and restarts it on the same data.
    pub fn kill_and_restart(&self, name: &str) {
        self.services(&["kill", name]);
        self.services(&["up", name]);
    }

    fn services(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/services"));
        for shared in ["KAFKA_BROKERS", "MYSQL_URL", "MARIADB_URL", "POSTGRES_URL", "OPENSEARCH_URL"] {
            command.env_remove(shared);
        }
        let output =
            command.args(arguments).envs(self.variables.clone()).stdin(Stdio::null()).output().unwrap();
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
    find(ADDRESSES.get()?, variable)
}

fn find(addresses: &str, variable: &str) -> Option<String> {
    addresses.lines().find_map(|line| line.strip_prefix(variable)?.strip_prefix('=')).map(str::to_owned)
}
