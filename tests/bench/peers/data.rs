//! The records of each work.

use std::collections::{BTreeSet, HashMap};

use keylane_harness::history::{self, Effect};
use keylane_harness::{Database, Event, Server, Topic};

pub const NAMES: [&str; 7] = ["id", "v", "name", "email", "balance", "updated_at", "note"];
const NOTE: &str = "a line of text that brings the whole record to its size";
const PARTITIONS: u64 = 6;

/// In a sequence, so many keys at a time each have so many events.
const ACTIVE_KEYS: u64 = 1_000;
const EVENTS: u64 = 10;

/// A key and a version.
pub type Record = (u64, u64);

pub struct Load {
    pub records: Vec<Record>,
    pub topic: Topic,
    /// Whether each record is a row of its own.
    pub appends: bool,
    sent: BTreeSet<Effect>,
}

impl Load {
    pub fn new(records: Vec<Record>, appends: bool) -> Self {
        let topic = Topic::new(PARTITIONS as i32);
        topic.send(records.iter().map(event));
        Self { sent: records.iter().map(|(id, v)| (id.to_string(), *v)).collect(), records, topic, appends }
    }

    /// For records that reach the topic later.
    pub fn note_sent(&mut self, records: impl Iterator<Item = Record>) {
        self.sent.extend(records.map(|(id, v)| (id.to_string(), v)));
    }

    pub fn unique(count: u64) -> Self {
        Self::new((0..count).map(|id| (id, 1)).collect(), false)
    }

    /// A tenth of the keys, each too seldom to supersede itself.
    pub fn cyclic(count: u64) -> Self {
        Self::new((0..count).map(|n| (n % (count / 10), 1 + n / (count / 10))).collect(), false)
    }

    pub fn skewed(count: u64) -> Self {
        Self::new(zipf(count), false)
    }

    pub fn disordered(count: u64) -> Self {
        Self::new(disorder(zipf(count)), false)
    }

    pub fn sequence(count: u64) -> Self {
        let record = |n: u64| {
            (n / (ACTIVE_KEYS * EVENTS) * ACTIVE_KEYS + n % ACTIVE_KEYS, 1 + n / ACTIVE_KEYS % EVENTS)
        };
        Self::new(disorder((0..count).map(record).collect()), true)
    }

    /// A new database with the table `t`.
    pub fn database(&self, server: Server) -> Database {
        let database = Database::new(server);
        let key = if self.appends {
            format!("n {}, id BIGINT", server.serial())
        } else {
            "id BIGINT PRIMARY KEY".into()
        };
        let others = "name VARCHAR(40), email VARCHAR(60), balance DECIMAL(12,2), updated_at VARCHAR(20), note VARCHAR(100)";
        database.run(&format!("CREATE TABLE t ({key}, v BIGINT NOT NULL, {others})"));
        database
    }

    /// Each key with its highest version, from the highest key to the lowest.
    pub fn newest(&self) -> Vec<Record> {
        let mut records = self.records.clone();
        records.sort_unstable_by(|a, b| b.cmp(a));
        records.dedup_by_key(|(id, _)| *id);
        records
    }

    /// How many violations the history checker finds in the table.
    pub fn wrong_rows(&self, database: &Database) -> usize {
        let sql = format!(
            "SELECT id, v FROM t WHERE note = '{NOTE}' {}",
            if self.appends { "ORDER BY n" } else { "" }
        );
        let check = if self.appends { history::check_every } else { history::check_latest };
        check(&self.sent, &history::parse(database.rows(&sql))).len()
    }
}

/// Over a tenth as many keys, with the exponent 1.1. The hot keys are scattered over the table.
fn zipf(count: u64) -> Vec<Record> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sum = 0.0;
    let sums: Vec<f64> = (1..=count / 10).map(|rank| (sum += (rank as f64).powf(-1.1), sum).1).collect();
    let mut keys: Vec<Record> = (0..count / 10).map(|id| (id, 0)).collect();
    random.shuffle(&mut keys);
    let draw = |_| {
        let point = random.f64() * sum;
        let key = &mut keys[sums.partition_point(|sum| *sum < point)];
        key.1 += 1;
        *key
    };
    (0..count).map(draw).collect()
}

/// One record in a hundred changes places with the one before it of its key.
fn disorder(mut records: Vec<Record>) -> Vec<Record> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut last = HashMap::new();
    for place in 0..records.len() {
        if let Some(before) = last.insert(records[place].0, place).filter(|_| random.u8(..90) == 0) {
            records.swap(before, place);
        }
    }
    records
}

pub fn as_json((id, v): &Record) -> String {
    format!(
        r#"{{"id":{id},"v":{v},"name":"User {id:08}","email":"user{id:08}@example.com","balance":{}.25,"updated_at":"2026-03-01T10:00:00Z","note":"{NOTE}"}}"#,
        (id + v) % 100_000
    )
}

pub fn as_sql((id, v): &Record) -> String {
    format!(
        "({id},{v},'User {id:08}','user{id:08}@example.com',{}.25,'2026-03-01T10:00:00Z','{NOTE}')",
        (id + v) % 100_000
    )
}

pub fn event(record: &Record) -> Event {
    Event::new(as_json(record)).key(record.0).on((record.0 % PARTITIONS) as i32)
}
