//! Values that don't fit, rows that the database rejects, and foreign keys. Each is compared with a clean run.

use std::time::Instant;

use keylane_harness::{Database, Event, Pipeline, Server, Topic, until};
use serde_json::{Value, json};

use crate::BINARY;

const RUNS: usize = 3;

/// Its first row has the `code` that bad records repeat.
const CONSTRAINED: &str = "CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1);
    CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT, n INT NOT NULL, code INT UNIQUE, parent INT,
        CONSTRAINT positive CHECK (n > 0), FOREIGN KEY (parent) REFERENCES parent (id));
    INSERT INTO t VALUES (-1, 1, 1, -1, 1)";

const PLAIN: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT, n INT, code INT, parent INT)";

struct Workload {
    schema: String,
    table: &'static str,
    records: Vec<Value>,
    /// How many of the records are held in the end.
    bad: usize,
}

/// In seconds.
struct Times {
    /// Until every good record is in the table.
    good_rows: f64,
    /// Until the run ends. It includes the delays between the attempts at a violated constraint.
    total: f64,
}

pub fn run() {
    println!("{:<9}{:<34}{:>9}{:>12}{:>9}", "", "", "clean, s", "good rows", "in all");
    for server in [Server::Mysql, Server::Mariadb, Server::Postgres, Server::Sqlite] {
        let compare = |name: &str, clean: &Times, workload: Workload| {
            let Times { good_rows, total } = median(server, &workload);
            let ratios = format!("{:>11.1}x{:>8.1}x", good_rows / clean.good_rows, total / clean.total);
            println!("{:<9}{name:<34}{:>9.2}{ratios}", server.name(), clean.total);
        };

        let clean = median(server, &spoiled(PLAIN, 5_000, 0, "n", Value::Null));
        for percent in [10, 30] {
            let name = format!("{percent}% of 5,000 of a wrong type");
            compare(&name, &clean, spoiled(PLAIN, 5_000, percent, "n", json!("many")));
        }

        let clean = median(server, &spoiled(CONSTRAINED, 10_000, 0, "n", Value::Null));
        for (rule, field, value) in [
            ("a CHECK", "n", json!(0)),
            ("NOT NULL", "n", Value::Null),
            ("a unique index", "code", json!(-1)),
            ("a foreign key", "parent", json!(2)),
        ] {
            compare(
                &format!("1% of 10,000 break {rule}"),
                &clean,
                spoiled(CONSTRAINED, 10_000, 1, field, value),
            );
        }

        for (name, parents) in [("10,000 parents and children", "u"), ("10,000 in a chain", "t")] {
            compare(name, &median(server, &joined(parents, false)), joined(parents, true));
        }
    }
}

/// `count` records, of which `percent` have `value` in `field`.
fn spoiled(schema: &str, count: usize, percent: usize, field: &str, value: Value) -> Workload {
    let mut records =
        Vec::from_iter((0..count).map(|id| json!({ "id": id, "v": 1, "n": 1, "code": id, "parent": 1 })));
    let bad = count * percent / 100;
    for id in fastrand::Rng::with_seed(1).choose_multiple(0..count, bad) {
        records[id][field] = value.clone();
    }
    Workload { schema: schema.to_owned(), table: "t", records, bad }
}

/// Each row of `t` refers to the record before it, whose row is in the table `parents`.
fn joined(parents: &str, has_foreign_key: bool) -> Workload {
    let rule = if has_foreign_key {
        format!(", FOREIGN KEY (parent) REFERENCES {parents} (id)")
    } else {
        String::new()
    };
    let record = |id: u64| {
        let table = if id % 2 == 1 { parents } else { "t" };
        json!({ "table": table, "id": id, "v": 1, "parent": (id < 9_999).then_some(id + 1) })
    };
    let columns = "id BIGINT PRIMARY KEY, v BIGINT, parent BIGINT";
    Workload {
        schema: format!("CREATE TABLE u ({columns}); CREATE TABLE t ({columns}{rule})"),
        table: "{value.table}",
        records: (0..10_000).rev().map(record).collect(),
        bad: 0,
    }
}

fn median(server: Server, workload: &Workload) -> Times {
    let mut runs = Vec::from_iter((0..RUNS).map(|_| measure(server, workload)));
    runs.sort_by(|a, b| a.total.total_cmp(&b.total));
    runs.swap_remove(RUNS / 2)
}

fn measure(server: Server, Workload { schema, table, records, bad }: &Workload) -> Times {
    let database = Database::new(server);
    database.run(schema);
    let topic = Topic::new(1);
    let pipeline = Pipeline::new(BINARY, &database).reading(&topic).config("table", *table);
    pipeline.command("migrate {} --yes").expect(0, "");
    topic.send(records.iter().map(Event::new));
    let in_table = records.iter().filter(|record| record["table"] != "u").count() - bad;

    let mut session = database.session();
    let started = Instant::now();
    let process = pipeline.spawn("run {} --until-caught-up --json", "");
    until("the good rows are in", || {
        session.rows("SELECT COUNT(*) FROM t WHERE id >= 0") == [in_table.to_string()]
    });
    let good_rows = started.elapsed().as_secs_f64();
    let summary = process.wait().json().remove(0);
    assert_eq!(summary["held"], *bad);
    Times { good_rows, total: started.elapsed().as_secs_f64() }
}
