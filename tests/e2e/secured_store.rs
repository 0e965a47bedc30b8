//! Stores that require TLS, and users that have few privileges.

use std::path::PathBuf;

use keylane_harness::{Certificates, Cluster, Database, Pipeline, Server, Topic, on_servers};
use url::Url;

use crate::{BINARY, COLUMNS, appended, appending, record, records, table};

pub const PASSWORD: &str = "hunter2-of-the-test";

/// keylane's tables other than `keylane_schema`. The last four tables are new in format 2.
pub const OWN_TABLES: [&str; 11] = [
    "keylane_pipelines",
    "keylane_resets",
    "keylane_seeds",
    "keylane_guard",
    "keylane_receipts",
    "keylane_held",
    "keylane_offsets",
    "keylane_rules",
    "keylane_tickets",
    "keylane_controls",
    "keylane_instances",
];

/// A folder with new certificates. Its subfolder `other` has the certificates of another authority.
pub fn certified_folder(name: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    Certificates::generate().write(&folder);
    Certificates::generate().write(&folder.join("other"));
    folder
}

/// Creates a user that can only connect, and returns its URL.
pub fn new_user(database: &Database, name: &str) -> String {
    let password = if database.server == Server::Postgres { "PASSWORD" } else { "IDENTIFIED BY" };
    database.run(&format!("CREATE USER {name} {password} '{PASSWORD}'"));
    let mut url = Url::parse(&database.url).unwrap();
    url.set_username(name).and(url.set_password(Some(PASSWORD))).unwrap();
    url.into()
}

/// Grants all privileges on every table, and the privilege to create tables.
pub fn grant_all(database: &Database, user: &str) {
    database.run(&match database.server {
        Server::Postgres => format!("GRANT CREATE ON SCHEMA public TO {user}; GRANT ALL ON t TO {user}"),
        _ => format!("GRANT ALL ON {}.* TO {user}", database.name),
    });
}

#[track_caller]
pub fn expect_error(pipeline: &Pipeline, cause: &str) {
    for process in ["validate {} --verbose", "run {} --verbose"].map(|words| pipeline.spawn(words, "")) {
        let refused = process.wait().expect(2, cause);
        assert!(!(refused.stdout + &refused.stderr).contains("hunter2"));
    }
}

fn tls_is_verified_and_each_error_is_named(server: Server) {
    let folder = certified_folder(&format!("secured-{}", server.name()));
    let name = server.name();
    let cluster =
        Cluster::start(&folder, 19_210, &[&name], &[("KEYLANE_CERTIFICATES", folder.to_str().unwrap())]);
    let database = Database::at(server, &cluster.address(&server.variable()));
    database.run(&format!("CREATE TABLE t ({COLUMNS})"));
    let [url, certified] = ["app", "certified"].map(|user| new_user(&database, user));
    let mut admin = database.session();
    ["app", "certified"].iter().for_each(|user| grant_all(&database, user));
    if server.speaks_mysql() {
        admin.run("ALTER USER certified REQUIRE X509; SET GLOBAL require_secure_transport = ON");
    }
    let at = |url: &str, query: &str| {
        let query = query.replace('~', folder.to_str().unwrap());
        Pipeline::new(BINARY, &database).set("store/url", format!("{url}?{query}"))
    };
    let verified = if server == Server::Postgres {
        "sslmode=verify-full&sslrootcert=~/ca.pem"
    } else {
        "ssl-mode=VERIFY_IDENTITY&ssl-ca=~/ca.pem"
    };
    let by_name = url.replace("127.0.0.1", "localhost");
    let accepted = [
        at(&url, verified),
        at(&url, "sslmode=require"),
        at(&url, "sslmode=prefer"),
        at(&by_name, "sslMode=VERIFY_CA&ssl_ca=~/ca.pem"),
        at(&certified, &format!("{verified}&sslcert=~/client.pem&sslkey=~/client.key")),
    ];
    let is_applied = |(id, pipeline): (i64, &Pipeline)| pipeline.feed(&[record(id, 1)]) == "1 applied";
    // A store's tables belong to whoever has created them.
    assert!((0..).zip(&accepted[..4]).all(is_applied));
    if server == Server::Postgres {
        admin.run("GRANT app TO certified");
    }
    assert!(is_applied((4, &accepted[4])));

    expect_error(&at(&url, "sslmode=disable"), "wants TLS, add sslmode=verify-full to the URL");
    expect_error(&at(&url, "sslmode=verify-full"), "certificate is not trusted");
    expect_error(&at(&url, "sslmode=require&sslrootcert=~/other/ca.pem"), "certificate is not trusted");
    expect_error(&at(&by_name, verified), "not trusted: hostname mismatch");
    expect_error(&at(&url, "sslrootcert=~/none.pem"), "none.pem for TLS: No such file");
    expect_error(&at(&url, "sslcert=~/client.pem&sslkey=~/server.key"), "doesn't belong to the certificate");
    let (no_password, no_certificate) = match server {
        Server::Postgres => ("password authentication failed", "requires a valid client certificate"),
        _ => ("Access denied", "Access denied"),
    };
    expect_error(&at(&url.replace(PASSWORD, "hunter2"), verified), no_password);
    expect_error(&at(&certified, verified), no_certificate);
    if server.speaks_mysql() {
        admin.run("SET GLOBAL require_secure_transport = OFF");
    }
}

