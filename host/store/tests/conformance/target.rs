//! A plugin's requests. Upserts take one of two routes, so most tests run with a second unique index and a check too.

mod keys;
mod refused;
mod stored;

use keylane_core::Failure;
use keylane_core::failure::Action;
use keylane_core::sql::{Reply, Request, Row, Value};
use keylane_harness::{Database, Server, Session, block_on, on_servers};
use keylane_store::{Access, Connection};

use crate::connect;

const ROUTES: [&str; 2] = ["", ", other INT UNIQUE CHECK (other > 0)"];

/// What the tests of values need in a PostgreSQL database.
const POSTGRES_TYPES: &str =
    "CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('2', '1');
    CREATE TYPE pair AS (a INT, b TEXT); CREATE DOMAIN price AS NUMERIC(6,2) CHECK (VALUE >= 0);
    CREATE DOMAIN fee AS price; CREATE DOMAIN code AS VARCHAR(3); CREATE DOMAIN instant AS TIMESTAMP(0);
    CREATE DOMAIN prices AS price[]; CREATE TYPE line_item AS (amount NUMERIC(5,2), note VARCHAR(9));
    CREATE TYPE invoice AS (items line_item[], tax fee, total MONEY, paid BOOLEAN, due DATERANGE, source REGCLASS);
    CREATE TYPE price_range AS RANGE (subtype = price)";

pub fn serve(database: &Database, request: Request) -> Result<Reply, Failure> {
    serve_on(&mut connect(database, Access::Write), request)
}

fn serve_on(connection: &mut Connection, request: Request) -> Result<Reply, Failure> {
    block_on(async {
        let mut transaction = connection.begin().await?;
        match transaction.serve(request).await {
            Ok(reply) => transaction.commit().await.map(|()| reply),
            Err(failure) => {
                transaction.rollback().await;
                Err(failure)
            }
        }
    })
}

/// A database with one connection for the store and one for the test, since connecting takes longer than a request.
struct Sandbox {
    connection: Connection,
    session: Session,
    _database: Database,
}

impl Sandbox {
    fn new(server: Server) -> Self {
        let database = Database::new(server);
        let mut session = database.session();
        if server == Server::Postgres {
            session.run(POSTGRES_TYPES);
        }
        Self { connection: connect(&database, Access::Write), session, _database: database }
    }

    /// Drops and re-creates the table `t`.
    fn create(&mut self, columns: &str) {
        self.session.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})"));
    }

    /// Creates `t` with the columns `c0`, `c1` and so on of these types, and a row whose `id` is 1.
    fn create_numbered<'a>(&mut self, types: impl Iterator<Item = &'a str>, route: &str) {
        let columns: Vec<_> =
            types.zip(0..).map(|(sql_type, number)| format!("c{number} {sql_type}")).collect();
        self.create(&format!("id INT PRIMARY KEY, {}{route}", columns.join(", ")));
        self.session.run("INSERT INTO t (id) VALUES (1)");
    }

    fn upsert(&mut self, columns: &str, rows: Vec<Row>) -> Result<Reply, Failure> {
        serve_on(&mut self.connection, upserting(columns, "", rows))
    }

    fn delete(&mut self, key: Value) {
        self.try_delete(key).unwrap();
    }

    fn try_delete(&mut self, key: Value) -> Result<Reply, Failure> {
        let request =
            Request::Delete { table: "t".into(), key: names("id"), version: vec![], rows: vec![vec![key]] };
        serve_on(&mut self.connection, request)
    }
}

fn json(text: &str) -> Value {
    Value::Json(text.into())
}

fn number(text: &str) -> Value {
    Value::Decimal(text.into())
}

pub fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

pub fn texts(rows: &[&str]) -> Vec<Row> {
    rows.iter()
        .map(|row| row.split('|').map(|cell| Some(cell).filter(|cell| *cell != "NULL").into()).collect())
        .collect()
}

/// Upserts into the table `t`, whose key is `id`.
pub fn upsert(database: &Database, columns: &str, version: &str, rows: Vec<Row>) -> Result<Reply, Failure> {
    serve(database, upserting(columns, version, rows))
}

fn upserting(columns: &str, version: &str, rows: Vec<Row>) -> Request {
    Request::Upsert {
        table: "t".into(),
        columns: names(columns),
        key: names("id"),
        version: names(version),
        rows,
    }
}

pub fn create(server: Server, columns: &str) -> Database {
    let database = Database::new(server);
    database.run(&format!("CREATE TABLE t ({columns})"));
    database
}

fn versions_compare_as_tuples_and_never_go_down(server: Server) {
    for route in ROUTES {
        let database =
            create(server, &format!("major INT, minor VARCHAR(9), id INT PRIMARY KEY, x VARCHAR(9){route}"));
        database.run("INSERT INTO t (id, major, minor, x) VALUES (1,2,'b','old'), (2,2,'b','old'), (3,2,'b','old'), (4,2,'b','old'), (5,NULL,NULL,'old')");
        let rows = texts(&["1|1|z|new", "2|2|C|new", "3|2|c|new", "4|10|a|new", "5|0|a|new", "6|0|a|new"]);
        upsert(&database, "id major minor x", "major minor", rows).unwrap();
        let all = || database.rows("SELECT id, major, minor, x FROM t ORDER BY id");
        assert_eq!(all(), ["1|2|b|old", "2|2|b|old", "3|2|c|new", "4|10|a|new", "5|0|a|new", "6|0|a|new"]);

        let delete = |version, rows| Request::Delete {
            table: "t".into(),
            key: names("id"),
            version: names(version),
            rows: texts(rows),
        };
        serve(&database, delete("major minor", &["1|2|a", "2|2|b", "3|3|a", "4|9|z", "7|1|a"])).unwrap();
        serve(&database, delete("", &["5", "6"])).unwrap();
        assert_eq!(all(), ["1|2|b|old", "4|10|a|new"]);
    }
}

