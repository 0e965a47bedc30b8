//! An imported pipeline writes what its connector writes, and then takes over from the connector.
//!
//! One real Kafka Connect worker runs every case with Debezium's JDBC sink. keylane fills a second database from
//! the same topics. All cases use one kind of database, because the sink shares its column types between connectors.

mod messages;
mod sinks;
mod transforms;

use std::collections::BTreeMap;
use std::process::Command;

use keylane_harness::{Connect, Database, Event, Process, Server, Topic, service, until};
use url::Url;

use crate::{BINARY, JAVA_OPTIONS};

const TRANSFORMS: &str = "=org.apache.kafka.connect.transforms.";

const WORKER: &str = "key.converter=org.apache.kafka.connect.json.JsonConverter
    value.converter=org.apache.kafka.connect.json.JsonConverter
    consumer.heartbeat.interval.ms=500
    offset.flush.interval.ms=300
";

struct Case {
    name: &'static str,
    /// The statements that create the tables. With none, the connector and keylane each create their own.
    tables: &'static [&'static str],
    /// The connector's own settings. `@` stands for the prefix of its topics, and `kafka.` for the package of
    /// Kafka's transforms.
    settings: &'static str,
    /// Each topic's name after the prefix, and its messages. The connector must not drop a topic's last message,
    /// because it then commits no offset for it.
    topics: Vec<(&'static str, Vec<Event>)>,
    /// The rows in all tables together.
    rows: usize,
}

struct Run {
    case: Case,
    topics: Vec<Topic>,
    of_connect: Database,
    of_keylane: Database,
}

#[test]
fn imported_pipelines_write_what_connect_writes() {
    let runs = in_parallel(sinks::cases().into_iter().chain(transforms::cases()).collect(), Run::new);
    let connectors: Vec<_> = runs.iter().map(|run| run.connector(&run.of_connect)).collect();
    let connectors: Vec<_> = connectors.iter().map(String::as_str).collect();
    let options = [&JAVA_OPTIONS[..], &["-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]].concat();
    let connect = Connect::with_connectors("CONNECT_SINK_JARS", &options, WORKER, &connectors);
    for run in &runs {
        until(&format!("Kafka Connect has written {}", run.case.name), || {
            assert!(!connect.process.log().contains("unrecoverable exception"), "a connector has failed");
            run.topics
                .iter()
                .all(|topic| topic.committed_by(&format!("connect-{}", run.of_connect.name)) == topic.ends())
        });
    }
    drop(connect);
    in_parallel(runs, |run| {
        run.compare();
        run.cut_over();
    });
}

/// Most of the time goes to waiting for Kafka.
fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let results: Vec<_> = threads.into_iter().map(|thread| thread.join()).collect();
        results.into_iter().map(Result::unwrap).collect()
    })
}

impl Run {
    fn new(case: Case) -> Self {
        let [of_connect, of_keylane] = [(); 2].map(|()| Database::new(Server::usual()));
        for statement in case.tables {
            of_connect.run(statement);
            of_keylane.run(statement);
        }
        let topic = |(name, _): &(&str, _)| Topic::named(format!("{}.{name}", of_connect.name), 1, &[]);
        let run = Self { topics: case.topics.iter().map(topic).collect(), case, of_connect, of_keylane };
        run.send();
        run
    }

    /// Returns the number of messages.
    fn send(&self) -> usize {
        for (topic, (_, events)) in self.topics.iter().zip(&self.case.topics) {
            topic.send(events.clone());
        }
        self.case.topics.iter().map(|(_, events)| events.len()).sum()
    }

