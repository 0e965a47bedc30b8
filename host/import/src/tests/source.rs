use super::*;
use crate::SyntaxError;

#[test]
fn every_form_of_a_file_gives_the_same_pipeline() {
    let config = r#""connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector", "topics": "orders",
        "connection.url": "jdbc:postgresql://db/shop", "auto.create": true, "tasks.max": 2, "pk.fields": null"#;
    let expected = translate(CONFLUENT, "auto.create = TRUE ").yaml;
    assert!(expected.is_some());
    for text in [
        format!(r#"{{"name": "orders", "config": {{{config}}}, "tasks": [], "type": "sink"}}"#),
        format!("\u{feff}\r\n{{\"name\": \"orders\", {config}}}"),
        format!("\u{feff}{CONFLUENT}auto.create:\\\n  true").replace('\n', "\r\n"),
    ] {
        assert_eq!(import(File::parse(&text).unwrap(), None, "file").yaml, expected, "{text}");
    }
    assert_eq!(File::parse("{\n\"a\": hunter2}").err(), Some(SyntaxError::Json { line: 2, column: 6 }));
    assert_eq!(File::parse(r#"{"orders": {"info": {}}}"#).err(), Some(SyntaxError::NotAConnector));
    assert_eq!(File::parse("// orders\n{\n}").err(), Some(SyntaxError::TextBeforeJson));
    assert_eq!(File::parse("# nothing").err(), Some(SyntaxError::Empty));
}

#[test]
fn the_pipeline_continues_from_the_connectors_group() {
    translate(CONFLUENT, "name=my orders").expect(&["name: my-orders", "start: 'group:connect-my orders'"]);
    translate(CONFLUENT, "name=").expect(&["name: file", "start: 'group:connect-file'"]);
    translate(CONFLUENT, "consumer.override.group.id=old").expect(&["start: 'group:old'"]);
}

#[test]
fn the_worker_gives_what_the_connector_does_not_set() {
    let worker = r#"bootstrap.servers=a:9092,b:9092
        key.converter=org.apache.kafka.connect.storage.StringConverter
        value.converter=io.confluent.connect.avro.AvroConverter
        value.converter.schema.registry.url=https://registry
        value.converter.basic.auth.credentials.source=USER_INFO
        value.converter.basic.auth.user.info=reader:hunter2
        sasl.jaas.config=x required username="worker" password="hunter2";
        consumer.security.protocol=SASL_SSL
        consumer.sasl.mechanism=PLAIN
        consumer.sasl.jaas.config=x required \
            username="app" \
            password="username=\\"hunter2\\"";
        consumer.ssl.truststore.location=/etc/trust.jks
        consumer.ssl.truststore.password=hunter2
        consumer.ssl.endpoint.identification.algorithm="#;
    let connector = format!("{CONFLUENT}consumer.override.sasl.mechanism=SCRAM-SHA-512");
    import(File::parse(&connector).unwrap(), File::parse(worker).ok(), "file")
        .expect(&[
            "brokers: 'a:9092,b:9092'",
            "format: avro",
            "key_format: text",
            "url: 'https://registry'",
            "username: reader",
            "password: '${REGISTRY_PASSWORD}'",
            "security.protocol: sasl_ssl",
            "sasl.mechanism: SCRAM-SHA-512",
            "sasl.username: app",
            "sasl.password: '${KAFKA_PASSWORD}'",
            "ssl.ca.location: '${KAFKA_CA_FILE}'",
            "ssl.endpoint.identification.algorithm: none",
        ])
        .expect_no("hunter2");
}

#[test]
fn config_providers_become_variables() {
    let more = "connection.url=jdbc:mysql://${env:DB_HOST}:3306/shop
        connection.user=${file:/etc/db.properties:user}
        connection.password=${env:PASS}";
    let import = translate(CONFLUENT, more);
    import.expect(&["url: 'mysql://${VALUE_USER}:${PASS}@${DB_HOST}:3306/shop'"]);
    let names: Vec<_> = import.variables.iter().map(|variable| variable.name.as_str()).collect();
    assert_eq!(names, ["KAFKA_BROKERS", "DB_HOST", "VALUE_USER", "PASS"]);
    translate(CONFLUENT, "connection.url=${vault:db:url}").expect(&["url: '${STORE_URL}'"]);
}

#[test]
fn errors_stop_the_pipeline_unless_they_are_tolerated() {
    translate(CONFLUENT, "").expect(&["errors:", "max_held: 1"]);
    translate(CONFLUENT, "errors.tolerance=all\nerrors.deadletterqueue.topic.name=dlq")
        .expect(&["dead_letter_topic: dlq"])
        .expect_no("max_held");
}

#[test]
fn every_setting_that_is_not_translated_is_named() {
    let import = translate(
        CONFLUENT,
        "batch.size=1\nbatch.sizes=1\ntransforms.old.type=X\nconsumer.override.x.y=1\nhunter2",
    );
    assert_eq!(import.settings(NoteKind::Unneeded), ["transforms.old.type", "batch.size"]);
    assert_eq!(import.settings(NoteKind::Warning), ["consumer.override.x.y", "batch.sizes", "…"]);
    import.expect(&["name: orders"]).expect_no("hunter2");
}

#[test]
fn what_keylane_cannot_read_is_refused() {
    expect_refused(
        CONFLUENT,
        &[
            ("connector.class=io.confluent.connect.s3.S3SinkConnector", "connector.class"),
            ("topics=", "topics"),
            ("topics=\ntopics.regex=(?!tmp).*", "topics.regex"),
            ("insert.mode=${env:MODE}", "insert.mode"),
            ("value.converter=io.apicurio.registry.utils.converter.AvroConverter", "value.converter"),
            (
                "value.converter=io.confluent.connect.avro.AvroConverter",
                "value.converter.schema.registry.url",
            ),
            ("consumer.override.security.protocol=SASL_SSL", "consumer.override.sasl.mechanism"),
            (
                "consumer.override.interceptor.classes=com.example.Decrypt",
                "consumer.override.interceptor.classes",
            ),
        ],
    );
}
