//! TLS and SASL, from the Java client's settings to librdkafka's.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::consumer::Consumer;
use crate::settings::{Settings, is_reference};
use crate::yaml::{Map, Text};

/// One option of a JAAS line, with its value in either kind of quotes or in none.
static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#)
        .expect("the pattern is valid")
});

const VERSIONS: &[&str] = &[
    "ssl.protocol",
    "ssl.enabled.protocols",
    "ssl.cipher.suites",
    "ssl.provider",
    "ssl.keymanager.*",
    "ssl.trustmanager.*",
];

pub fn read(consumer: &Consumer<'_>) -> Map {
    let protocols = ["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"].map(|name| (name, name));
    let protocol = consumer.holder("security.protocol").choice("security.protocol", &protocols);
    let mut kafka = Map::default();
    if protocol != "plaintext" {
        kafka.set("security.protocol", protocol);
    }
    if protocol.starts_with("sasl") {
        sasl(consumer, &mut kafka);
    }
    if protocol.ends_with("ssl") {
        tls(consumer, &mut kafka);
    }
    for section in consumer.sections() {
        section.unneeded(VERSIONS, "OpenSSL agrees on the version and the cipher with the server");
        section.unneeded(&["sasl.*", "ssl.*"], "the pipeline's connection to Kafka doesn't use these");
    }
    kafka
}

fn sasl(consumer: &Consumer<'_>, kafka: &mut Map) {
    let section = consumer.holder("sasl.mechanism");
    if !section.has("sasl.mechanism") {
        section.refuse("sasl.mechanism", "its default is Kerberos, which keylane doesn't support");
    }
    let mechanisms = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map(|name| (name, name));
    kafka.set("sasl.mechanism", section.choice("sasl.mechanism", &mechanisms));

    let section = consumer.holder("sasl.jaas.config");
    let line = section.raw("sasl.jaas.config").unwrap_or_default();
    let option = |name: &str| {
        let found = OPTION.captures_iter(&line).find(|option| &option[1] == name)?;
        Some((2..=4).find_map(|group| found.get(group))?.as_str().to_owned())
    };
    if option("tokenauth").is_some_and(|value| value == "true") {
        section.refuse("sasl.jaas.config", "keylane doesn't support delegation tokens");
    }
    let describe = |part: &str| match line.is_empty() {
        true => format!("the {part} in the worker's JAAS file"),
        false => format!("the {part} in `{}`", section.name("sasl.jaas.config")),
    };
    let username = match option("username").filter(|name| !name.contains('\\') && !is_reference(&line)) {
        Some(name) => section.with_variables(&name),
        None => section.report.variable("KAFKA_USERNAME", &describe("user name")),
    };
    kafka.set("sasl.username", username);
    let password = option("password").unwrap_or_default();
    kafka.set("sasl.password", section.hide(&password, "KAFKA_PASSWORD", &describe("password")));
}

fn tls(consumer: &Consumer<'_>, kafka: &mut Map) {
    let template = |key: &str| consumer.holder(key).template(key);
    let is_pem =
        |key: &str| consumer.holder(key).text(key).is_some_and(|kind| kind.eq_ignore_ascii_case("pem"));
    let exported = |key: &str, variable: &str, part: &str| {
        let section = consumer.holder(key);
        section
            .report
            .variable(variable, &format!("the path of a PEM file with {part} of `{}`", section.name(key)))
    };
    if let Some(path) = template("ssl.truststore.location") {
        let converted = || exported("ssl.truststore.location", "KAFKA_CA_FILE", "the certificates");
        kafka.set("ssl.ca.location", if is_pem("ssl.truststore.type") { path } else { converted() });
    }
    if let Some(path) = template("ssl.keystore.location") {
        let is_pem = is_pem("ssl.keystore.type");
        for (setting, variable, part) in [
            ("ssl.certificate.location", "KAFKA_CERTIFICATE_FILE", "the certificate"),
            ("ssl.key.location", "KAFKA_KEY_FILE", "the private key"),
        ] {
            kafka.set(
                setting,
                if is_pem { path.clone() } else { exported("ssl.keystore.location", variable, part) },
            );
        }
    }
    for (key, setting, variable) in [
        ("ssl.truststore.certificates", "ssl.ca.pem", "KAFKA_CA"),
        ("ssl.keystore.certificate.chain", "ssl.certificate.pem", "KAFKA_CERTIFICATE"),
        ("ssl.keystore.key", "ssl.key.pem", "KAFKA_KEY"),
        ("ssl.key.password", "ssl.key.password", "KAFKA_KEY_PASSWORD"),
    ] {
        kafka.set_some(setting, consumer.holder(key).secret(key, variable));
    }
    // An empty value turns the check off, and the connector's value comes last.
    let key = "ssl.endpoint.identification.algorithm";
    let algorithms: Vec<_> = consumer.sections().filter_map(|section| section.text_or_empty(key)).collect();
    if algorithms.last().is_some_and(String::is_empty) {
        kafka.set(key, "none");
    }
}

/// The keys `ca`, `certificate` and `key`, for the Java keystores that the section's `ssl.*` settings name.
pub fn pem_files(section: &Settings<'_>, prefix: &str) -> Vec<(&'static str, Text)> {
    let mut files = Vec::new();
    let mut export = |store: &str, parts: &[(&'static str, &str)]| {
        let keys = [".location", ".path", ".file", "file"].map(|ending| format!("ssl.{store}{ending}"));
        let given: Vec<_> = keys.iter().filter(|key| section.raw(key).is_some()).collect();
        let Some(key) = given.first() else { return };
        for (setting, part) in parts {
            let value = format!("the PEM text of {part} in `{}`", section.name(key));
            files.push((*setting, section.report.variable(&format!("{prefix}_{setting}"), &value)));
        }
    };
    export("truststore", &[("ca", "the certificates")]);
    export("keystore", &[("certificate", "the certificate"), ("key", "the unencrypted private key")]);
    section.unneeded(
        &[
            "ssl.truststore.password",
            "ssl.truststore.type",
            "ssl.keystore.password",
            "ssl.keystore.type",
            "ssl.key.password",
        ],
        "keylane reads PEM, and not Java's keystores",
    );
    section.unneeded(VERSIONS, "OpenSSL agrees on the version and the cipher with the server");
    files
}
