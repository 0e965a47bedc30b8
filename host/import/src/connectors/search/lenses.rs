//! The Elasticsearch sinks of Lenses' Stream Reactor.

use keylane_syntax::selector::Selector;

use super::indexes::Indexes;
use super::{Id, Sink, max_records, one_or_list};
use crate::connectors::http::request::split_outside_braces;
use crate::connectors::kcql::{self, Query, Rule};
use crate::connectors::{Connector, address, http};
use crate::draft::{Draft, Target};
use crate::settings::Settings;
use crate::source::RETRIES;
use crate::yaml::{Map, Text};

pub const CONNECTOR: Connector = Connector {
    classes: &[
        "io.lenses.streamreactor.connect.elastic7.ElasticSinkConnector",
        "io.lenses.streamreactor.connect.elastic6.ElasticSinkConnector",
        "com.datamountaineer.streamreactor.connect.elastic7.ElasticSinkConnector",
        "com.datamountaineer.streamreactor.connect.elastic6.ElasticSinkConnector",
    ],
    target: Target::Documents,
    read,
};

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let section = settings.section("connect.elastic");
    let Query { targets, rule } = kcql::read(settings, &section, draft);
    let refuse = |reason: &str| section.refuse(kcql::KEY, reason);
    if targets.iter().any(|(_, index)| index.is_empty() || index.starts_with('_')) {
        refuse("expected the name of an index after INTO");
    }
    if rule.ttl_seconds.is_some() || (rule.is_upsert && rule.key.is_empty()) {
        refuse("this sink has no TTL, and its UPSERT needs a PK");
    }
    if !rule.fields.is_empty() {
        section.warn(kcql::KEY, "keylane writes a selected field that is null, where the sink leaves it out");
    }
    if rule.on_tombstone.as_ref().is_some_and(|behavior| !behavior.eq_ignore_ascii_case("ignore")) {
        section.warn(
            kcql::KEY,
            "keylane skips a tombstone. The sink fails on one, or deletes by its topic, partition and offset, which no \
             document has as its id",
        );
    }
    let parts = rule.key.iter().map(|path| key_part(path, &rule, draft).map_err(|reason| refuse(&reason)));
    let id = if rule.key.is_empty() { Id::Position } else { Id::Parts(parts.flatten().collect()) };

    let indexes = Indexes { key: "connect.elastic.kcql", mapping: targets, has_default: false };
    let mut sink = Sink::new(connection(&section), indexes, id);
    sink.merges = rule.is_upsert;
    sink.id_separator = section.text_or_empty("pk.separator").unwrap_or_else(|| "-".into());
    if sink.id_separator.is_empty() && rule.key.len() != 1 {
        section.refuse("pk.separator", "with no separator, two keys could have one id");
    }
    // The sink's updates don't go through the pipeline.
    sink.config.set_some("pipeline", rule.pipeline.filter(|_| !rule.is_upsert));
    sink.config.set_some("batch", max_records(&section).map(|size| Map::of("max_records", size)));
    section.unneeded(&["write.timeout"], RETRIES);
    section.unneeded(&["cluster.name", "use.http"], "keylane reaches the cluster at its URLs");
    http::tls(settings, draft);
    sink.translate(settings, draft);
}

fn key_part(path: &[String], rule: &Rule, draft: &Draft) -> Result<Selector, String> {
    let names: Vec<_> = path.iter().map(String::as_str).collect();
    match names[..] {
        ["_key"] => draft.key.scalar().ok_or_else(|| draft.key.problem()),
        ["_key", name] => draft.key.field(name).ok_or_else(|| draft.key.problem()),
        ["_header", name] if draft.changed_headers.iter().all(|changed| changed != name) => {
            Ok(Selector::Header(name.to_owned()))
        }
        ["_key" | "_header", ..] => {
            Err("PK can have a top-level field of the key, or a header as it was sent".into())
        }
        ["_value", ..] => Ok(rule.value_field(&path[1..])?),
        _ => Ok(rule.value_field(path)?),
    }
}

fn connection(section: &Settings<'_>) -> Map {
    section.refuse_if_set(&["url"], "this is the form of older versions; give `hosts` and the HTTP `port`");
    let scheme = section.choice("protocol", &[("http", "http://"), ("https", "https://")]);
    let port = address::port(section, "port").unwrap_or_else(|| "9300".into());
    let path = section.template("tableprefix").map(|prefix| Text::from("/").then(prefix)).unwrap_or_default();
    let hosts = section.raw("hosts").unwrap_or_else(|| "localhost".into());
    let urls = split_outside_braces(&hosts, ',').into_iter().map(|host| {
        Text::from(scheme)
            .then(address::host(section, "hosts", host.trim()))
            .then(":")
            .then(port.clone())
            .then(path.clone())
    });
    let mut connection = Map::of("url", one_or_list(urls.collect()));
    let credentials = section.section("use.http");
    if credentials.has("username") && credentials.has("password") {
        connection.set("basic_auth", http::basic_auth(&credentials, "username"));
    }
    credentials
        .unneeded(&["username", "password"], "the sink signs in only if it has both a user and a password");
    connection
}
