//! The fence floor, which a reset and a rebuild raise.

use keylane_core::Key;
use keylane_core::guard::{Fence, GuardRow, Writes};
use keylane_harness::{Database, Server, block_on, on_servers};
use keylane_store::{Access, PendingKeys};

use crate::calls::{Instance, record};
use crate::connect;

/// Far above the clock in microseconds.
const HIGH: u64 = 8_000_000_000_000_000;

fn insert_fences(instance: &mut Instance, fences: &[(&str, u64)]) {
    let row = |&(key, fence): &(&str, u64)| {
        (Key::new(&[key]), GuardRow { fence: Some(Fence(fence)), ..GuardRow::default() })
    };
    instance.write(&Writes { guard_inserts: fences.iter().map(row).collect(), ..Writes::default() });
}

/// The fence that a new key gets from a new instance.
fn next_fence(database: &Database, name: &str) -> u64 {
    let mut instance = Instance::new(database, name, 1);
    instance.call(&[record(0, "new", 1)]);
    instance.row("new").fence.unwrap().0
}

fn reset(database: &Database, name: &str) {
    block_on(connect(database, Access::Write).pipelines().reset(name)).unwrap();
}

fn a_reset_and_a_rebuild_raise_the_floor_and_never_lower_it(server: Server) {
    let database = Database::new(server);
    insert_fences(&mut Instance::new(&database, "p", 1), &[("a", HIGH - 255), ("b", HIGH), ("c", 1)]);
    Instance::new(&database, "other", 1);
    reset(&database, "p");
    reset(&database, "other");
    assert_eq!(next_fence(&database, "p"), HIGH + 1);
    assert!(next_fence(&database, "other") < HIGH);

    // The highest fence is now that of a pending record.
    let mut connection = connect(&database, Access::Write);
    block_on(connection.controls().begin_rebuild("p")).unwrap();
    assert_eq!(block_on(connection.controls().rebuild("p", &[])), Ok(Some(1)));
    block_on(connection.controls().end_rebuild("p")).unwrap();

    Instance::new(&database, "p", 1);
    reset(&database, "p");
    reset(&database, "p");
    assert_eq!(next_fence(&database, "p"), HIGH + 2);
}

/// While the guard's table has another name, a reset ends the epoch and then fails.
fn a_reset_that_is_interrupted_still_raises_the_floor(server: Server) {
    let database = Database::new(server);
    for (name, next_reset) in [("p", None), ("q", Some("q")), ("r", Some("another"))] {
        insert_fences(&mut Instance::new(&database, name, 1), &[("a", HIGH)]);
        database.run("ALTER TABLE keylane_guard RENAME TO away");
        let mut connection = connect(&database, Access::Write);
        assert!(block_on(connection.pipelines().reset(name)).is_err());
        let contract = crate::calls::contract().to_stored();
        assert!(block_on(connection.pipelines().register(name, &contract)).is_err());
        assert_eq!(block_on(connection.pipelines().registration(name)), Ok(None));
        database.run("ALTER TABLE away RENAME TO keylane_guard");

        if let Some(name) = next_reset {
            reset(&database, name);
        }
        assert_eq!(next_fence(&database, name), HIGH + 1);
    }
}

/// A search reads 20,000 rows at a time. The keys `a`, `x` and `y` are the first row, the last row of the first
/// range, and the first row of the second.
fn searches_reach_the_rows_on_both_sides_of_a_range(server: Server) {
    let database = Database::new(server);
    let mut instance = Instance::new(&database, "p", 1);
    instance.call(&[record(1, "a", 1), record(2, "x", 1), record(3, "y", 1)]);
    insert_fences(&mut instance, &[("z", HIGH)]);
    let digits: Vec<_> = (0..10).map(|digit| format!("SELECT {digit} AS n")).collect();
    let digits = ["a", "b", "c", "d", "e"].map(|name| format!("({}) AS {name}", digits.join(" UNION ")));
    let number = "a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n";
    let key = match server {
        Server::Postgres => format!("CAST('k' || {number} AS BYTEA)"),
        Server::Sqlite => format!("CAST('k' || ({number}) AS BLOB)"),
        _ => format!("CONCAT('k', {number})"),
    };
    database.run(&format!(
        "INSERT INTO keylane_guard (epoch_id, guard_key, details)
         SELECT epoch_id, {key}, details FROM (SELECT epoch_id, details FROM keylane_guard LIMIT 1) AS one, {}
         WHERE e.n < 2 AND {number} > 1",
        digits.join(", ")
    ));
    assert_eq!(instance.claims(&mut PendingKeys::default()), [(1, false), (2, false), (3, false)]);
    reset(&database, "p");
    assert_eq!(next_fence(&database, "p"), HIGH + 1);
}

on_servers!(all:
    a_reset_and_a_rebuild_raise_the_floor_and_never_lower_it,
    a_reset_that_is_interrupted_still_raises_the_floor,
    searches_reach_the_rows_on_both_sides_of_a_range,
);
