//! From the store's format 1 to format 2. `scripts/upgrade` does the same under the running binary of format 1.

use keylane_harness::{Database, Event, Pipeline, Server, Topic, on_servers, until};
use serde_json::{Value, json};

use crate::compatibility::restore;
use crate::secured_store::{OWN_TABLES, drop_user, new_user};
use crate::{BINARY, COLUMNS, record, table};

/// A store of format 1, and its pipeline `latest`, in which the key `a` is at version 2.
fn released(server: Server) -> (Database, Pipeline) {
    let database = restore("1", server);
    let pipeline = Pipeline::new(BINARY, &database).set("name", "latest").config("table", "profiles");
    (database, pipeline)
}

fn epochs(database: &Database, column: &str) -> Vec<String> {
    database.rows(&format!("SELECT HEX({column}) FROM keylane_pipelines ORDER BY name"))
}

/// The statements that the store's user is told to give an administrator.
fn statements(pipeline: &Pipeline) -> Vec<String> {
    let printed = pipeline.command("migrate {} --print --json").json().remove(0);
    assert_eq!(printed["migrated"], false);
    serde_json::from_value(printed["statements"].clone()).unwrap()
}

#[track_caller]
fn expect_format_1(database: &Database) {
    assert_eq!(database.rows("SELECT version FROM keylane_schema"), ["1"]);
    for sql in ["SELECT real_epoch FROM keylane_pipelines", "SELECT 1 FROM keylane_offsets"] {
        assert!(database.session().try_run(sql).is_err(), "{sql}");
    }
}

/// A binary of format 1 starts only if the schema's version is 1, and writes only while `epoch` is unchanged.
#[track_caller]
fn expect_format_2(database: &Database, before: &[String]) {
    assert_eq!(database.number("SELECT MAX(version) FROM keylane_schema"), 2);
    assert_eq!(epochs(database, "real_epoch"), before);
    for (changed, real) in epochs(database, "epoch").iter().zip(before) {
        assert!(
            changed.len() == 32 && changed[..16] == real[..16] && changed != real,
            "{changed} from {real}"
        );
    }
    assert_eq!(
        database.rows("SELECT DISTINCT min_writer, created_in_format FROM keylane_pipelines"),
        ["2|1"]
    );
    assert_eq!(database.number("SELECT COUNT(*) FROM keylane_offsets"), 0);
}

fn only_run_and_migrate_change_the_format(server: Server) {
    let (database, pipeline) = released(server);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    let before = epochs(&database, "epoch");
    topic.send([Event::new(json!({ "id": "a", "v": 2, "x": "é" }))]);
    database.run("DELETE FROM profiles WHERE id = 'a'; INSERT INTO profiles VALUES ('seeded', 7, '')");

    pipeline.command("validate {}").expect(0, "`run` will migrate the store from format 1 to 2");
    assert_eq!(pipeline.held().len(), 3);
    assert_eq!(pipeline.command("held skip {} --reason conflict --json").json()[0]["skipped"], 1);
    assert_eq!(pipeline.command("explain {} a --json").json()[0]["version"], json!(["2"]));
    assert_eq!(pipeline.command("guard seed {} --json").json()[0]["raised"], 1);
    assert_eq!(pipeline.command("replay {} --from 1h --json").json()[0]["replayed"], 1);
    let other = Pipeline::new(BINARY, &database).config("table", "profiles");
    assert_eq!(other.command("guard seed {} --json").json()[0]["raised"], 3);
    assert_eq!(other.command("guard reset {} --yes --json").json()[0]["forgotten"], 3);
    assert!(!statements(&pipeline).is_empty());
    pipeline.spawn("migrate {}", "no\n").wait().expect(2, "nothing was migrated");
    expect_format_1(&database);
    assert_eq!(epochs(&database, "epoch"), before);

    let outcome = |result: &Value| ["from", "to", "migrated"].map(|name| result[name].to_string());
    assert_eq!(outcome(&pipeline.spawn("migrate {} --json", "yes\n").wait().json()[0]), ["1", "2", "true"]);
    assert_eq!(outcome(&pipeline.command("migrate {} --json").json()[0]), ["2", "2", "false"]);
    expect_format_2(&database, &before);
    assert_eq!(pipeline.feed(&[record("a", 1), record("seeded", 6)]), "2 stale");
}

