//! Confluent Cloud's managed sinks, which have other settings for the cluster and the formats. This module replaces those
//! settings with the self-managed ones. The JDBC and HTTP sinks become Confluent's own; the others are in `connectors`.

use crate::settings::Settings;
use crate::yaml::Text;

pub const CLASSES: [&str; 3] = ["PostgresSink", "MySqlSink", "HttpSink"];

/// Each format's converter, and whether it needs the schema registry.
const FORMATS: &[(&str, (&str, bool))] = &[
    ("STRING", ("StringConverter", false)),
    ("BYTES", ("ByteArrayConverter", false)),
    ("JSON", ("JsonConverter", false)),
    ("AVRO", ("AvroConverter", true)),
    ("JSON_SR", ("JsonSchemaConverter", true)),
    ("PROTOBUF", ("ProtobufConverter", true)),
];

/// Returns the class of the connector that reads the other settings, or `None` if `class` is not a managed one.
pub fn rewrite<'c>(settings: &Settings<'_>, class: &'c str) -> Option<&'c str> {
    let connector = match class {
        "PostgresSink" => database(settings, "postgresql"),
        "MySqlSink" => database(settings, "mysql"),
        "HttpSink" => http(settings),
        "ElasticsearchSink" | "ElasticsearchSinkV2" | "OpenSearchSink" | "RedisKafkaSink" => {
            settings.set_default("input.data.format", "JSON");
            class
        }
        "RedisSink" => {
            settings.require("input.data.format");
            class
        }
        _ => return None,
    };
    cluster(settings);
    converter(settings, "input.data.format", "value.converter");
    converter(settings, "input.key.format", "key.converter");
    settings.set_default("errors.tolerance", "all");
    settings.only("schema.context.name", "default", "keylane has no setting for the registry's context");
    settings.unneeded(
        &[
            "cloud.*",
            "kafka.*",
            "sr.*",
            "secret.manager*",
            "provider.*",
            "auto.restart.*",
            "connector.egress.*",
            "max.poll.*",
        ],
        "these only tell Confluent Cloud how to run the connector",
    );
    Some(connector)
}

fn cluster(settings: &Settings<'_>) {
    let variable = |name: &str, value: &str| settings.report.variable(name, value);
    let consumer = settings.section("consumer.override");
    let endpoint = settings.raw("kafka.endpoint");
    let brokers =
        endpoint.map(|endpoint| settings.with_variables(endpoint.trim_start_matches("SASL_SSL://")));
    consumer.set_default(
        "bootstrap.servers",
        brokers.unwrap_or_else(|| variable("KAFKA_BROKERS", "the cluster's bootstrap server")),
    );
    consumer.set_default("security.protocol", "SASL_SSL");
    consumer.set_default("sasl.mechanism", "PLAIN");
    settings.take_all(&["kafka.api.key", "kafka.api.secret"]);
    let jaas = Text::from("username='")
        .then(variable("KAFKA_API_KEY", "an API key of the cluster"))
        .then("' password='")
        .then(variable("KAFKA_API_SECRET", "that API key's secret"));
    consumer.set_default("sasl.jaas.config", jaas.then("'"));

    let id = variable("CONNECTOR_ID", "the connector's id, which starts with `lcc-`");
    consumer.set_default("group.id", Text::from("connect-").then(id.clone()));
    let key = "errors.deadletterqueue.topic.name";
    let topic = settings.raw(key).unwrap_or_else(|| "dlq-${connector}".into());
    let parts = topic.split("${connector}").map(|part| settings.with_variables(part));
    settings.set_default(
        key,
        parts.reduce(|before, after| before.then(id.clone()).then(after)).unwrap_or_default(),
    );
}

fn converter(settings: &Settings<'_>, key: &str, name: &str) {
    let (class, needs_registry) = settings.choice(key, FORMATS);
    settings.set_default(name, class);
    let section = settings.section(name);
    if class == "JsonConverter" {
        section.set_default("schemas.enable", "false");
    }
    if needs_registry {
        let url = settings.report.variable("REGISTRY_URL", "the schema registry's URL");
        section.set_default("schema.registry.url", url);
        // The file has no API key of the registry. Both parts become variables.
        section.set_default("basic.auth.user.info", "unknown");
    }
}

fn http(settings: &Settings<'_>) -> &'static str {
    settings.set_default("input.data.format", "JSON");
    settings.set_default("behavior.on.error", "ignore");
    if !settings.has("batch.json.as.array") {
        settings.assume("`batch.json.as.array` is true, as in the self-managed sink");
    }
    "io.confluent.connect.http.HttpSinkConnector"
}

fn database(settings: &Settings<'_>, scheme: &str) -> &'static str {
    let part = |key: &str| {
        settings.require(key);
        settings.template(key).unwrap_or_else(|| "0".into())
    };
    let address = part("connection.host").then(":").then(part("connection.port"));
    let url = Text::from(format!("jdbc:{scheme}://")).then(address).then("/").then(part("db.name"));
    settings.set_default("connection.url", url);
    settings.require("input.data.format");
    settings.only("authentication.method", "Password", "keylane signs in to the database with a password");
    settings.unneeded(&["batch.sizes"], "keylane's batches grow with the backlog");

    let driver = settings.section("connection");
    driver.set_default("sslmode", settings.text("ssl.mode").unwrap_or_else(|| "prefer".into()));
    // The driver's settings for Java's keystores become variables for PEM files.
    for (uploads, property) in [
        (["ssl.rootcertfile", "ssl.truststorefile"], "trustcertificatekeystoreurl"),
        (["ssl.clientcertfile", "ssl.clientstorefile"], "clientcertificatekeystoreurl"),
    ] {
        if settings.take_all(&uploads).iter().any(|(_, file)| !file.is_empty()) {
            driver.set_default(property, "uploaded");
        }
    }
    settings.unneeded(&["ssl.*"], "keylane reads the PEM files that its variables name");
    "io.confluent.connect.jdbc.JdbcSinkConnector"
}
