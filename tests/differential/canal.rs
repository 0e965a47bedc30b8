//! Canal's parser and its flat messages, driven by `Canal.java`.

use std::path::PathBuf;
use std::process::Command;

use keylane_harness::{Database, Process, Topic, service};
use url::Url;

use crate::{JAVA_OPTIONS, binlog};

pub struct Canal {
    source_url: Url,
    /// Has one partition, because Canal's version is the offset and rows change their keys.
    pub topic: Topic,
    /// Holds the binary log's file and position from which the next start reads.
    position_file: PathBuf,
}

impl Canal {
    /// Canal starts at the current end of the binary log.
    pub fn new(source: &Database) -> Self {
        let position_file = source.folder().join("canal.position");
        std::fs::write(&position_file, binlog::end(source)).unwrap();
        Self { source_url: binlog::reader_url(source, &[]), topic: Topic::new(1), position_file }
    }

    pub fn start(&self) -> Process {
        let mut java = Command::new("java");
        java.args(JAVA_OPTIONS).args(["-cp", &format!("{}/*", service("CANAL_JARS"))]);
        java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/differential/Canal.java"));
        java.arg(self.source_url.as_str()).arg(&self.position_file);
        java.args([&service("KAFKA_BROKERS"), &self.topic.name]);
        Process::start(&mut java, "")
    }
}