fn instances_that_race_finish_a_migration_from_any_statement(server: Server) {
    for done in 0.. {
        let (database, pipeline) = released(server);
        // A zero byte ends a string in some of SQLite's functions.
        let zeros = if server == Server::Postgres {
            r"'\x00FF000000000000FF00000000000001'"
        } else {
            "X'00FF000000000000FF00000000000001'"
        };
        database.run(&format!("UPDATE keylane_pipelines SET epoch = {zeros} WHERE name = 'every'"));
        let before = epochs(&database, "epoch");
        let statements = statements(&pipeline);
        let mut administrator = database.session();
        statements[..done].iter().for_each(|statement| administrator.run(statement));

        let migrate = pipeline.spawn("migrate {} --yes", "");
        for instance in [(); 2].map(|()| pipeline.start_on(&[record("a", 1)])) {
            assert_eq!(instance.wait().outcomes(), "1 stale", "after {done} statements");
        }
        migrate.wait().expect(0, "");
        expect_format_2(&database, &before);
        if done == statements.len() {
            return;
        }
    }
}

fn a_user_with_the_least_privileges_is_given_statements_that_work(server: Server) {
    let (database, pipeline) = released(server);
    let user = &database.name;
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("store/url", new_user(&database, user));
    let grant = |privileges: &str, on: &str| database.run(&format!("GRANT {privileges} ON {on} TO {user}"));
    grant("SELECT", "keylane_schema");
    for table in OWN_TABLES[..6].iter().chain(&["profiles"]) {
        grant("SELECT, INSERT, UPDATE, DELETE", table);
    }
    let before = epochs(&database, "epoch");
    let expect_error = || {
        for words in ["run {} --input -", "run {} --admin 0", "migrate {} --yes"] {
            pipeline
                .command(words)
                .expect(2, &format!("keylane migrate {} --print", pipeline.file.display()));
        }
        expect_format_1(&database);
        assert_eq!(epochs(&database, "epoch"), before);
    };
    expect_error();
    assert_eq!(pipeline.held().len(), 3);

    // These privileges were enough to create the tables.
    grant("CREATE", &if server == Server::Postgres { "SCHEMA public".into() } else { format!("{user}.*") });
    grant("INSERT", "keylane_schema");
    expect_error();

    database.run(&pipeline.command("migrate {} --print").expect(0, "").stdout);
    expect_format_2(&database, &before);
    assert!(statements(&pipeline).is_empty());
    assert_eq!(pipeline.feed(&[record("a", 1), record("z", 1)]), "1 applied, 1 stale");
    drop_user(&database);
}

fn the_printed_statements_also_create_a_store(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let user = &database.name;
    let pipeline = pipeline.set("store/url", new_user(&database, user));
    let tables = if server == Server::Postgres { "t".to_owned() } else { format!("{user}.*") };
    database.run(&format!("GRANT SELECT ON {tables} TO {user}; GRANT INSERT, UPDATE, DELETE ON t TO {user}"));
    database.run(&pipeline.command("migrate {} --print").expect(0, "").stdout);
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    drop_user(&database);
}

fn the_migration_waits_for_a_transaction_of_format_1(server: Server) {
    let (database, pipeline) = released(server);
    let before = epochs(&database, "epoch");
    let statements = statements(&pipeline);
    database.run(&statements[..statements.len() - 1].join(";"));

    let mut batch = database.session();
    batch.run(match server {
        Server::Postgres => {
            "BEGIN; SELECT pg_advisory_xact_lock_shared(hashtextextended('latest', 'keylane_pipelines'::regclass::bigint))"
        }
        _ => "BEGIN; SELECT 1 FROM keylane_pipelines WHERE name = 'latest' LOCK IN SHARE MODE",
    });
    let instance = pipeline.start_on(&[record("a", 1)]);
    until("the migration waits", || database.queued() == 1);
    assert_eq!(epochs(&database, "epoch"), before);
    batch.run("COMMIT");
    assert_eq!(instance.wait().outcomes(), "1 stale");
    expect_format_2(&database, &before);
}

