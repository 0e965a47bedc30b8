//! Confluent Cloud's sinks that have no self-managed form.

use super::indexes::Indexes;
use super::{DATA_STREAMS, Id, Sink, confluent, deletes, family, max_records, nodes, warn_of_generated_ids};
use crate::connectors::external::{scalar_key, tolerate};
use crate::connectors::{Connector, http};
use crate::draft::{Draft, Target};
use crate::settings::Settings;
use crate::source::RETRIES;
use crate::yaml::{Map, Node};

pub const ELASTICSEARCH_V2: Connector =
    Connector { classes: &["ElasticsearchSinkV2"], target: Target::Documents, read: elasticsearch };

pub const OPENSEARCH: Connector =
    Connector { classes: &["OpenSearchSink"], target: Target::Documents, read: opensearch };

/// The most that the OpenSearch sink has.
const MAX_INDEXES: u32 = 5;

const OTHER_AUTHENTICATION: &str = "`auth.type` doesn't use these";

fn elasticsearch(settings: &Settings<'_>, draft: &mut Draft) {
    let kind = settings.choice("auth.type", &["BASIC", "API_KEY", "NONE"].map(|name| (name, name)));
    if kind != "BASIC" {
        settings.unneeded(&["connection.username", "connection.password"], OTHER_AUTHENTICATION);
    }
    if settings.flag("elastic.ssl.enabled", false) {
        settings.set_default("elastic.security.protocol", "SSL");
    }
    if settings.text("resource.type").is_some_and(|kind| kind.to_uppercase().ends_with("DATASTREAM")) {
        settings.refuse("resource.type", DATA_STREAMS);
    }
    let creates_indexes = settings.flag("auto.create", true);
    let key = "topic.to.resource.mapping";
    let indexes =
        if settings.has(key) && !creates_indexes { Indexes::read(settings, key) } else { Indexes::OF_TOPICS };
    settings.refuse_if_set(&[key], "with `auto.create`, it is unclear whether the sink follows the mapping");

    let mut sink = confluent::read(settings, indexes, draft);
    sink.config.set("create_index", Node::Flag(creates_indexes));
    if kind == "API_KEY" {
        settings.require("api.key.value");
        sink.connection.set_some("api_key", settings.secret("api.key.value", "HTTP_API_KEY"));
    }
    settings.unneeded(&["api.key.value"], OTHER_AUTHENTICATION);
    settings.unneeded(&["data.stream.*"], "these don't change the name of an index");
    settings.unneeded(&["elastic.server.version"], "keylane sends the same requests to every version");
    reporter(settings);
    sink.translate(settings, draft);
}

fn opensearch(settings: &Settings<'_>, draft: &mut Draft) {
    let mut connection = nodes(settings, "instance.url", draft);
    if settings.choice("auth.type", &[("BASIC", true), ("NONE", false)]) && settings.has("connection.user") {
        connection.set("basic_auth", http::basic_auth(&settings.section("connection"), "user"));
    }
    settings.unneeded(&["connection.user", "connection.password"], OTHER_AUTHENTICATION);
    family::tls(&settings.section("opensearch"), draft);
    settings.unneeded(&["opensearch.ssl.enabled"], "the URL says whether to use TLS");

    let count = settings.number("indexes.num").unwrap_or(1);
    if !(1..=MAX_INDEXES).contains(&count) {
        settings.refuse("indexes.num", &format!("expected a number from 1 to {MAX_INDEXES}"));
    }
    let mut indexes = Indexes { key: "indexes.num", mapping: Vec::new(), has_default: false };
    let mut batch = Map::default();
    let mut first = None;
    for number in 1..=count.min(MAX_INDEXES) {
        let section = settings.section(&format!("index{number}"));
        let writes = Writes::read(&section);
        let topic = section.required("topic");
        if *first.get_or_insert(writes) != writes
            || indexes.mapping.iter().any(|(known, _)| Some(known) == topic.as_ref())
        {
            section.refuse("topic", "a pipeline writes each topic to one index, and all in the same way");
        }
        indexes.mapping.extend(topic.zip(section.required("name")));
        batch.set_some("max_records", max_records(&section));
        section.unneeded(&["report.*"], "keylane has no reporter");
    }
    let writes = first.unwrap_or_default();
    let id = match writes.reads_key {
        true => Id::Parts(vec![scalar_key(settings, "input.key.format", draft)]),
        false => Id::Position,
    };
    let mut sink = Sink::new(connection, indexes, id);
    (sink.plugin, sink.merges, sink.deletes) = ("opensearch", writes.merges, writes.deletes);
    sink.config.set("batch", batch);

    if settings.choice("behavior.on.error", &[("FAIL", false), ("IGNORE", true)]) {
        tolerate(settings, "behavior.on.error", draft);
    }
    settings.only("request.method", "POST", "it is unclear which ids the sink gives with another method");
    settings.unneeded(&["max.retries", "retry.*"], RETRIES);
    reporter(settings);
    sink.translate(settings, draft);
}

/// How the OpenSearch sink writes to one index.
#[derive(Clone, Copy, Default, PartialEq)]
struct Writes {
    merges: bool,
    reads_key: bool,
    deletes: bool,
}

impl Writes {
    fn read(section: &Settings<'_>) -> Self {
        let merges = section.choice("write.method", family::WRITE_METHODS);
        let reads_key = section.flag("insert.key.as.id", false) || merges;
        if !reads_key {
            warn_of_generated_ids(section, "insert.key.as.id");
        }
        Self { merges, reads_key, deletes: deletes(section) }
    }
}

fn reporter(settings: &Settings<'_>) {
    settings.warn_if_set(&["reporter.*"], "keylane writes no responses to topics");
}