fn a_rule_over_several_columns_sees_the_whole_row(server: Server) {
    let database = create(server, "id INT PRIMARY KEY, a INT, b INT, CHECK (a IS NOT NULL OR b IS NOT NULL)");
    upsert(&database, "id a b", "", texts(&["1|1|1"])).unwrap();
    upsert(&database, "id b", "", texts(&["1|NULL"])).unwrap();
    assert_eq!(database.rows("SELECT * FROM t"), ["1|1|NULL"]);
}

fn raw_sql_returns_typed_rows_and_counts_matches(server: Server) {
    let database = create(server, "id INT PRIMARY KEY, x VARCHAR(9)");
    serve(
        &database,
        Request::Insert { table: "t".into(), columns: names("id x"), rows: texts(&["1|a", "2|NULL"]) },
    )
    .unwrap();
    let unchanged =
        Request::Execute { statement: " update t SET x = x WHERE id > ?".into(), parameters: vec![0.into()] };
    assert_eq!(serve(&database, unchanged), Ok(Reply::Matched(2)));
    let query = Request::Query { statement: "SELECT id, x FROM t ORDER BY id".into(), parameters: vec![] };
    let Ok(Reply::Rows(found)) = serve(&database, query) else { panic!() };
    assert_eq!(
        (found.columns, found.rows),
        (names("id x"), vec![vec![1.into(), "a".into()], vec![2.into(), Value::Null]])
    );
}

fn arithmetic_on_a_decimal_parameter_is_exact(server: Server) {
    let database = create(server, "x DECIMAL(30,2)");
    database.run("INSERT INTO t VALUES (123456789012345678901234.00)");
    serve(
        &database,
        Request::Execute {
            statement: "UPDATE t SET x = x + ?".into(),
            parameters: vec![Value::Decimal("0.01".into())],
        },
    )
    .unwrap();
    assert_eq!(database.rows("SELECT x FROM t"), ["123456789012345678901234.01"]);
}

fn a_plugin_can_neither_end_the_transaction_nor_reach_the_guard(server: Server) {
    let database = create(server, "id INT");
    database.run("CREATE TABLE keylane_guard (id INT)");
    let statements =
        ["COMMIT", "/*! COMMIT */", "SELECT 1; COMMIT", "DROP TABLE t", "SET autocommit = 1", "SELECT ?"];
    let raw =
        statements.map(|statement| Request::Execute { statement: statement.into(), parameters: vec![] });
    let own = ["keylane_guard".into(), "KEYLANE_GUARD".into(), format!("{}.keylane_guard", database.name)];
    for request in raw.into_iter().chain(own.map(|table| Request::Describe { table })) {
        assert!(
            matches!(serve(&database, request.clone()), Err(ref failure) if failure.action() == Action::Stop),
            "{request:?}"
        );
    }
}

fn a_table_is_known_by_its_engine_whatever_options_it_has(server: Server) {
    let mut sandbox = Sandbox::new(server);
    for options in [
        "TABLESPACE innodb_system",
        "COMMENT '\\n) ENGINE=MyISAM' PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (5), PARTITION b VALUES LESS THAN MAXVALUE)",
        "ROW_FORMAT=COMPACT STATS_PERSISTENT=0 PARTITION BY HASH (id) PARTITIONS 2",
    ] {
        sandbox
            .session
            .run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY) {options}"));
        sandbox.upsert("id", texts(&["1", "7"])).expect(options);
        assert_eq!(sandbox.session.rows("SELECT id FROM t ORDER BY id"), ["1", "7"]);
    }
    sandbox.session.run("RENAME TABLE t TO behind; CREATE VIEW t AS SELECT * FROM behind");
    let refused = sandbox.upsert("id", texts(&["2"]));
    assert!(
        matches!(&refused, Err(failure) if failure.action() == Action::Stop && failure.message.contains("behind the view")),
        "{refused:?}"
    );
}

#[test]
fn in_mariadb_a_system_versioned_table_is_matched_without_its_row_end() {
    let mut sandbox = Sandbox::new(Server::Mariadb);
    for route in ROUTES {
        sandbox.session.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, x INT{route},
                 since TIMESTAMP(6) GENERATED ALWAYS AS ROW START, until TIMESTAMP(6) GENERATED ALWAYS AS ROW END,
                 PERIOD FOR SYSTEM_TIME (since, until)) WITH SYSTEM VERSIONING"
        ));
        sandbox.upsert("id x", texts(&["1|1", "2|1"])).expect(route);
        sandbox.upsert("id x", texts(&["1|2"])).expect(route);
        sandbox.delete(2.into());
        sandbox.upsert("id x", texts(&["2|3"])).expect(route);
        assert_eq!(sandbox.session.rows("SELECT id, x FROM t ORDER BY id"), ["1|2", "2|3"]);
        assert_eq!(sandbox.session.rows("SELECT COUNT(*) FROM t FOR SYSTEM_TIME ALL"), ["4"]);
    }
}

on_servers!(mysql: a_table_is_known_by_its_engine_whatever_options_it_has);
on_servers!(all:
    versions_compare_as_tuples_and_never_go_down,
    a_rule_over_several_columns_sees_the_whole_row,
    raw_sql_returns_typed_rows_and_counts_matches,
    a_plugin_can_neither_end_the_transaction_nor_reach_the_guard,
);
on_servers!(remote: arithmetic_on_a_decimal_parameter_is_exact);
