//! Kafka Connect with Debezium's JDBC sink.

use std::net::TcpListener;
use std::time::Instant;

use keylane_harness::{Connect, Database, Server, Topic, request, until};
use serde_json::Value;
use url::Url;

use crate::CONNECT;
use crate::data::Load;
use crate::report::{Measure, Results};
use crate::tables::await_a_third;

/// Those of Kafka's own start script.
const JAVA_OPTIONS: &[&str] = &[
    "-Xms256M",
    "-Xmx2G",
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

const WARM_UP_RECORDS: u64 = 1_000_000;

/// One that lasts through the runs, so that its code stays compiled.
pub struct Worker {
    connect: Connect,
    address: String,
}

/// It is deleted when dropped.
pub struct Connector<'a>(&'a Worker, String);

fn settings(database: &Database, topic: &Topic) -> String {
    let url = Url::parse(&database.url).unwrap();
    format!(
        "{}name={}\ntopics={}\nconnection.url=jdbc:mysql://{}:{}{}?rewriteBatchedStatements=true&sslMode=DISABLED&allowPublicKeyRetrieval=true\n\
         connection.username={}\nconnection.password={}",
        include_str!("connect-sink.properties"),
        database.name,
        topic.name,
        url.host_str().unwrap(),
        url.port().unwrap(),
        url.path(),
        url.username(),
        url.password().unwrap()
    )
}

fn start(more: &str, connector: Option<&str>) -> Connect {
    Connect::start(
        "CONNECT_SINK_JARS",
        JAVA_OPTIONS,
        &format!("{}{more}", include_str!("connect-worker.properties")),
        connector,
    )
}

/// A worker of its own for one connector.
pub fn alone(database: &Database, topic: &Topic) -> Connect {
    start("", Some(&settings(database, topic)))
}

fn group(database: &Database) -> String {
    format!("connect-{}", database.name)
}

fn await_end(load: &Load, database: &Database) {
    let ends = load.topic.ends();
    until("Kafka Connect has finished", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        load.topic.committed_by(&group(database)) == ends
    });
}

impl Worker {
    pub fn warmed_up() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let worker = Self { connect: start(&format!("listeners=http://{address}"), None), address };
        until("it is up", || {
            std::net::TcpStream::connect(&worker.address).is_ok()
                && request(&worker.address, "GET /health", &[], "").status == 200
        });
        worker.run(&Load::skewed(WARM_UP_RECORDS));
        worker
    }

    pub fn connector(&self, database: &Database, topic: &Topic) -> Connector<'_> {
        let settings = settings(database, topic);
        let config: Value = settings
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split_once('='))
            .collect();
        let line = format!("PUT /connectors/{}/config", database.name);
        let made =
            request(&self.address, &line, &[("Content-Type", "application/json")], &config.to_string());
        assert_eq!(made.status, 201, "{}", made.body);
        Connector(self, database.name.clone())
    }

    pub fn drain(&mut self, work: &'static str, load: &Load, results: &mut Results) {
        results.add(work, CONNECT, Measure::Rate, self.run(load));
        results.add(work, CONNECT, Measure::Memory, self.connect.process.peak_megabytes() as f64);
    }

    /// The clock starts only once its first rows are committed.
    fn run(&self, load: &Load) -> f64 {
        let database = load.database(Server::Mysql);
        let _connector = self.connector(&database, &load.topic);
        let mut session = database.session();
        until("it writes", || !session.rows("SELECT 1 FROM t LIMIT 1").is_empty());
        let started = Instant::now();
        await_end(load, &database);
        let rate = load.records.len() as f64 / started.elapsed().as_secs_f64();
        assert_eq!(load.wrong_rows(&database), 0);
        rate
    }
}

impl Drop for Connector<'_> {
    fn drop(&mut self) {
        request(&self.0.address, &format!("DELETE /connectors/{}", self.1), &[], "");
    }
}

pub fn killed(load: &Load, results: &mut Results) {
    let database = load.database(Server::Mysql);
    let first = alone(&database, &load.topic);
    await_a_third(load, &group(&database));
    drop(first);
    let _second = alone(&database, &load.topic);
    await_end(load, &database);
    results.add("disorder", CONNECT, Measure::WrongRows, load.wrong_rows(&database) as f64);
}
