//! The pipelines that every instance runs, and what their targets saw.

use keylane_checker::{Event, History, Promise, Reason};
use keylane_harness::{Database, Endpoint, Event as Message, Pipeline, Proxy, Reply, Topic, history};
use serde_json::{Value, json};

use crate::BINARY;
use crate::load::Sent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Mode `latest`. Deletes are tombstones that have a version.
    Latest,
    /// Debezium's envelopes, in mode `latest`. A tombstone follows each delete.
    Changes,
    Sequence,
    Every,
    /// A webhook in mode `sequence`, where a tombstone has its own sequence number.
    Webhook,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Latest, Self::Changes, Self::Sequence, Self::Every, Self::Webhook];

    /// The name of the workload's pipeline and table.
    pub fn name(self) -> &'static str {
        match self {
            Self::Latest => "latest",
            Self::Changes => "changes",
            Self::Sequence => "sequence",
            Self::Every => "every",
            Self::Webhook => "webhook",
        }
    }

    /// About one event in five is a delete, and some deletes are consecutive. Tables that are appended to get
    /// no deletes.
    pub fn is_delete(self, version: u64) -> bool {
        !matches!(self, Self::Sequence | Self::Every) && (version % 7 == 3 || version.is_multiple_of(11))
    }

    /// The messages that carry one event.
    pub fn messages(self, key: usize, version: u64) -> Vec<Message> {
        let row = json!({ "id": key, "n": version });
        let tombstone = Message::tombstone(json!({ "id": key }));
        let change = |op: &str, image: &str| {
            let source = json!({
                "connector": "mysql", "name": "chaos", "db": "chaos", "table": "rows", "server_id": 1,
                "file": "binlog.000001", "pos": 100 * version, "row": 0, "ts_ms": version,
            });
            Message::new(json!({ "op": op, image: row, "source": source, "ts_ms": version }))
                .key(json!({ "id": key }))
        };
        match (self, self.is_delete(version)) {
            (Self::Changes, true) => vec![change("d", "before"), tombstone],
            (Self::Changes, false) => vec![change("u", "after")],
            (_, true) => vec![tombstone.header("version", version)],
            (_, false) => vec![Message::new(&row).header("version", version)],
        }
    }

    fn promise(self) -> Promise {
        match self {
            Self::Latest | Self::Changes => Promise::Latest,
            Self::Every => Promise::Every,
            Self::Sequence | Self::Webhook => Promise::Sequence,
        }
    }
}

pub struct Workload {
    pub kind: Kind,
    pub topic: Topic,
    pub pipeline: Pipeline,
    endpoint: Option<Endpoint>,
}

impl Workload {
    pub fn new(kind: Kind, database: &Database, proxy: &Proxy) -> Self {
        let name = kind.name();
        let topic = Topic::new(3);
        // The version is in a header, so the plugin doesn't know that `n` is the version. Only the guard
        // protects the tables.
        let pipeline = (Pipeline::new(BINARY, database).reading(&topic).set("name", name))
            .set("store/url", proxy.url.as_str())
            .set("source/kafka/topic.metadata.refresh.interval.ms", 1_000)
            .set("limits", json!({ "call_timeout": "5s", "buffer": "8MiB" }))
            .config("version", "header.version");
        let endpoint = (kind == Kind::Webhook).then(|| Endpoint::new(|_| Reply::status(200)));
        let pipeline = match &endpoint {
            Some(endpoint) => pipeline.calling(&endpoint.url).config("mode", "sequence"),
            None if kind == Kind::Latest => {
                database.create_watched_table(name);
                pipeline.config("table", name)
            }
            None if kind == Kind::Changes => {
                database.create_watched_table(name);
                pipeline
                    .set("source/format", "debezium")
                    .config("table", name)
                    .config("version", "source.position")
            }
            None => {
                database.create_log(name);
                pipeline.config("table", format!("{name}_log")).config("write", "append").config("mode", name)
            }
        };
        Self { kind, topic, pipeline, endpoint }
    }

    pub fn history(&self, database: &Database, sent: &Sent) -> History {
        assert_eq!(self.topic.ends(), sent.ends(), "Kafka doesn't have exactly what was sent");
        let name = self.kind.name();
        let seen = match &self.endpoint {
            Some(endpoint) => {
                for call in endpoint.calls() {
                    let is_delete = call.headers["keylane-operation"] == "delete";
                    assert_eq!(is_delete, self.kind.is_delete(call.version.parse().unwrap()), "{call:?}");
                }
                let effects = endpoint.effects().into_iter().map(Event::from).collect();
                History { effects, ..History::default() }
            }
            None if self.kind.promise() == Promise::Latest => watched_history(database, name, sent),
            None => History { effects: logged(database, name), ..History::default() },
        };
        // In this test a record can only be held as `late`.
        let late = |row: Value| {
            assert_eq!(row["reason"], "late", "{row}");
            let [partition, offset] = ["partition", "offset"].map(|field| row[field].as_u64().unwrap());
            (sent.at(partition as usize, offset as usize), Reason::Late)
        };
        let held = self.pipeline.command("held list {} --json").json().into_iter().map(late).collect();
        History { promise: self.kind.promise(), sent: sent.events(), held, ..seen }
    }

    pub fn replay(&self) {
        let calls = || self.endpoint.as_ref().map(|endpoint| endpoint.count(|_| true));
        let before = calls();
        self.topic.rewind();
        let read = self.pipeline.command("run {} --until-caught-up --json").json()[0]["read"].as_i64();
        assert!(read >= Some(self.topic.ends().iter().sum()), "the replay read only {read:?}");
        assert_eq!(calls(), before, "the replay made calls");
    }
}

fn logged(database: &Database, name: &str) -> Vec<Event> {
    database.logged(name).into_iter().map(Event::from).collect()
}

pub fn watched_history(database: &Database, name: &str, sent: &Sent) -> History {
    let rows = database.number(&format!("SELECT COUNT(*) FROM {name}_removed_log"));
    assert!(rows > 0, "no row of `{name}` was ever deleted");
    let state = history::parse(database.rows(&format!("SELECT id, n FROM {name}"))).into_iter().collect();
    let removed = logged(database, &format!("{name}_removed")).into_iter().collect();
    let deletes = sent.events().into_iter().map(|(event, _)| event);
    let deletes = deletes.filter(|event| Kind::Latest.is_delete(event.version)).collect();
    History { effects: logged(database, name), state: Some(state), ..History::default() }
        .with_deletes(&deletes, &removed)
}