/// docs/how-to/security.md lists the same privileges.
fn the_least_privileges_are_enough_and_each_that_is_missing_is_named(server: Server) {
    let (database, owner) = table(server, COLUMNS);
    let user = &database.name;
    let topic = Topic::new(1);
    let pipeline =
        Pipeline::new(BINARY, &database).reading(&topic).set("store/url", new_user(&database, user));
    let grant =
        |privileges: &str, table: &str| database.run(&format!("GRANT {privileges} ON {table} TO {user}"));
    grant("SELECT, INSERT, UPDATE, DELETE", "t");
    expect_error(&pipeline, "denied");

    owner.command("guard reset {} --yes").expect(0, "");
    expect_error(&pipeline, "denied");
    grant("SELECT", "keylane_schema");
    OWN_TABLES.iter().for_each(|table| grant("SELECT, INSERT, UPDATE, DELETE", table));
    for table in ["t", "keylane_held", "keylane_offsets"] {
        for privilege in ["SELECT", "INSERT", "UPDATE", "DELETE"] {
            database.run(&format!("REVOKE {privilege} ON {table} FROM {user}"));
            expect_error(&pipeline, &format!("denied the privilege {privilege}"));
            grant(privilege, table);
        }
    }

    pipeline.command("validate {}").expect(0, "");
    assert_eq!(pipeline.feed(&records("11 12 11x 2")), "2 applied, 1 stale, 1 held");
    for words in
        ["held retry {} --all", "held skip {} --all", "explain {} 1", "guard seed {}", "guard reset {} --yes"]
    {
        pipeline.command(words).expect(0, "");
    }
    drop_user(&database);
}

fn an_appending_user_needs_no_more_than_to_read_and_insert(server: Server) {
    let (database, pipeline) = appending(server, "every");
    let user = &database.name;
    pipeline.command("guard reset {} --yes").expect(0, "");
    let pipeline = pipeline.set("store/url", new_user(&database, user));
    for table in OWN_TABLES {
        database.run(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {table} TO {user}"));
    }
    database.run(&format!("GRANT SELECT ON keylane_schema TO {user}"));
    database.run(&format!("GRANT SELECT, INSERT ON t TO {user}"));
    assert_eq!(pipeline.feed(&records("a1 a2")), "2 applied");
    assert_eq!(appended(&database), "a1 a2");
    drop_user(&database);
}

fn a_user_that_cannot_create_the_stores_tables_is_told_so(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let user = &database.name;
    let pipeline = pipeline.set("store/url", new_user(&database, user));
    let tables = if server == Server::Postgres { "t".to_owned() } else { format!("{user}.*") };
    database.run(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {user}"));
    expect_error(&pipeline, "denied the privilege CREATE");
    database.run(&format!(
        "GRANT CREATE ON {} TO {user}",
        if server == Server::Postgres { "SCHEMA public" } else { &tables }
    ));
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    drop_user(&database);
}

#[test]
fn postgres_names_a_missing_sequence_and_refuses_row_security() {
    let (database, pipeline) = table(Server::Postgres, "n BIGSERIAL, id INT, v INT");
    let user = &database.name;
    let pipeline = pipeline.config("write", "append").set("store/url", new_user(&database, user));
    grant_all(&database, user);
    expect_error(&pipeline, "USAGE on the sequences");
    database.run(&format!("GRANT USAGE ON t_n_seq TO {user}"));
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    database.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    expect_error(&pipeline, "has row security");
    drop_user(&database);
}

pub fn drop_user(database: &Database) {
    if database.server == Server::Postgres {
        database.run(&format!("DROP OWNED BY {}", database.name));
    }
    database.run(&format!("DROP USER {}", database.name));
}

on_servers!(remote:
    tls_is_verified_and_each_error_is_named,
    the_least_privileges_are_enough_and_each_that_is_missing_is_named,
    an_appending_user_needs_no_more_than_to_read_and_insert,
    a_user_that_cannot_create_the_stores_tables_is_told_so,
);

/// MySQL is not tested, because it always offers TLS.
#[test]
fn mariadb_or_postgres_without_tls_is_refused_if_the_url_requires_it() {
    for server in [Server::Mariadb, Server::Postgres] {
        let (database, pipeline) = table(server, COLUMNS);
        let pipeline = pipeline.set("store/url", format!("{}?sslmode=require", database.url));
        expect_error(&pipeline, "the server doesn't offer it");
        let pipeline = pipeline.set("store/url", format!("{}?sslmode=prefer", database.url));
        assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    }
}
