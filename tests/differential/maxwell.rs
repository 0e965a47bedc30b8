//! Maxwell, with its own Kafka producer.

use std::cell::Cell;
use std::process::Command;

use keylane_harness::{Database, Process, Topic, service};
use url::Url;

use crate::{JAVA_OPTIONS, binlog};

/// Maxwell 1.22 names this class of Nashorn, which Java 17 lacks, though only its JavaScript filters use it.
const NASHORN_STAND_IN: &str = "package jdk.nashorn.api.scripting; public class ScriptObjectMirror {}";

pub struct Maxwell<'a> {
    source: &'a Database,
    source_url: Url,
    /// Where Maxwell stores the source's schema and its own position.
    state: Database,
    pub topic: Topic,
    /// The position from which the first start reads.
    first_position: Cell<Option<String>>,
}

impl<'a> Maxwell<'a> {
    pub fn new(source: &'a Database) -> Self {
        let stand_in = source.folder().join("ScriptObjectMirror.java");
        std::fs::write(&stand_in, NASHORN_STAND_IN).unwrap();
        Process::start(Command::new("javac").arg("-d").args([source.folder(), &stand_in]), "")
            .wait()
            .expect(0, "");
        let state = Database::new(source.server);
        let source_url = binlog::reader_url(source, &[&state]);
        Self {
            source,
            source_url,
            state,
            topic: Topic::new(3),
            first_position: Cell::new(Some(binlog::end(source))),
        }
    }

    pub fn start(&self) -> Process {
        let url = &self.source_url;
        let database = &self.source.name;
        let state = &self.state.name;
        let options = [
            format!("host={}", url.host_str().unwrap()),
            format!("port={}", url.port().unwrap()),
            format!("user={}", url.username()),
            format!("password={}", url.password().unwrap()),
            format!("schema_database={state}"),
            format!("replica_server_id={}", fastrand::u32(1_000..1 << 30)),
            // Maxwell fails on the character set of its own tables, and on newer DDL in other databases.
            format!("filter=exclude: {state}.*, blacklist: /^(?!{database}$|{state}$)/.*"),
            format!("kafka.bootstrap.servers={}", service("KAFKA_BROKERS")),
            format!("kafka_topic={}", self.topic.name),
        ];
        let fixed = ["producer=kafka", "producer_partition_by=primary_key", "bootstrapper=none"];
        let outputs = ["binlog_position", "xoffset", "server_id"].map(|name| format!("output_{name}=true"));
        let position = self.first_position.take().map(|position| format!("init_position={position}:0"));
        let options = options.into_iter().chain(fixed.map(String::from)).chain(outputs).chain(position);

        let mut java = Command::new("java");
        let class_path = format!("{}/*:{}", service("MAXWELL_JARS"), self.source.folder().display());
        java.args(JAVA_OPTIONS).args(["-cp", &class_path, "com.zendesk.maxwell.Maxwell"]);
        Process::start(java.args(options.map(|option| format!("--{option}"))), "")
    }
}
