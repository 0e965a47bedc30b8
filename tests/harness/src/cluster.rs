//! Services that a test may kill or secure, since no other uses them.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// Each service's port, after the cluster's first. Kafka's controller and further listeners follow its own.
const PORTS: [(&str, u16); 4] = [("KAFKA", 0), ("MYSQL", 7), ("MARIADB", 8), ("POSTGRES", 9)];

/// What `scripts/services` printed, for the cluster that stands for the shared services.
static ADDRESSES: OnceLock<String> = OnceLock::new();

pub struct Cluster {
    variables: Vec<(String, String)>,
    addresses: String,
}

impl Cluster {
    /// It takes ten ports, and first stops whatever an interrupted run has left in `folder`.
    /// The `variables` are for `scripts/services`.
    pub fn start(folder: &Path, first_port: u16, names: &[&str], variables: &[(&str, &str)]) -> Self {
        let ports =
            PORTS.map(|(name, place)| (format!("KEYLANE_{name}_PORT"), (first_port + place).to_string()));
        let folder = [("KEYLANE_SERVICES_DIR", folder.to_str().unwrap())];
        let given = variables.iter().chain(&folder).map(|&(name, value)| (name.to_owned(), value.to_owned()));
        let mut cluster = Self { variables: given.chain(ports).collect(), addresses: String::new() };
        cluster.services(&["down"]);
        cluster.addresses = cluster.services(&[&["up"], names].concat());
        cluster
    }

    /// From now on [`service`](crate::service) gives its addresses. A process can do this once.
    pub fn replace_the_shared_services(&self) {
        ADDRESSES.set(self.addresses.clone()).unwrap();
    }

    pub fn address(&self, variable: &str) -> String {
        find(&self.addresses, variable).unwrap()
    }

    /// Sends a service SIGKILL, and starts it again on the data that it has left.
    pub fn kill_and_restart(&self, name: &str) {
        self.services(&["kill", name]);
        self.services(&["up", name]);
    }

    fn services(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/services"));
        for shared in ["KAFKA_BROKERS", "MYSQL_URL", "MARIADB_URL", "POSTGRES_URL"] {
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
