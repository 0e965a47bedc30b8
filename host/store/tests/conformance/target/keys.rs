//! Each key reaches its own row, and no other.

use keylane_core::failure::Action;
use keylane_core::sql::Value;
use keylane_harness::{Server, on_servers};

use super::{ROUTES, Sandbox, texts};

fn neighbouring_keys_stay_apart(server: Server) {
    let mut keys = vec![("BIGINT", "9007199254740992", "9007199254740993"), ("VARBINARY(9)", "a", "A")];
    if server != Server::Sqlite {
        keys.push(("DECIMAL(30,2)", "123456789012345678901234.01", "123456789012345678901234.02"));
        keys.push(("DATETIME(6)", "2026-03-01 00:00:00.000001", "2026-03-01 00:00:00.000002"));
        keys.push(("FLOAT(9)", "0.1", "0.3"));
        keys.push(("TIME(1)", "10:00:00.1", "10:00:00.2"));
    }
    if server == Server::Postgres {
        keys.push(("UUID", "00000000-0000-4000-8000-00000000000a", "00000000-0000-4000-8000-00000000000b"));
        keys.push(("VARCHAR(9)", "a", "a "));
        keys.push(("NUMERIC", "Infinity", "NaN"));
    }
    if server.speaks_mysql() {
        keys.push(("BIGINT UNSIGNED", "18446744073709551614", "18446744073709551615"));
        keys.push(("VARCHAR(9) COLLATE utf8mb4_bin", "a", "A"));
        keys.push(("VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_bin", "e", "é"));
        keys.push(("VARCHAR(9) CHARACTER SET latin1", "é", "ü "));
        keys.push(("VARCHAR(9) CHARACTER SET utf16", "a", "b "));
        keys.push(("ENUM('2','1')", "2", "1"));
        keys.push(("YEAR", "0000", "2000"));
        let no_pad = ["VARCHAR(9) COLLATE utf8mb4_nopad_bin", "VARCHAR(9) COLLATE utf8mb4_0900_bin"];
        keys.push((no_pad[usize::from(server == Server::Mysql)], "a", "a "));
    }
    let mut sandbox = Sandbox::new(server);
    for ((kind, low, high), route) in keys.into_iter().flat_map(|key| ROUTES.map(|route| (key, route))) {
        sandbox.create(&format!("id {kind} PRIMARY KEY, x INT{route}"));
        for row in [format!("{low}|1"), format!("{high}|2"), format!("{high}|3")] {
            sandbox.upsert("id x", texts(&[&row])).expect(kind);
        }
        assert_eq!(
            sandbox.session.rows("SELECT id, x FROM t ORDER BY x"),
            [format!("{low}|1"), format!("{high}|3")],
            "{kind}{route}"
        );
        sandbox.delete(high.into());
        assert_eq!(sandbox.session.rows("SELECT x FROM t"), ["1"], "{kind}{route}");
    }
}

/// The column treats the two keys of each pair as equal.
fn a_row_belongs_to_the_key_whose_spelling_it_stores(server: Server) {
    let bytes = |text: &str| Value::from(text.as_bytes());
    let mut pairs = match server {
        Server::Sqlite => vec![
            ("TEXT COLLATE NOCASE", bytes("bob"), bytes("BOB")),
            ("TEXT COLLATE RTRIM", "a".into(), "a ".into()),
        ],
        Server::Postgres => vec![
            ("citext", bytes("bob"), bytes("BOB")),
            ("bpchar", "a".into(), "a ".into()),
            ("bpchar", "a ".into(), "a".into()),
        ],
        Server::Mysql | Server::Mariadb => vec![
            ("VARCHAR(9) COLLATE utf8mb4_bin NOT NULL", "a".into(), "a ".into()),
            ("VARCHAR(9) COLLATE utf8mb4_bin", "a ".into(), "a".into()),
            ("VARCHAR(9) COLLATE utf8mb4_general_ci NOT NULL", "a ".into(), "A".into()),
            ("VARCHAR(9) NOT NULL", bytes("bob"), bytes("BÖB")),
            ("CHAR(3) NOT NULL", bytes("b  "), bytes("B")),
        ],
    };
    let case_sensitive = match server {
        Server::Mysql => Some("VARCHAR(9) COLLATE utf8mb4_0900_as_cs NOT NULL"),
        Server::Mariadb => Some("VARCHAR(9) COLLATE utf8mb4_uca1400_nopad_as_cs NOT NULL"),
        Server::Postgres | Server::Sqlite => None,
    };
    pairs.extend(case_sensitive.map(|kind| (kind, "\u{e9}".into(), "e\u{301}".into())));
    let mut sandbox = Sandbox::new(server);
    for ((kind, own, other), route) in pairs.iter().flat_map(|pair| ROUTES.map(|route| (pair, route))) {
        sandbox.create(&format!("x INT, id {kind} UNIQUE{route}"));
        for x in [1, 2] {
            sandbox.upsert("x id", vec![vec![x.into(), own.clone()]]).expect(kind);
        }
        let refused = sandbox.upsert("x id", vec![vec![3.into(), other.clone()]]);
        assert!(
            matches!(refused, Err(ref failure) if failure.action() == Action::RetryThenHold),
            "{kind}{route}: {refused:?}"
        );
        sandbox.delete(other.clone());
        assert_eq!(sandbox.session.rows("SELECT x FROM t"), ["2"], "{kind}{route}");

        sandbox.delete(own.clone());
        let both = sandbox.upsert("x id", vec![vec![4.into(), own.clone()], vec![5.into(), other.clone()]]);
        assert!(
            matches!(both, Err(ref failure) if failure.action() == Action::RetryThenHold),
            "{kind}{route}: {both:?}"
        );
        sandbox.upsert("x id", vec![vec![6.into(), other.clone()]]).expect(kind);
        assert_eq!(sandbox.session.rows("SELECT x FROM t"), ["6"], "{kind}{route}");
    }
}