fn a_running_instance_stops_once_the_store_requires_a_later_writer(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    let instance = pipeline.start();
    topic.send([Event::new(record(1, 1))]);
    topic.await_committed();
    database.run("UPDATE keylane_pipelines SET min_writer = 3");
    topic.send([Event::new(record(1, 2))]);
    instance.wait().expect(1, "upgrade keylane");
    assert_eq!(database.rows("SELECT v FROM t"), ["1"]);
    assert_eq!(topic.committed(), [1]);
    pipeline.command("run {}").expect(2, "upgrade keylane");
}

/// Format 1 saved no offsets, so a group that has none may have lost them.
fn a_reset_does_not_make_a_pipeline_of_format_1_look_new(server: Server) {
    for commands in [["migrate", "guard reset"], ["guard reset", "migrate"]] {
        let (_database, pipeline) = released(server);
        let topic = Topic::new(1);
        let pipeline = pipeline.reading(&topic).set("source/start", "latest");
        topic.send([Event::new(record("z", 1))]);
        for command in commands {
            pipeline.command(&format!("{command} {{}} --yes")).expect(0, "");
        }
        pipeline.command("run {}").expect(1, "`source.start` could skip records");
        pipeline.command("guard reset {} --yes").expect(0, "");
        pipeline.command("run {}").expect(1, "`source.start` could skip records");
    }
}

#[test]
fn a_pipeline_that_is_created_after_the_migration_stays_new_across_resets() {
    let (database, migrated) = released(Server::usual());
    migrated.command("migrate {} --yes").expect(0, "");
    let topic = Topic::new(1);
    let pipeline = Pipeline::new(BINARY, &database)
        .config("table", "profiles")
        .reading(&topic)
        .set("source/start", "latest");
    topic.send([Event::new(record("y", 1))]);
    for _ in 0..2 {
        pipeline.command("guard seed {}").expect(0, "");
        pipeline.command("guard reset {} --yes").expect(0, "");
    }
    assert_eq!(pipeline.catch_up(), "");
    topic.send([Event::new(record("z", 1))]);
    assert_eq!(pipeline.catch_up(), "1 applied");
}

/// The store was set up for another user, so this user starts with no privilege on keylane's tables.
fn a_second_user_is_told_which_grants_it_needs(server: Server) {
    for is_migrated in [false, true] {
        let (database, owner) = released(server);
        if is_migrated {
            owner.command("migrate {} --yes").expect(0, "");
        }
        let user = &database.name;
        let pipeline = owner.set("store/url", new_user(&database, user));
        database.run(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON profiles TO {user}"));

        // Each error lists the grants that are still missing, and a plan with missing steps is never printed.
        for table in ["keylane_schema", "keylane_pipelines"] {
            for words in ["run {} --input -", "validate {}", "migrate {} --print"] {
                let refused = pipeline.command(words).expect(2, "keylane migrate PIPELINE_FILE --print");
                assert!(refused.stderr.contains(&format!(" ON {table} TO ")), "{}", refused.stderr);
            }
            database.run(&format!("GRANT SELECT ON keylane_schema TO {user}"));
        }
        let error = pipeline.command("run {} --input -").stderr;
        let grants: Vec<_> = error.lines().filter(|line| line.trim_start().starts_with("GRANT ")).collect();
        database.run(&grants.concat());
        database
            .run(&statements(&pipeline).into_iter().chain(["SELECT 1".into()]).collect::<Vec<_>>().join(";"));
        assert_eq!(pipeline.feed(&[record("z", 1)]), "1 applied");

        // This is what a user of format 1 lacks after a migration for another user.
        database.run(&format!("REVOKE ALL PRIVILEGES ON keylane_offsets FROM {user}"));
        pipeline.command("run {} --input -").expect(2, "--print");
        assert!(statements(&pipeline).iter().any(|statement| statement.contains(" ON keylane_offsets TO ")));
        drop_user(&database);
    }
}

on_servers!(all:
    a_reset_does_not_make_a_pipeline_of_format_1_look_new,
    only_run_and_migrate_change_the_format,
    instances_that_race_finish_a_migration_from_any_statement,
    a_running_instance_stops_once_the_store_requires_a_later_writer,
);
on_servers!(remote:
    a_second_user_is_told_which_grants_it_needs,
    a_user_with_the_least_privileges_is_given_statements_that_work,
    the_printed_statements_also_create_a_store,
    the_migration_waits_for_a_transaction_of_format_1,
);
