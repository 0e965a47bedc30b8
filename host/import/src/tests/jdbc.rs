use super::*;

const AIVEN: &str = "connector.class=io.aiven.connect.jdbc.JdbcSinkConnector";

#[test]
fn the_defaults_insert_each_message_once() {
    translate(CONFLUENT, "").expect(&[
        "format: connect-json",
        "tombstones: ignore",
        "table: orders",
        "key: [topic, partition]",
        "version: [offset]",
        "mode: every",
        "write: append",
        "unknown_fields: fail",
    ]);
    translate(DEBEZIUM, "errors.tolerance=all").expect(&[
        "format: connect",
        "deletes: ignore",
        "key: [topic, partition, offset]",
    ]);
}

#[test]
fn each_mode_of_the_primary_key_has_its_selectors() {
    let upsert = |more: &str| translate(CONFLUENT, &format!("insert.mode=upsert\n{more}"));
    upsert("pk.mode=record_value\npk.fields=a, b.c").expect(&[r#"key: [value.a, 'value["b.c"]']"#]);
    upsert("pk.mode=record_key\npk.fields=id\ndelete.enabled=true")
        .expect(&["key: [key.id]"])
        .expect_no("ignore");
    upsert("pk.mode=record_key").expect(&["format: connect", "key: [source.key]"]);
    upsert("pk.mode=record_key\npk.fields=id\nkey.converter=StringConverter")
        .expect(&["key: [key]", "id: key"]);
    upsert(
        "pk.mode=record_key\npk.fields=id\nkey.converter=org.apache.kafka.connect.converters.LongConverter",
    )
    .expect(&["key_format: integer", "key: [key]", "id: key"]);
    upsert("pk.mode=kafka\npk.fields=t,p,o").expect(&[
        "key: [topic, partition, offset]",
        "t: topic",
        "o: offset",
    ]);
    translate(CONFLUENT, "pk.mode=record_key\npk.fields=id").expect(&["write: append", "id: key.id"]);
}

#[test]
fn an_insert_loses_no_field_of_the_key() {
    translate(CONFLUENT, "pk.mode=record_key\nauto.create=true")
        .expect(&["key: [source.key]"])
        .expect_no("append");
    let unwrapped =
        "pk.mode=record_key\ntransforms=a\ntransforms.a.type=io.debezium.transforms.ExtractNewRecordState";
    translate(CONFLUENT, unwrapped).expect(&["format: debezium", "write: append"]);
    expect_refused(
        CONFLUENT,
        &[
            ("pk.mode=record_key", "pk.mode"),
            ("pk.mode=record_key\nauto.create=true\nerrors.tolerance=all", "pk.mode"),
            (&format!("{unwrapped}\nfields.whitelist=a"), "pk.mode"),
        ],
    );
}

#[test]
fn tables_get_the_names_that_each_sink_gives() {
    for (base, more, lines) in [
        (CONFLUENT, "topics=shop.Orders", &["table: shop.Orders"][..]),
        (CONFLUENT, "topics=a,b\ntable.name.format=k_${topic}", &["table: 'k_{topic}'"]),
        (CONFLUENT, "topics=s.a,s.b", &[r"- route: { match: 's\.a', to: a }", "table: 's.{topic}'"]),
        (CONFLUENT, "topics=Orders\nquote.sql.identifiers=never", &["table: orders"]),
        (DEBEZIUM, "topics=shop.Orders", &["table: shop_orders"]),
        (DEBEZIUM, "topics=\ntopics.regex=shop\\\\..*", &["table: '{topic}'", "table_case: lower"]),
        (
            DEBEZIUM,
            "table.name.format=${source.schema}.${source.table}",
            &["format: debezium", "table: '{source.schema}.{source.table}'"],
        ),
        (CONFLUENT, &format!("{AIVEN}\ntopics=a-b.c\ntable.name.normalize=true"), &["table: a_b_c"]),
        (
            CONFLUENT,
            &format!("{AIVEN}\ntopics=a,b\ntopics.to.tables.mapping=a:x,b:y"),
            &["- route: { match: b, to: 'y' }", "table: '{topic}'"],
        ),
    ] {
        translate(base, more).expect(lines);
    }
}

#[test]
fn urls_keep_their_security_and_lose_their_passwords() {
    for (jdbc, url) in [
        (
            "postgresql://db:5432/shop?user=a@b&password=hunter2&ssl=true",
            "postgres://a%40b:${DB_PASSWORD}@db:5432/shop?sslmode=verify-full",
        ),
        (
            "postgresql://db/shop?currentSchema=sales&sslpassword=hunter2",
            "postgres://db/shop?options=-csearch_path=sales",
        ),
        (
            "mysql://app:hunter2@db/shop?useSSL=false&serverTimezone=UTC",
            "mysql://app:${DB_PASSWORD}@db/shop?sslmode=disable",
        ),
        (
            "mariadb://[::1]/shop?sslMode=VERIFY_CA",
            "mysql://[::1]/shop?sslmode=verify-ca&sslrootcert=${DB_CA_FILE}",
        ),
        ("postgresql://db:5432/?user=app", "postgres://app@db:5432/app"),
        (
            "mysql://db/shop?clientCertificateKeyStoreUrl=file:a.jks&clientCertificateKeyStorePassword=hunter2",
            "mysql://db/shop?sslcert=${DB_CERTIFICATE_FILE}&sslkey=${DB_KEY_FILE}",
        ),
        ("sqlite:/data/shop.db", "sqlite:///data/shop.db"),
    ] {
        translate(CONFLUENT, &format!("connection.url=jdbc:{jdbc}"))
            .expect(&[&format!("url: '{url}'")])
            .expect_no("hunter2");
    }
    for jdbc in [
        "sqlserver://db;password=hunter2",
        "mysql://db/shop;password=hunter2",
        "mysql://app:hunter2/x?y@db/shop",
    ] {
        translate(CONFLUENT, &format!("connection.url=jdbc:{jdbc}")).expect_no("hunter2");
    }
}

#[test]
fn the_sinks_own_settings_are_translated() {
    translate(
        CONFLUENT,
        "auto.create=true\ndb.timezone=Asia/Tokyo\nfields.whitelist=a\npk.mode=record_value\npk.fields=id",
    )
    .expect(&["time_zone: UTC", "- keep: [id, a]", "time_zone: Asia/Tokyo", "schema: create"]);
    translate(DEBEZIUM, "schema.evolution=basic\nfield.exclude.list=a,orders:b").expect(&[
        "- drop: [a, b]",
        "when: { topic: orders }",
        "- drop: [a]",
        "when: { topic: { not: [orders] } }",
        "schema: evolve",
    ]);
}

#[test]
fn what_would_write_other_rows_is_refused() {
    expect_refused(
        CONFLUENT,
        &[
            ("insert.mode=upsert", "pk.mode"),
            ("pk.mode=record_value", "pk.mode"),
            ("topics=db.shop.orders", "table.name.format"),
            ("topics=\ntopics.regex=shop\\\\..*", "table.name.format"),
            ("table.name.format=t_{value.id}", "table.name.format"),
            ("connection.url=jdbc:oracle:thin:@db:1521/shop", "connection.url"),
            ("connection.url=jdbc:postgresql://a,b/shop", "connection.url"),
            ("connection.url=jdbc:mysql://db/shop?serverTimezone=Asia/Tokyo", "connection.servertimezone"),
        ],
    );
    expect_refused(
        DEBEZIUM,
        &[
            ("truncate.enabled=true", "truncate.enabled"),
            ("column.naming.strategy=com.example.Snake", "column.naming.strategy"),
        ],
    );
}