fn a_key_of_fixed_width_finds_its_row_with_or_without_its_padding(server: Server) {
    let mut keys = vec![("CHAR(3)", Value::from("a"), Value::from("a  "))];
    if server.speaks_mysql() {
        keys.push(("BINARY(3)", Value::Bytes(vec![1, 0, 0]), Value::Bytes(vec![1])));
    }
    let mut sandbox = Sandbox::new(server);
    for ((kind, first, second), route) in keys.iter().flat_map(|key| ROUTES.map(|route| (key, route))) {
        sandbox.create(&format!("id {kind} PRIMARY KEY, x INT{route}"));
        for (key, x) in [(first, 1), (second, 2)] {
            sandbox.upsert("id x", vec![vec![key.clone(), x.into()]]).expect(kind);
        }
        assert_eq!(sandbox.session.rows("SELECT x FROM t"), ["2"], "{kind}{route}");
        sandbox.delete(second.clone());
        assert_eq!(sandbox.session.rows("SELECT COUNT(*) FROM t"), ["0"], "{kind}{route}");
    }
    sandbox.create("id CHAR(3) PRIMARY KEY");
    let partly_padded = sandbox.upsert("id", texts(&["a "]));
    assert!(
        matches!(partly_padded, Err(failure) if failure.action() == Action::Hold && failure.message.contains("ends in a space"))
    );
}

fn a_key_that_would_lose_digits_reaches_no_row(server: Server) {
    let mut keys = vec![
        ("DATETIME(0)", "2026-03-01 10:00:00.000", "2026-03-01 10:00:00.5"),
        ("DATETIME(6)", "2026-03-01T10:00:00.123456Z", "2026-03-01T10:00:00.1234567Z"),
        ("TIME(1)", "10:00:00.10", "10:00:00.11"),
        ("FLOAT(9)", "16777216", "16777217"),
        ("DOUBLE", "0.1", "0.10000000000000000001"),
    ];
    if server == Server::Postgres {
        keys.push(("TIMETZ(0)", "10:00:00+02", "10:00:00.5+02"));
        keys.push(("instant[]", "{2026-03-01T10:00:00}", "{2026-03-01T10:00:00.5}"));
    }
    let mut sandbox = Sandbox::new(server);
    for (kind, exact, longer) in keys {
        sandbox.create(&format!("id {kind} PRIMARY KEY, x INT"));
        sandbox.upsert("id x", vec![vec![exact.into(), 1.into()]]).expect(kind);
        let upserted = sandbox.upsert("id x", vec![vec![longer.into(), 2.into()]]);
        for result in [upserted, sandbox.try_delete(longer.into())] {
            let is_clear = |error: &str| error.contains("column `id`") && error.contains("more digits");
            assert!(
                matches!(&result, Err(failure) if failure.action() == Action::Hold && is_clear(&failure.message)),
                "{kind}: {result:?}"
            );
        }
        assert_eq!(sandbox.session.rows("SELECT x FROM t"), ["1"], "{kind}");
    }
}

fn rows_are_matched_on_a_generated_key(server: Server) {
    let mut sandbox = Sandbox::new(server);
    sandbox.create("a INT, id INT GENERATED ALWAYS AS (a + 1) STORED UNIQUE, x INT");
    sandbox.upsert("a id x", texts(&["1|2|1", "2|3|1"])).unwrap();
    sandbox.upsert("a id x", texts(&["1|2|2", "3|4|2"])).unwrap();
    sandbox.delete(3.into());
    assert_eq!(sandbox.session.rows("SELECT * FROM t ORDER BY a"), ["1|2|2", "3|4|2"]);
}

on_servers!(all: neighbouring_keys_stay_apart, a_row_belongs_to_the_key_whose_spelling_it_stores, rows_are_matched_on_a_generated_key);
on_servers!(remote: a_key_that_would_lose_digits_reaches_no_row, a_key_of_fixed_width_finds_its_row_with_or_without_its_padding);
