//! Random transactions on the source, from several sessions at once.

use fastrand::Rng;
use keylane_harness::{Database, Server, Session, until};

use crate::columns::Column;
use crate::schema::Table;
use crate::setting;

const SESSIONS: usize = 3;
const TRANSACTIONS_OF_A_SESSION: usize = 30;

/// The errors that a random transaction may cause. Any other error is a bug in the test.
const COLLISIONS: [&str; 3] = ["duplicate", "deadlock", "already exists"];

pub struct Workload<'a> {
    source: &'a Database,
    tables: &'a [Table],
    rng: Rng,
    markers: u64,
    /// Whether MySQL compresses its transactions.
    pub compresses: bool,
}

impl<'a> Workload<'a> {
    pub fn new(source: &'a Database, tables: &'a [Table]) -> Self {
        Self {
            source,
            tables,
            rng: Rng::with_seed(setting("KEYLANE_DIFFERENTIAL_SEED", 1)),
            markers: 0,
            compresses: false,
        }
    }

    pub fn run_round(&mut self) {
        let Self { source, tables, compresses, .. } = *self;
        std::thread::scope(|scope| {
            for _ in 0..SESSIONS {
                let mut rng = self.rng.fork();
                scope.spawn(move || {
                    let mut session = source.session();
                    if source.server == Server::Postgres {
                        session.run("set deadlock_timeout = '20ms'");
                    }
                    if compresses {
                        session.run("set binlog_transaction_compression = on");
                    }
                    (0..TRANSACTIONS_OF_A_SESSION).for_each(|_| transact(&mut session, tables, &mut rng));
                });
            }
        });
        self.insert_behind_a_delete();
    }

    /// Inserts a row that shows how far a replica has come, and returns its id.
    pub fn insert_marker(&mut self) -> u64 {
        self.markers += 1;
        self.source.run(&format!("insert into markers values ({})", self.markers));
        self.markers
    }

    pub fn next_marker(&self) -> u64 {
        self.markers + 1
    }

    /// An insert waits for a transaction that then deletes its key. In PostgreSQL the insert commits last,
    /// but has the lower LSN. Random transactions seldom cause this and soon overwrite the row, so each round
    /// does it on a new key.
    fn insert_behind_a_delete(&mut self) {
        let table = &self.tables[0];
        let id = self.rng.u32(1_000..1 << 30).to_string();
        let [first, second] = [(); 2].map(|()| insert(table, &[&id], &mut self.rng));
        let mut deleter = self.source.session();
        deleter.run(&first);
        deleter
            .run(&format!("begin; update {} set c0 = not coalesce(c0, false) where id = {id}", table.name));
        std::thread::scope(|scope| {
            scope.spawn(|| self.source.run(&second));
            until("the insert waits", || self.source.queued() > 0);
            deleter.run(&format!("delete from {} where id = {id}; commit", table.name));
        });
    }
}

fn transact(session: &mut Session, tables: &[Table], rng: &mut Rng) {
    let statements: Vec<String> =
        (0..rng.usize(1..=4)).map(|_| statement(&tables[rng.usize(..tables.len())], rng)).collect();
    let end = if rng.u8(..10) == 0 { "rollback" } else { "commit" };
    let result = std::iter::once("begin")
        .chain(statements.iter().map(String::as_str))
        .try_for_each(|sql| session.try_run(sql));
    match result {
        Ok(()) => session.run(end),
        Err(error) => {
            let text = format!("{error:?}").to_lowercase();
            assert!(COLLISIONS.iter().any(|collision| text.contains(collision)), "{text}");
            session.run("rollback");
        }
    }
}

fn statement(table: &Table, rng: &mut Rng) -> String {
    let name = table.name;
    let key = random_key(table, rng);
    let row = assign_key(table, &key, " and ");
    match rng.u8(..12) {
        0..=1 => insert(table, &key, rng),
        2..=4 => format!("delete from {name} where {row}; {}", insert(table, &key, rng)),
        5 => format!("delete from {name} where {row}"),
        6..=7 if table.updates_key => {
            format!("update {name} set {} where {row}", assign_key(table, &random_key(table, rng), ", "))
        }
        8 => format!("update {name} set {} where {} >= {}", assignments(table, rng), table.key[0], key[0]),
        _ => format!("update {name} set {} where {row}", assignments(table, rng)),
    }
}

fn insert(table: &Table, key: &[&str], rng: &mut Rng) -> String {
    let others = table.columns[key.len()..].iter().map(|(_, column)| random_value(column, rng));
    let values: Vec<&str> = key.iter().copied().chain(others).collect();
    format!("insert into {} values ({})", table.name, values.join(", "))
}

/// Assignments to about a fifth of the columns outside the key, and to at least one.
fn assignments(table: &Table, rng: &mut Rng) -> String {
    let others = &table.columns[table.key.len()..];
    let chosen = rng.choose_multiple(others, others.len().div_ceil(5));
    let assigned: Vec<_> =
        chosen.iter().map(|(name, column)| format!("{name} = {}", random_value(column, rng))).collect();
    assigned.join(", ")
}

fn random_key(table: &Table, rng: &mut Rng) -> Vec<&'static str> {
    table.columns[..table.key.len()]
        .iter()
        .map(|(_, column)| column.values[rng.usize(..column.values.len())])
        .collect()
}

fn assign_key(table: &Table, key: &[&str], separator: &str) -> String {
    let parts: Vec<_> = table.key.iter().zip(key).map(|(name, value)| format!("{name} = {value}")).collect();
    parts.join(separator)
}

fn random_value(column: &Column, rng: &mut Rng) -> &'static str {
    let choices = column.values.len() + usize::from(column.is_nullable());
    column.values.get(rng.usize(..choices)).unwrap_or(&"null")
}
