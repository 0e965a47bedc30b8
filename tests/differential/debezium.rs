//! Kafka Connect with two of Debezium's connectors on one source: one sends envelopes, and one flattens them.

use keylane_harness::{Connect, Database, Server, Topic, until};
use url::Url;

use crate::JAVA_OPTIONS;
use crate::schema::Table;

pub struct Debezium<'a> {
    source: &'a Database,
    pub envelopes: Stream,
    pub flattened: Stream,
}

/// One connector, with a topic for each of its tables.
pub struct Stream {
    name: String,
    tables: Vec<String>,
    pub topics: Vec<Topic>,
}

const FLATTEN: &str = "transforms=flatten
    transforms.flatten.type=io.debezium.transforms.ExtractNewRecordState
    transforms.flatten.delete.tombstone.handling.mode=rewrite
    transforms.flatten.add.fields=table
    transforms.flatten.replace.null.with.default=false
    interval.handling.mode=string
    hstore.handling.mode=map";

impl<'a> Debezium<'a> {
    pub fn new(source: &'a Database, tables: &[Table], flattened_tables: &[Table]) -> Self {
        let stream = |suffix: &str, tables: &[Table]| {
            let name = format!("{}_{suffix}", source.name);
            let schema = if source.server == Server::Postgres { "public" } else { &source.name };
            let names = tables.iter().map(|table| table.name).chain(["markers"]);
            let tables: Vec<_> = names.map(|table| format!("{schema}.{table}")).collect();
            let topics = tables.iter().map(|table| Topic::named(format!("{name}.{table}"), 2, &[])).collect();
            Stream { name, tables, topics }
        };
        Self {
            source,
            envelopes: stream("envelopes", tables),
            flattened: stream("flattened", flattened_tables),
        }
    }

    /// Continues from the last saved offsets. Returns once both connectors have finished their snapshots.
    pub fn start(&self) -> Connect {
        let worker = format!(
            "offset.storage.file.filename={}/offsets
             offset.flush.interval.ms=2000
             value.converter.replace.null.with.default=false",
            self.source.folder().display()
        );
        let connectors = [self.connector(&self.envelopes, ""), self.connector(&self.flattened, FLATTEN)];
        let connect = Connect::with_connectors(
            "CONNECT_SOURCE_JARS",
            &JAVA_OPTIONS,
            &worker,
            &[&connectors[0], &connectors[1]],
        );
        let streams =
            if self.source.server == Server::Postgres { "Starting streaming" } else { "Connected to binlog" };
        until("both connectors read the log", || {
            let log = connect.process.log();
            assert!(!log.contains("unrecoverable exception"), "a connector has failed");
            log.matches(streams).count() >= 2
        });
        connect
    }

    fn connector(&self, Stream { name, tables, .. }: &Stream, more: &str) -> String {
        let url = Url::parse(&self.source.url).unwrap();
        let database = &self.source.name;
        let binlog = |class: &str| {
            format!(
                "connector.class=io.debezium.connector.{class}
                 database.server.id={}
                 database.include.list={database}
                 bigint.unsigned.handling.mode=precise
                 enable.time.adjuster=false
                 include.schema.changes=false
                 schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
                 schema.history.internal.file.filename={}/{name}.history
                 schema.history.internal.store.only.captured.databases.ddl=true
                 schema.history.internal.skip.unparseable.ddl=true
                 snapshot.locking.mode=none",
                fastrand::u32(1_000..1 << 30),
                self.source.folder().display(),
            )
        };
        let server_settings = match self.source.server {
            Server::Postgres => format!(
                "connector.class=io.debezium.connector.postgresql.PostgresConnector
                 database.dbname={database}
                 plugin.name=pgoutput
                 slot.name={name}
                 publication.name={name}"
            ),
            Server::Mariadb => binlog("mariadb.MariaDbConnector"),
            _ => binlog("mysql.MySqlConnector"),
        };
        format!(
            "name={name}
             topic.prefix={name}
             table.include.list={}
             database.hostname={}
             database.port={}
             database.user={}
             database.password={}
             poll.interval.ms=50
             {server_settings}
             {more}",
            tables.join(","),
            url.host_str().unwrap(),
            url.port().unwrap(),
            url.username(),
            url.password().unwrap_or_default(),
        )
    }
}