    fn connector(&self, database: &Database) -> String {
        let url = Url::parse(&database.url).unwrap();
        let (scheme, parameters) = match database.server {
            Server::Postgres => ("postgresql", ""),
            _ => ("mysql", "?useSSL=false&allowPublicKeyRetrieval=true&nullDatabaseMeansCurrent=true"),
        };
        let topics: Vec<_> = self.topics.iter().map(|topic| topic.name.as_str()).collect();
        let topics =
            if self.case.settings.contains("topics.regex") { String::new() } else { topics.join(",") };
        format!(
            "name={name}
             connector.class=io.debezium.connector.jdbc.JdbcSinkConnector
             topics={topics}
             connection.url=jdbc:{scheme}://{}:{}{}{parameters}
             connection.username={}
             connection.password={}
             connection.pool.min_size=1
             connection.pool.acquire_increment=1
             {}",
            url.host_str().unwrap(),
            url.port().unwrap(),
            url.path(),
            url.username(),
            url.password().unwrap(),
            self.case.settings.replace('@', &self.of_connect.name).replace("=kafka.", TRANSFORMS),
            name = database.name,
        )
    }

    /// Imports the connector that writes to `database`.
    fn import(&self, database: &Database) -> String {
        let worker = format!("bootstrap.servers={}\n{WORKER}", service("KAFKA_BROKERS"));
        std::fs::write(database.folder().join("worker.properties"), worker).unwrap();
        std::fs::write(database.folder().join("sink.properties"), self.connector(database)).unwrap();
        keylane(database, "import sink.properties --worker worker.properties").wait().expect(0, "").stdout
    }

    /// Returns the number of records that were read.
    fn catch_up(&self, database: &Database, pipeline: &str) -> usize {
        std::fs::write(database.folder().join("pipeline.yaml"), pipeline).unwrap();
        let finished = keylane(database, "run pipeline.yaml --until-caught-up --json").wait();
        assert_eq!(finished.code, Some(0), "{}:\n{pipeline}{}", self.case.name, finished.stderr);
        finished.json()[0]["read"].as_u64().unwrap() as usize
    }

    /// No connector has run for keylane's database, so there are no offsets to start from.
    fn fill_from_the_start(&self) {
        let start = format!("'group:connect-{}'", self.of_keylane.name);
        self.catch_up(&self.of_keylane, &self.import(&self.of_keylane).replace(&start, "earliest"));
    }

    fn compare(&self) {
        self.fill_from_the_start();
        let written = contents(&self.of_connect);
        assert_eq!(
            contents(&self.of_keylane),
            written,
            "{}: keylane, and then Kafka Connect",
            self.case.name
        );
        let rows: usize = written.values().map(Vec::len).sum();
        assert_eq!(rows, self.case.rows, "{}: {written:#?}", self.case.name);
    }

    /// The pipeline runs as it was imported, on the tables that the connector has left.
    fn cut_over(&self) {
        let sent = self.send();
        let read = self.catch_up(&self.of_connect, &self.import(&self.of_connect));
        assert_eq!(read, sent, "{}: only the new messages are read", self.case.name);
        self.fill_from_the_start();
        assert_eq!(
            contents(&self.of_connect),
            contents(&self.of_keylane),
            "{}: after the cut-over",
            self.case.name
        );
    }
}

fn keylane(database: &Database, words: &str) -> Process {
    let password = Url::parse(&database.url).unwrap().password().unwrap().to_owned();
    let mut command = Command::new(BINARY);
    Process::start(
        command.args(words.split(' ')).env("DB_PASSWORD", password).current_dir(database.folder()),
        "",
    )
}

/// The sorted rows of each table, by the table's name and its columns.
fn contents(database: &Database) -> BTreeMap<String, Vec<String>> {
    let (schema, quote) =
        if database.server.speaks_mysql() { ("DATABASE()", '`') } else { ("current_schema()", '"') };
    let mut tables: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for row in database.rows(&format!(
        "SELECT table_name, column_name FROM information_schema.columns
         WHERE table_schema = {schema} AND table_name NOT LIKE 'keylane%'"
    )) {
        let (table, column) = row.split_once('|').unwrap();
        tables.entry(table.to_owned()).or_default().push(format!("{quote}{column}{quote}"));
    }
    let read = |(table, mut columns): (String, Vec<String>)| {
        columns.sort();
        let columns = columns.join(", ");
        let mut rows = database.rows(&format!("SELECT {columns} FROM {quote}{table}{quote}"));
        rows.sort();
        (format!("{table} ({columns})"), rows)
    };
    tables.into_iter().map(read).collect()
}
