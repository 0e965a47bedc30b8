//! Redis's own sink. Confluent Cloud's `RedisKafkaSink` is the same sink.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::{CONNECTIONS, Kind, Sink, node, password, require_bytes, require_utf8, url};
use crate::connectors::external::{check_literal, scalar_key};
use crate::connectors::{Connector, address};
use crate::draft::{Draft, Target};
use crate::settings::{Settings, is_reference};
use crate::yaml::Text;

pub const CONNECTOR: Connector =
    Connector { classes: &["com.redis.kafka.connect.RedisSinkConnector"], target: Target::Documents, read };

pub const MANAGED: Connector =
    Connector { classes: &["RedisKafkaSink"], target: Target::Documents, read: read_managed };

/// A URI's parts: the `s` of TLS, the credentials, the host and port, and the database.
static URI: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^redis(s?)://(?:(.*)@)?((?:\$\{[^{}]*\}|[^/?@,])+)(?:/(\d+)?)?$")
        .expect("the pattern is valid")
});

const TOPIC: &str = "${topic}";

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let section = settings.section("redis");
    let url = connection(&section, None, draft);
    translate(settings, url, draft);
}

fn read_managed(settings: &Settings<'_>, draft: &mut Draft) {
    let section = settings.section("redis");
    section.require("host");
    section.set_default(
        "cluster",
        section.choice("server.mode", &[("Standalone", "false"), ("Cluster", "true")]),
    );
    settings.only("authentication.method", "Password", "keylane signs in to Redis with a password");
    settings.unneeded(&["rediskafka.*"], "these are only for signing in without a password");
    let url = connection(&section, section.template("database"), draft);
    translate(settings, url, draft);
}

fn translate(settings: &Settings<'_>, url: Text, draft: &mut Draft) {
    let section = settings.section("redis");
    // Versions 0.8 and 0.9 name a command, and fail on a tombstone.
    let has_command = section.has("command") && !section.has("type");
    let kind = kind(&section, section.either("type", "command"));
    if has_command {
        section.warn("command", "keylane skips a tombstone, and doesn't stop");
    }
    match kind {
        Some(Kind::String) => require_bytes(settings, draft),
        Some(Kind::Hash) if draft.is_raw => settings.refuse("value.converter", "a hash needs a value with fields"),
        Some(Kind::Hash) => settings.warn(
            "value.converter",
            "in a hash, keylane removes a field that is null, and writes nested values as JSON and times as ISO 8601, \
             where the sink writes Java's text for each",
        ),
        None => {}
    }
    require_utf8(&section);
    section.unneeded(&["multiexec"], "keylane writes each key in one step");
    if section.number("wait.replicas").is_some_and(|replicas| replicas > 0) {
        section.warn(
            "wait.replicas",
            "keylane doesn't wait for replicas; after a failover, run `keylane replay`",
        );
    }
    section.unneeded(&["wait.timeout"], "keylane doesn't wait for replicas");
    let ttl_seconds = section.limit("key.ttl").flatten();
    settings
        .assume("No record has the header `redis.key.ttl`, with which the sink sets one key's time to live");

    let prefix = prefix(&section);
    let Some(kind) = kind else { return };
    let key = scalar_key(settings, "key.converter", draft);
    let name = format!("{prefix}{{{key}}}");
    Sink { url, name, key: vec![key], kind, ttl_seconds, deletes: !has_command }.translate(settings, draft);
}

fn kind(section: &Settings<'_>, key: &str) -> Option<Kind> {
    let reason = match section.text(key).map(|kind| kind.to_uppercase()).as_deref() {
        Some("HASH" | "HSET") => return Some(Kind::Hash),
        Some("STRING") => return Some(Kind::String),
        Some("SET") if key == "command" => return Some(Kind::String),
        Some("JSON" | "JSONSET") => "keylane writes hashes and strings, and not the JSON module's documents",
        Some(_) => {
            "keylane writes a hash or a string for each key, and adds to no stream, list, set or time series"
        }
        None => "its default is a stream, and keylane writes only hashes and strings",
    };
    section.refuse(key, reason);
    None
}

/// What goes before the record's key. Before version 1.0, `keyspace` was named `key`.
fn prefix(section: &Settings<'_>) -> String {
    let [keyspace, old] = ["keyspace", "key"].map(|key| section.text_or_empty(key));
    match (&keyspace, &old) {
        (None, Some(_)) => {
            section.assume("The sink follows `redis.key`, as versions before 1.0 do. If not, remove it")
        }
        (Some(_), Some(_)) => section.note_unneeded("key", "another setting replaces it"),
        (_, None) => {}
    }
    let keyspace = keyspace.or(old).unwrap_or_else(|| TOPIC.into());
    let separator = section.text_or_empty("separator").unwrap_or_else(|| ":".into());
    if keyspace.is_empty() {
        return keyspace;
    }
    check_literal(section, "keyspace", &format!("{}{separator}", keyspace.replace(TOPIC, "{}")));
    keyspace.replace(TOPIC, "{topic}") + &separator
}

fn connection(section: &Settings<'_>, database: Option<Text>, draft: &mut Draft) -> Text {
    let is_cluster = section.flag("cluster", false);
    let uses_tls = section.flag("tls", false);
    let url = match section.raw("uri") {
        Some(uri) => from_uri(section, &uri, uses_tls, draft),
        None => url(uses_tls, node(section, "host", "port"), database.filter(|_| !is_cluster)),
    };
    section.unneeded(&["host", "port"], "another setting replaces it");
    if section.has("password") {
        draft.redis.set_some("username", section.template("username"));
    }
    password(section, draft);
    section.unneeded(&["username"], "the sink sends a user only with a password");

    for (key, setting, part) in [
        ("cacert", "ca", "the certificates"),
        ("key.cert", "certificate", "the certificate"),
        ("key.file", "key", "the unencrypted private key"),
    ] {
        if section.raw(key).is_some() {
            let value = format!("the PEM text of {part} in `{}`", section.name(key));
            draft.redis.set(setting, section.report.variable(&format!("REDIS_{setting}"), &value));
        }
    }
    section.unneeded(&["key.password"], "keylane reads a private key that is not encrypted");
    if section.flag("insecure", false) {
        section.warn(
            "insecure",
            "keylane always checks the server's certificate and name; `redis.ca` adds a private authority",
        );
    }
    section.unneeded(&["timeout", "pool"], CONNECTIONS);
    url
}

fn from_uri(section: &Settings<'_>, uri: &str, uses_tls: bool, draft: &mut Draft) -> Text {
    if is_reference(uri) {
        if uses_tls {
            section.warn("tls", "keylane uses TLS only if the URI starts with rediss://");
        }
        return section.with_variables(uri);
    }
    let Some(parts) = URI.captures(uri) else {
        section.refuse(
            "uri",
            "expected redis:// or rediss://, one host and no query; keylane doesn't support Sentinel",
        );
        return Text::default();
    };
    // Credentials with no colon are a password.
    if let Some(credentials) = parts.get(2).map(|part| part.as_str()).filter(|_| !section.has("password")) {
        let variable = |part: &str| {
            let value = format!("the {part} in `{}`, without percent-encoding", section.name("uri"));
            section.report.variable(&format!("REDIS_{part}"), &value)
        };
        if !is_reference(credentials) && credentials.find(':').is_some_and(|colon| colon > 0) {
            draft.redis.set("username", variable("username"));
        }
        draft.redis.set("password", variable("password"));
    }
    let database = parts.get(4).map(|database| Text::from(database.as_str()));
    url(uses_tls || !parts[1].is_empty(), address::host(section, "uri", &parts[3]), database)
}
