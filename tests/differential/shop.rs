//! The pipeline of docs/how-to/create-tables.md: Debezium replicates a shop into empty databases, and the shop's
//! schema changes half way.

use std::path::{Path, PathBuf};
use std::process::Command;

use keylane_harness::{Connect, Database, Process, Server, Topic, until};
use url::Url;

use crate::{BINARY, JAVA_OPTIONS};

const SCHEMA: &str = "
    CREATE TABLE customers (id INT PRIMARY KEY, email VARCHAR(20) NOT NULL, tier ENUM('basic', 'gold'), born DATE);
    CREATE TABLE products (sku VARCHAR(12) COLLATE utf8mb4_bin PRIMARY KEY, price DECIMAL(8, 2), details JSON, photo BLOB);
    CREATE TABLE orders (id BIGINT PRIMARY KEY, customer INT, status ENUM('new', 'paid'), placed DATETIME(6), note TEXT);
    CREATE TABLE order_lines (line SMALLINT, order_id BIGINT, sku VARCHAR(12), quantity INT, PRIMARY KEY (order_id, line));
    CREATE TABLE stock (warehouse CHAR(3), sku VARCHAR(12), amount INT, counted TIMESTAMP NULL, PRIMARY KEY (warehouse, sku));
    CREATE TABLE page_views (path VARCHAR(40), visitor INT)";

const CHANGE: &str = "
    ALTER TABLE customers ADD COLUMN phone VARCHAR(15), MODIFY email VARCHAR(60) NOT NULL;
    ALTER TABLE stock MODIFY amount BIGINT;
    ALTER TABLE products MODIFY price DECIMAL(12, 4);
    UPDATE customers SET phone = '+49 30 1234', email = CONCAT(REPEAT('long', 8), email) WHERE id % 2 = 0;
    UPDATE stock SET amount = amount + 5000000000 WHERE warehouse = 'AMS';
    UPDATE products SET price = price + 0.0001 WHERE sku LIKE 's%'";

/// Queries whose results read the same in both databases.
const QUERIES: [&str; 5] = [
    "SELECT id, email, tier, born, phone FROM customers",
    "SELECT sku, price, details, hex(photo) FROM products",
    "SELECT id, customer, status, placed, note FROM orders",
    "SELECT order_id, line, sku, quantity FROM order_lines",
    "SELECT warehouse, sku, amount FROM stock",
];

const TABLES: [&str; 6] = ["customers", "products", "orders", "order_lines", "stock", "page_views"];

/// Inserts, updates, key changes and deletes. Each id causes three changes of `page_views`.
fn trade(source: &Database, ids: std::ops::Range<u32>) {
    let mut session = source.session();
    for id in ids {
        session.run(&format!(
            r#"INSERT INTO customers (id, email, tier, born) VALUES ({id}, 'é{id}@example.com', 'basic', '1990-01-31');
            INSERT INTO products VALUES ('s{id}', {id}.99, '{{"tags": ["a", {id}]}}', 0x00FF), ('S{id}', 0, NULL, NULL);
            INSERT INTO orders VALUES ({id}, {id}, 'new', '2026-03-01 10:00:00.000001', NULL);
            INSERT INTO order_lines VALUES (1, {id}, 's{id}', 1), (2, {id}, 'S{id}', 2);
            INSERT INTO stock VALUES ('AMS', 's{id}', {id}, NOW()), ('BER', 's{id}', 0, NULL);
            INSERT INTO page_views VALUES ('/', {id}), ('/cart', {id});
            DELETE FROM page_views WHERE visitor = {id} AND path = '/';
            UPDATE orders SET status = 'paid', note = 'it''s paid' WHERE id = {id} - 1;
            UPDATE order_lines SET line = 3 WHERE order_id = {id} - 2 AND line = 2;
            DELETE FROM customers WHERE id = {id} - 3 AND id % 3 = 0"#
        ));
    }
}

fn debezium(source: &Database) -> Connect {
    let url = Url::parse(&source.url).unwrap();
    let connector = format!(
        "name={name}
         connector.class=io.debezium.connector.mysql.MySqlConnector
         topic.prefix=cdc
         database.hostname={}
         database.port={}
         database.user={}
         database.password={}
         database.server.id={}
         database.include.list={name}
         column.propagate.source.type=.*
         include.schema.changes=false
         schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
         schema.history.internal.file.filename=history
         schema.history.internal.store.only.captured.databases.ddl=true
         schema.history.internal.skip.unparseable.ddl=true
         snapshot.locking.mode=none
         poll.interval.ms=50",
        url.host_str().unwrap(),
        url.port().unwrap(),
        url.username(),
        url.password().unwrap_or_default(),
        fastrand::u32(1_000..1 << 30),
        name = source.name,
    );
    let connect = Connect::start("CONNECT_SOURCE_JARS", &JAVA_OPTIONS, "", Some(&connector));
    until("the connector reads the log", || connect.process.log().contains("Connected to binlog"));
    connect
}

