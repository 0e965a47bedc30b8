//! The pipelines that every instance runs, and what their targets saw.

use keylane_checker::{Event, History, Promise, Reason};
use keylane_harness::{Database, Endpoint, Pipeline, Proxy, Reply, Topic, history};
use serde_json::{Value, json};

use crate::BINARY;
use crate::load::Sent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Latest,
    Sequence,
    Every,
    /// In mode `sequence`.
    Webhook,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Latest, Self::Sequence, Self::Every, Self::Webhook];

    /// Of its pipeline and its table.
    pub fn name(self) -> &'static str {
        match self {
            Self::Latest => "latest",
            Self::Sequence => "sequence",
            Self::Every => "every",
            Self::Webhook => "webhook",
        }
    }

    fn promise(self) -> Promise {
        match self {
            Self::Latest => Promise::Latest,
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
        let (name, topic) = (kind.name(), Topic::new(3));
        // The version is in a header, so the plugin can't tell that `n` is it: only the guard protects the tables.
        let pipeline = (Pipeline::new(BINARY, database).reading(&topic).set("name", name))
            .set("store/url", proxy.url.as_str())
            .set("source/kafka/topic.metadata.refresh.interval.ms", 1_000)
            .set("limits", json!({ "call_timeout": "5s", "buffer": "8MiB" }))
            .config("version", "header.version");
        let endpoint = (kind == Kind::Webhook).then(|| Endpoint::new(|_| Reply::status(200)));
        let pipeline = match &endpoint {
            Some(endpoint) => pipeline.calling(&endpoint.url).config("mode", "sequence"),
            None if kind == Kind::Latest => {
                create_watched_table(database, name);
                pipeline.config("table", name)
            }
            None => {
                database.create_log(name);
                pipeline.config("table", format!("{name}_log")).config("write", "append").config("mode", name)
            }
        };
        Self { kind, topic, pipeline, endpoint }
    }

    pub fn history(&self, database: &Database, sent: &Sent) -> History {
        assert_eq!(self.topic.ends(), sent.ends(), "Kafka doesn't have just what was sent");
        let name = self.kind.name();
        let seen = match &self.endpoint {
            Some(endpoint) => {
                let effects = endpoint.effects().into_iter().map(Event::from).collect();
                History { effects, ..History::default() }
            }
            None if self.kind == Kind::Latest => watched_history(database, name),
            None => History { effects: logged(database, name), ..History::default() },
        };
        // No other reason has a cause here.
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
    let rows = database.rows(&format!("SELECT id, n FROM {name}_log ORDER BY serial"));
    history::parse(rows).into_iter().map(Event::from).collect()
}

/// A table with a row for each key, whose triggers log every write.
pub fn create_watched_table(database: &Database, name: &str) {
    database.run(&format!("CREATE TABLE {name} (id INT PRIMARY KEY, n INT)"));
    database.watch(name);
}

pub fn watched_history(database: &Database, name: &str) -> History {
    let state = history::parse(database.rows(&format!("SELECT id, n FROM {name}"))).into_iter().collect();
    History { effects: logged(database, name), state: Some(state), ..History::default() }
}
