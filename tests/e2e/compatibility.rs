//! What earlier releases stored, compiled and accepted. tests/compatibility/README.md says what is there.

use std::path::PathBuf;
use std::process::Command;

use keylane_harness::{
    Certificates, Database, Endpoint, Finished, Process, Reply, Server, Topic, on_servers, service,
};

use crate::{BINARY, COLUMNS, repository, table};

const RELEASES: [&str; 2] = ["1", "2"];

/// The releases that have added YAML keys, each with its number of pipelines in `every-key`.
const RELEASES_WITH_KEYS: [(&str, usize); 2] = [("1", 2), ("2", 9)];

fn folder(release: &str) -> PathBuf {
    repository("tests/compatibility").join(release)
}

fn read(release: &str, server: Server, extension: &str) -> String {
    let dialect = if server.speaks_mysql() { "mysql".to_owned() } else { server.name() };
    std::fs::read_to_string(folder(release).join(format!("{dialect}.{extension}"))).unwrap()
}

/// A new database with the store and the targets that `release` has left.
pub fn restore(release: &str, server: Server) -> Database {
    let database = Database::new(server);
    database.run(&read(release, server, "sql"));
    database
}

fn keylane(release: &str, database: &Database, endpoint: &Endpoint, words: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(words.split(' ')).current_dir(folder(release)).env("STORE_URL", &database.url);
    command.env("ENDPOINT", url::Url::parse(&endpoint.url).unwrap().authority());
    command
}

fn an_earlier_store_opens_whole_under_its_own_plugins(server: Server) {
    for release in RELEASES {
        let database = restore(release, server);
        let endpoint = Endpoint::new(|_| Reply::status(200));
        let run = |words: &str, stdin| -> Finished {
            Process::start(&mut keylane(release, &database, &endpoint, &format!("{words} --json")), stdin)
                .wait()
        };
        let again = |name| run(&format!("run {name}.yaml --input {name}.jsonl"), "").outcomes();
        let feed = |name, lines| run(&format!("run {name}.yaml --input -"), lines).outcomes();
        let held = |name| {
            let rows = run(&format!("held list {name}.yaml"), "").json();
            let mut rows: Vec<_> =
                rows.iter().map(|row| format!("{} {}", row["offset"], row["reason"])).collect();
            rows.sort();
            rows.join(", ").replace('"', "")
        };

        assert_eq!(held("latest"), "2 conflict, 4 failed, 5 invalid");
        assert_eq!(again("latest"), "5 duplicate");
        assert_eq!(feed("latest", r#"{"id": "a", "v": 1}"#), "1 stale");
        database.run("DROP TABLE profiles; CREATE TABLE profiles (id VARCHAR(200) PRIMARY KEY, v BIGINT, x VARCHAR(20))");
        run("held retry latest.yaml --reason failed", "").expect(0, "");
        assert_eq!(feed("latest", ""), "1 applied");
        assert_eq!(database.rows("SELECT * FROM profiles"), ["b|1|far too long"]);

        assert_eq!(held("sequence"), "2 early, 3 early");
        assert_eq!(feed("sequence", r#"{"id": "a", "v": 2}"#), "3 applied");
        assert_eq!(database.rows("SELECT v FROM steps ORDER BY v"), ["1", "2", "3", "4"]);

        // Without its receipt, version 1 would be late.
        assert_eq!((again("every"), held("every")), ("3 duplicate".into(), "3 late".into()));

        // Format 1's claim has its message. A pending record has none, so a copy of it must come.
        assert_eq!(if release == "1" { feed("calls", "") } else { again("calls") }, "1 applied");
        let tokens: Vec<_> =
            endpoint.calls().iter().map(|call| call.headers["idempotency-key"].clone()).collect();
        assert_eq!(tokens, [read(release, server, "token").trim()]);

        if release != "1" {
            // The delete has the higher LSN. Only the stored previous commit shows that the insert came after it.
            assert_eq!(again("changes"), "1 duplicate, 1 stale");
            assert_eq!(database.rows("SELECT * FROM replica"), ["a|2"]);

            // Only its closed ticket shows that this record was applied.
            assert_eq!(feed("fenced", r#"{"id": "b", "v": 1}"#), "1 duplicate");
            assert_eq!(again("fenced"), "1 applied");
            let fence = endpoint.calls().pop().unwrap().headers["fence"].clone();
            assert_eq!(fence, read(release, server, "fence").trim());
        }

        database.run("INSERT INTO keylane_schema VALUES (1000)");
        run("run latest.yaml --input -", "").expect(2, "a later release");
    }
}

on_servers!(all: an_earlier_store_opens_whole_under_its_own_plugins);

#[test]
fn every_earlier_key_is_accepted() {
    let (database, _) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let registry = Endpoint::new(|_| Reply::with_body(200, "[]"));
    for (release, pipelines) in RELEASES_WITH_KEYS {
        let mut command = keylane(release, &database, &registry, "validate every-key");
        command
            .env("TOPIC", &topic.name)
            .envs(["CA", "CERTIFICATE", "KEY"].into_iter().zip(Certificates::generate().pems()));
        assert_eq!(
            Process::start(&mut command, "").wait().expect(0, "").stdout.matches("ready").count(),
            pipelines
        );
    }
}

fn check_schema(pipelines: impl IntoIterator<Item = PathBuf>) -> String {
    let mut python = Command::new(service("SERIALIZERS_PYTHON"));
    python.args(["tests/compatibility/check_schema.py", "docs/pipeline.schema.json"].map(repository));
    Process::start(python.args(pipelines), "").wait().expect(0, "").stdout
}

#[test]
fn the_schema_is_current_takes_every_pipeline_and_has_no_key_that_the_fixtures_lack() {
    let printed = Process::start(Command::new(BINARY).arg("schema"), "").wait().expect(0, "").stdout;
    assert!(
        printed == std::fs::read_to_string(repository("docs/pipeline.schema.json")).unwrap(),
        "run `keylane schema` into it"
    );

    let inside = |folder: PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let fixtures =
        RELEASES_WITH_KEYS.iter().flat_map(|(release, _)| inside(folder(release).join("every-key")));
    assert_eq!(check_schema(fixtures.filter(|path| path.extension().unwrap() == "yaml")), "");
    let examples = inside(repository("examples")).map(|example| example.join("pipeline.yaml"));
    assert!(!check_schema(examples.filter(|path| path.exists())).contains("wrong: "));

    let database = Database::new(Server::Sqlite);
    let wrong = database.folder().join("wrong.yaml");
    std::fs::write(
        &wrong,
        "{ name: a, source: { format: xml }, errors: { attempts: 0 }, limits: { bufer: 1 } }",
    )
    .unwrap();
    assert_eq!(check_schema([wrong]).matches("wrong: ").count(), 3);
}