struct Target {
    database: Database,
    file: PathBuf,
}

impl Target {
    /// The guide's pipeline, with the names of this test's databases in place of `shop`.
    fn new(server: Server, source: &Database) -> Self {
        let guide = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/how-to/create-tables.md");
        let guide = std::fs::read_to_string(guide).unwrap();
        let yaml = guide.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
        assert!(yaml.lines().count() < 15);
        let database = Database::new(server);
        let file = database.folder().join("shop.yaml");
        std::fs::write(&file, yaml.replacen("shop", &database.name, 1).replace("shop", &source.name))
            .unwrap();
        Self { database, file }
    }

    fn keylane(&self, command: &str, flags: &[&str]) -> Process {
        Process::start(
            Command::new(BINARY)
                .arg(command)
                .arg(&self.file)
                .args(flags)
                .env("STORE_URL", &self.database.url),
            "",
        )
    }

    /// `None` while a table or a column of the query is missing.
    fn sorted(&self, query: &str) -> Option<Vec<String>> {
        self.database.session().try_run(query).ok().map(|()| sorted(&self.database, query))
    }
}

fn sorted(database: &Database, query: &str) -> Vec<String> {
    let mut rows = database.rows(query);
    rows.sort();
    rows
}

#[test]
fn a_shop_is_replicated_into_an_empty_postgres_and_an_empty_mysql() {
    let source = Database::new(Server::Mysql);
    source.run(SCHEMA);
    let topics = TABLES.map(|table| Topic::named(format!("cdc.{}.{table}", source.name), 2, &[]));
    // The connector's snapshot reads these rows.
    trade(&source, 1..11);
    let targets = [Server::Postgres, Server::Mysql].map(|server| Target::new(server, &source));
    let instances =
        Vec::from_iter(targets.iter().flat_map(|target| [(); 2].map(|()| target.keylane("run", &[]))));
    let _connector = debezium(&source);
    until("all instances have partitions", || instances.iter().all(|instance| instance.partitions() > 0));

    trade(&source, 11..31);
    // Every table exists, with its first types, before the source changes.
    until("the first half is applied", || {
        let has_rows = |target: &Target, table: &str| {
            target.sorted(&format!("SELECT 1 FROM {table}")).is_some_and(|rows| rows.len() >= 20)
        };
        targets.iter().all(|target| TABLES.iter().all(|table| has_rows(target, table)))
    });
    source.run(CHANGE);
    trade(&source, 31..51);
    let committed = |topic: &Topic, target: &Target| {
        topic
            .committed_by(&target.database.name)
            .iter()
            .zip(topic.ends())
            .all(|(next, end)| *next >= end || end == 0)
    };
    until("all changes are applied", || {
        targets.iter().all(|target| {
            QUERIES.iter().all(|query| target.sorted(query) == Some(sorted(&source, query)))
                && target.sorted("SELECT 1 FROM page_views").is_some_and(|rows| rows.len() == 10 + 3 * 40)
                && topics.iter().all(|topic| committed(topic, target))
        })
    });
    instances.into_iter().for_each(|instance| drop(instance.terminate().expect(0, "")));

    for target @ Target { database, .. } in &targets {
        let report = target.keylane("verify", &["--json"]).wait().json().remove(0);
        assert!(report["keys"].as_u64().unwrap() > 400, "{report}");
        assert_eq!(["missing", "extra", "different"].map(|name| report[name].as_u64()), [Some(0); 3]);
        assert_eq!(database.number("SELECT COUNT(*) FROM keylane_held"), 0);
        assert_eq!(database.number("SELECT COUNT(*) FROM page_views WHERE _operation = 'delete'"), 40);

        let own = if database.server == Server::Postgres { "'public'" } else { "DATABASE()" };
        let sizes = database.rows(&format!(
            "SELECT character_maximum_length, numeric_precision, numeric_scale FROM information_schema.columns
             WHERE table_schema = {own} AND column_name IN ('email', 'price') ORDER BY column_name"
        ));
        assert_eq!(sizes, ["60|NULL|NULL", "NULL|12|4"]);
        let key = database.rows(&format!(
            "SELECT column_name FROM information_schema.key_column_usage
             WHERE table_schema = {own} AND table_name = 'order_lines' ORDER BY ordinal_position"
        ));
        assert_eq!(key, ["order_id", "line"]);
    }
}
