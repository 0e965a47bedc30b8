use super::*;

const CLUSTER: &str = "name=orders
    topics=orders
    kafka.auth.mode=KAFKA_API_KEY
    kafka.api.key=hunter2
    kafka.api.secret=hunter2
";

const POSTGRES: &str = "connector.class=PostgresSink
    input.data.format=AVRO
    connection.host=db
    connection.port=5432
    connection.user=app
    connection.password=hunter2
    db.name=shop
";

#[test]
fn a_managed_jdbc_sink_gets_its_cluster_and_its_database() {
    let more = "kafka.endpoint=SASL_SSL://cluster:9092\nssl.mode=verify-full\nssl.rootcertfile=hunter2\ninsert.mode=UPSERT
        pk.mode=record_key\npk.fields=id\ninput.key.format=STRING";
    let import = translate(CLUSTER, &format!("{POSTGRES}{more}"));
    import
        .expect(&[
            "brokers: 'cluster:9092'",
            "start: 'group:connect-${CONNECTOR_ID}'",
            "format: avro",
            "url: '${REGISTRY_URL}'",
            "password: '${REGISTRY_PASSWORD}'",
            "security.protocol: sasl_ssl",
            "sasl.username: '${KAFKA_API_KEY}'",
            "sasl.password: '${KAFKA_API_SECRET}'",
            "url: 'postgres://app:${DB_PASSWORD}@db:5432/shop?sslmode=verify-full&sslrootcert=${DB_CA_FILE}'",
            "key: [key]",
            "dead_letter_topic: 'dlq-${CONNECTOR_ID}'",
        ])
        .expect_no("hunter2")
        .expect_no("worker's");
    assert_eq!(import.settings(NoteKind::Warning), ["errors.tolerance"]);
}

#[test]
fn a_managed_http_sink_sends_json() {
    translate(
        CLUSTER,
        "connector.class=HttpSink\nhttp.api.url=https://api.example.com/\nrequest.body.format=json",
    )
    .expect(&["format: json", "use: webhook", "format: array"])
    .expect_no("hunter2");
}

#[test]
fn what_only_the_cloud_can_do_is_refused() {
    expect_refused(
        &format!("{CLUSTER}{POSTGRES}"),
        &[
            ("csfle.enabled=true", "csfle.enabled"),
            ("authentication.method=Microsoft Entra ID application", "authentication.method"),
            ("db.name=", "db.name"),
        ],
    );
}
