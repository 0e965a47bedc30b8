//! Real Kafka Connect with Debezium's MySQL connector, into replica tables.

use keylane_harness::{Connect, Database, Pipeline, Server, service, until};
use serde_json::{Value, json};
use url::Url;

use crate::BINARY;

/// Each column's type, and two values for it.
const COLUMNS: &[(&str, &str, &str)] = &[
    ("BOOLEAN", "TRUE", "FALSE"),
    ("TINYINT", "-128", "127"),
    ("SMALLINT UNSIGNED", "65535", "0"),
    ("MEDIUMINT", "-8388608", "1"),
    ("INT UNSIGNED", "4294967295", "7"),
    ("BIGINT", "-9223372036854775808", "9007199254740993"),
    ("BIGINT UNSIGNED", "18446744073709551615", "1"),
    ("DECIMAL(65,30)", "-12345678901234567890123456789012345.000000000000000000000000000001", "0.5"),
    ("DECIMAL(6,2) NOT NULL DEFAULT 1", "-19.99", "0"),
    ("FLOAT", "3.14", "-1e-10"),
    ("DOUBLE", "0.1", "1.7976931348623157e308"),
    ("BIT(1)", "1", "0"),
    ("BIT(10)", "513", "2"),
    ("BIT(64)", "18446744073709551615", "256"),
    ("CHAR(4)", "'é'", "''"),
    ("VARCHAR(40)", r"'🙂 \' \\ \n'", "'1234'"),
    ("TEXT", "REPEAT('x', 5000)", "'null'"),
    ("BINARY(3)", "0xFF0001", "0x000102"),
    ("VARBINARY(9)", "0xD76DF8", "''"),
    ("BLOB", "0x00FF", "'text'"),
    ("JSON", r#"'{"a": [1, 2.5, "é"], "b": null}'"#, "'null'"),
    ("JSON", r#"'"a string"'"#, "'9007199254740993'"),
    ("ENUM('2', '1', 'it is')", "'1'", "'it is'"),
    ("SET('a', 'b', 'c')", "'a,c'", "''"),
    ("YEAR", "1901", "2155"),
    ("DATE", "'1200-03-01'", "'9999-12-31'"),
    ("TIME", "'-838:59:59'", "'24:00:00'"),
    ("TIME(6)", "'10:00:00.000001'", "'838:59:58.5'"),
    ("DATETIME", "'1969-12-31 23:59:59'", "'9999-12-31 23:59:59'"),
    ("DATETIME(3)", "'2026-03-01 10:00:00.125'", "'1970-01-01 00:00:00'"),
    ("DATETIME(6)", "'2026-03-29 02:30:00.000001'", "'9999-12-31 23:59:59.999999'"),
    ("TIMESTAMP NULL", "'2038-01-19 03:14:07'", "'1970-01-01 00:00:01'"),
    ("TIMESTAMP(6) NULL", "'2026-10-25 01:30:00.999999'", "'2000-01-01 00:00:00'"),
];

const TABLES: [&str; 3] = ["kinds", "pairs", "later"];

fn each_column(show: impl Fn(usize, &(&str, &str, &str)) -> String) -> String {
    COLUMNS.iter().enumerate().map(|(index, column)| show(index, column)).collect::<Vec<_>>().join(", ")
}

/// The tables that differ, by a checksum of their stored bytes.
fn differing(source: &Database, replica: &Database) -> Vec<&'static str> {
    let checksum = |database: &Database, table| {
        database.rows(&format!("CHECKSUM TABLE {table}"))[0].split_once('|').unwrap().1.to_owned()
    };
    TABLES.into_iter().filter(|table| checksum(source, *table) != checksum(replica, *table)).collect()
}

fn debezium(source: &Database) -> Connect {
    let url = Url::parse(&service("MYSQL_URL")).unwrap();
    let name = &source.name;
    let connector = format!(
        "name={name}
         connector.class=io.debezium.connector.mysql.MySqlConnector
         database.hostname={}
         database.port={}
         database.user={}
         database.password={}
         database.server.id=7001
         database.include.list={name}
         topic.prefix={name}
         bigint.unsigned.handling.mode=precise
         heartbeat.interval.ms=1000
         snapshot.locking.mode=none
         schema.history.internal=io.debezium.relational.history.MemorySchemaHistory
         schema.history.internal.store.only.captured.databases.ddl=true
         schema.history.internal.skip.unparseable.ddl=true",
        url.host_str().unwrap(),
        url.port().unwrap_or(3_306),
        url.username(),
        url.password().unwrap_or_default(),
    );
    Connect::start(
        "CONNECT_SOURCE_JARS",
        &["-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"],
        "",
        Some(&connector),
    )
}

#[test]
fn replica_tables_end_equal_to_their_sources_though_keylane_is_killed() {
    let [source, replica] = [(); 2].map(|()| Database::new(Server::Mysql));
    let columns = each_column(|index, (kind, ..)| format!("c{index} {kind}"));
    for database in [&source, &replica] {
        database.run(&format!(
            "CREATE TABLE kinds (id INT PRIMARY KEY, {columns});
             CREATE TABLE pairs (token BINARY(2), day DATE, n INT, PRIMARY KEY (token, day));
             CREATE TABLE later (id INT PRIMARY KEY)"
        ));
    }
    let first = each_column(|_, column| column.1.into());
    let second = each_column(|_, column| column.2.into());
    let rows = |from: u32| {
        format!(
            "INSERT INTO kinds VALUES ({from}, {first}), ({from} + 1, {second}); INSERT INTO kinds (id) VALUES ({from} + 2)"
        )
    };
    source.run(&format!(
        "{}; INSERT INTO pairs VALUES (0xFF00, '2026-03-01', 0), (0xFF00, '2026-03-02', 0)",
        rows(1)
    ));

    let mut connect = debezium(&source);
    let pipeline = (Pipeline::new(BINARY, &replica).set("source/topics", Value::Null))
        .set("source/topic_pattern", format!(r"(__debezium-heartbeat\.)?{}.*", source.name))
        .set("source/format", "debezium")
        .set("source/kafka/topic.metadata.refresh.interval.ms", 500)
        .set(
            "plugin/config",
            json!({ "table": "{source.table}", "key": "source.key", "version": "source.position" }),
        );
    let mut running = pipeline.start();
    let expect_equal = |when: &str| {
        until(&format!("the tables are equal {when}"), || {
            assert_eq!(
                replica
                    .rows("SHOW TABLES LIKE 'keylane_held'")
                    .iter()
                    .flat_map(|_| replica.rows("SELECT error FROM keylane_held"))
                    .next(),
                None
            );
            differing(&source, &replica).is_empty()
        });
    };
    connect.process.await_log("Connected to binlog");
    expect_equal("after the snapshot");

    let swap = each_column(|index, column| format!("c{index} = {}", column.2));
    for round in 1..=3 {
        source.run(&format!(
            "{}; UPDATE kinds SET {swap} WHERE id = {round}; UPDATE kinds SET id = id + 1 WHERE id >= 10 ORDER BY id DESC;
             DELETE FROM kinds WHERE id = {round} * 10 + 2; UPDATE pairs SET day = day + INTERVAL 1 DAY ORDER BY day DESC; {}",
            rows(round * 10),
            "UPDATE pairs SET n = n + 1;".repeat(100)
        ));
        until("some of it is applied", || {
            replica.number("SELECT COALESCE(MAX(n), 0) FROM pairs") > u64::from(round - 1) * 100
        });
        drop(running);
        running = pipeline.start();
    }
    for database in [&replica, &source] {
        database.run("ALTER TABLE pairs ADD COLUMN added DECIMAL(4,1)");
    }
    source.run("UPDATE pairs SET added = -0.5 LIMIT 1; INSERT INTO later VALUES (2); DELETE FROM later; INSERT INTO later VALUES (1)");
    expect_equal("after the changes");
    // Equal tables don't show that a row's insert and delete have been applied.
    running.terminate().expect(0, "");
    pipeline.catch_up();
    for table in TABLES {
        let all = format!("SELECT * FROM {table} ORDER BY 1{}", if table == "pairs" { ", 2" } else { "" });
        assert_eq!(replica.rows(&all), source.rows(&all));
    }

    let replay = pipeline.set("source/group", format!("{}-replay", source.name)).catch_up();
    assert!(
        !replay.contains("applied") && !replay.contains("held") && replay.contains("ignored"),
        "{replay}"
    );
}
