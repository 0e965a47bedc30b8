//! An unavailable database or broker: the pipeline waits, logs the reason, and holds nothing.

use keylane_harness::{Cut, Database, Event, Proxy, Server, Session, Topic, on_servers, until};
use url::Url;

use crate::{COLUMNS, appended, appending, record, records, table};

fn await_rows(database: &Database, rows: u64) {
    until("the rows are written", || database.number("SELECT COUNT(*) FROM t") == rows);
}

/// A transaction that the database won't choose as a deadlock's victim. MySQL aborts the transaction that has
/// written less, and PostgreSQL the one that checks for deadlocks first.
pub fn deadlock_winner(database: &Database) -> Session {
    let mut deadlock_winner = database.session();
    let ballast = vec!["(1)"; 200].join(",");
    deadlock_winner.run("CREATE TABLE ballast (id INT)");
    if database.server == Server::Postgres {
        deadlock_winner.run("SET deadlock_timeout = '1min'");
        deadlock_winner.run(&format!("ALTER DATABASE {} SET deadlock_timeout = '4s'", database.name));
    }
    deadlock_winner.run(&format!("BEGIN; INSERT INTO ballast VALUES {ballast}"));
    deadlock_winner
}

fn a_database_that_is_unavailable_is_waited_for(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(1);
    let proxy = Proxy::to(&database.url);
    let pipeline = pipeline.reading(&topic).set("store/url", proxy.url.as_str()).set("errors/attempts", 1);
    proxy.go_down();
    pipeline.command("validate {}").expect(2, "can't connect to the store");
    let mut instance = pipeline.start();
    instance.await_log("waiting: can't connect to the store");
    proxy.come_up();
    topic.send([Event::new(record(1, 1))]);
    await_rows(&database, 1);

    proxy.go_down();
    topic.send((2..=100).map(|id| Event::new(record(id, 1))));
    until("it has tried far more often than errors.attempts", || proxy.refused_connections() >= 6);
    proxy.come_up();
    instance.await_log("the wait is over");
    topic.await_committed();
    await_rows(&database, 100);
    pipeline.expect_held(&[]);
    assert!(!instance.terminate().expect(0, "").stderr.contains("keylane-dev"));
}

fn a_commit_whose_result_is_unknown_takes_effect_once(server: Server) {
    let (database, pipeline) = appending(server, "sequence");
    let topic = Topic::new(1);
    let proxy = Proxy::to(&database.url);
    let mut instance = pipeline.reading(&topic).set("store/url", proxy.url.as_str()).start();
    instance.await_log("partitions assigned");
    for (cut, record) in [Cut::BeforeCommit, Cut::AfterCommit].into_iter().zip(records("a1 a2")) {
        proxy.cut(cut, 1, || topic.send([Event::new(record)]));
        topic.await_committed();
    }
    assert_eq!(appended(&database), "a1 a2");
    assert_eq!(instance.terminate().outcomes(), "1 applied, 1 duplicate");
}

fn a_read_only_database_is_waited_for(server: Server) {
    // MySQL's `read_only` doesn't apply to administrators, so it doesn't affect the other tests.
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(1);
    let name = &database.name;
    let mut url = Url::parse(&database.url).unwrap();
    database.run(&format!("CREATE USER {name} IDENTIFIED BY 'secret'; GRANT ALL ON {name}.* TO {name}"));
    url.set_username(name).and(url.set_password(Some("secret"))).unwrap();
    let pipeline = pipeline.reading(&topic).set("store/url", url.as_str());
    let mut instance = pipeline.start();
    instance.await_log("partitions assigned");

    database.run("SET GLOBAL read_only = ON");
    topic.send([Event::new(record(1, 1))]);
    instance.await_log("(error 1290)");
    database.run("SET GLOBAL read_only = OFF");
    await_rows(&database, 1);
    assert_eq!(instance.terminate().outcomes(), "1 applied");
    database.run(&format!("DROP USER {name}"));
}

/// As after a failover: the sessions end, and the host name resolves to a standby for a while.
#[test]
fn a_read_only_postgres_is_waited_for() {
    let (database, pipeline) = table(Server::Postgres, COLUMNS);
    let topic = Topic::new(1);
    let mut instance = pipeline.reading(&topic).start();
    let mut admin = database.session();
    instance.await_log("partitions assigned");
    let setting = format!("ALTER DATABASE {} SET default_transaction_read_only", database.name);
    admin.run(&format!("{setting} = on"));
    admin.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
    );
    topic.send([Event::new(record(1, 1))]);
    instance.await_log("(error 25006)");
    admin.run(&format!("{setting} = off"));
    await_rows(&database, 1);
    assert_eq!(instance.terminate().outcomes(), "1 applied");
}

fn a_deadlock_is_run_again(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("errors/attempts", 1);
    let mut deadlock_winner = deadlock_winner(&database);
    let mut instance = pipeline.spawn("run {} --json --verbose", "");
    topic.send([Event::new(record(1, 1))]);
    await_rows(&database, 1);

    deadlock_winner.run("UPDATE t SET x = 'rival' WHERE id = 1");
    topic.send([Event::new(record(1, 2))]);
    let (statement, deadlock) = match server {
        Server::Postgres => ("%`t`%", "(error 40P01)"),
        _ => ("INSERT INTO `t`%", "(error 1213)"),
    };
    until("keylane waits for the row", || database.is_running(statement));
    assert_eq!(deadlock_winner.rows("SELECT version FROM keylane_guard FOR UPDATE"), ["i1"]);
    deadlock_winner.run("ROLLBACK");

    instance.await_log(deadlock);
    topic.await_committed();
    assert_eq!(instance.terminate().outcomes(), "2 applied");
    assert_eq!(database.rows("SELECT v FROM t"), ["2"]);
}

fn idle_connections_that_the_database_closed_are_opened_again_quietly(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(1);
    let instance =
        pipeline.reading(&topic).set("limits/call_timeout", "3s").set("limits/concurrency", 1).start();
    topic.send([Event::new(record(1, 1))]);
    await_rows(&database, 1);
    let others = format!(
        "SELECT COUNT(*) FROM information_schema.processlist WHERE db = '{}' AND id <> CONNECTION_ID()",
        database.name
    );
    until("only the two pollers' connections are left", || database.number(&others) == 2);
    topic.send([Event::new(record(2, 1))]);
    await_rows(&database, 2);
    assert!(!instance.terminate().expect(0, "").stderr.contains("waiting: "));
}

on_servers!(remote:
    a_database_that_is_unavailable_is_waited_for,
    a_commit_whose_result_is_unknown_takes_effect_once,
    a_deadlock_is_run_again,
);
on_servers!(mysql: a_read_only_database_is_waited_for, idle_connections_that_the_database_closed_are_opened_again_quietly);

#[test]
fn a_broker_that_is_unavailable_is_waited_for() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let proxy = Proxy::to(&format!(
        "kafka://{}",
        keylane_harness::service("KAFKA_BROKERS").split(',').next().unwrap()
    ));
    let pipeline = pipeline.reading(&topic).set("source/brokers", proxy.url.trim_start_matches("kafka://"));
    topic.send([Event::new(record(1, 1))]);
    proxy.go_down();
    let validating = pipeline.spawn("validate {}", "");
    let mut instance = pipeline.spawn("run {} --until-caught-up --json", "");
    validating.wait().expect(2, "can't ask Kafka");
    instance.await_log("waiting: can't ask Kafka");
    proxy.come_up();
    assert_eq!(instance.wait().outcomes(), "1 applied");
    await_rows(&database, 1);
}
