//! A standalone Kafka Connect worker that starts with its connectors.

use std::process::Command;

use tempfile::TempDir;

use crate::{Process, service};

/// The worker is killed when this is dropped.
pub struct Connect {
    pub process: Process,
    _folder: TempDir,
}

impl Connect {
    /// `jars` is the environment variable that names the folder of JAR files. `worker` and `connector` are
    /// lines of Java properties.
    pub fn start(jars: &str, java_options: &[&str], worker: &str, connector: Option<&str>) -> Self {
        Self::with_connectors(jars, java_options, worker, connector.as_slice())
    }

    pub fn with_connectors(jars: &str, java_options: &[&str], worker: &str, connectors: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let worker = format!(
            "bootstrap.servers={}
             listeners=http://127.0.0.1:0
             plugin.discovery=service_load
             offset.storage.file.filename=offsets
             key.converter=org.apache.kafka.connect.json.JsonConverter
             value.converter=org.apache.kafka.connect.json.JsonConverter
             {worker}",
            service("KAFKA_BROKERS")
        );
        std::fs::write(folder.path().join("worker.properties"), worker).unwrap();
        let mut java = Command::new("java");
        java.args(java_options).args(["-cp", &format!("{}/*", service(jars))]).current_dir(&folder);
        java.args(["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties"]);
        for (number, connector) in connectors.iter().enumerate() {
            let file = format!("connector-{number}.properties");
            std::fs::write(folder.path().join(&file), connector).unwrap();
            java.arg(file);
        }
        Self { process: Process::start(&mut java, ""), _folder: folder }
    }
}
