//! The settings of Confluent's Elasticsearch sink that Aiven's sinks have too, since they began as copies of it.

use super::indexes::Indexes;
use super::{Id, Sink, UNVERIFIED, deletes, max_records, nodes};
use crate::connectors::external::{duration, scalar_key, tolerate};
use crate::connectors::http;
use crate::draft::Draft;
use crate::settings::Settings;
use crate::source::RETRIES;
use crate::yaml::Map;

/// The plugin's default `timeout`.
const DEFAULT_TIMEOUT_MS: u32 = 10_000;

/// The default `limits.call_timeout`. A longer one needs an index that remembers deletes for longer.
const MAX_TIMEOUT_MS: u32 = 30_000;

const MAX_LINGER_MS: u32 = 60_000;

const KIB: u32 = 1 << 10;

const MAX_BULK_BYTES: u32 = 32 << 20;

pub const WRITE_METHODS: &[(&str, bool)] = &[("insert", false), ("upsert", true)];

/// Whether the sink leaves the key out of the id, for every topic.
pub fn ignores_key(settings: &Settings<'_>, draft: &Draft) -> bool {
    let key = "topic.key.ignore";
    let listed = settings.list(key);
    if settings.flag("key.ignore", false) {
        return true;
    }
    let is_listed = |topic: &String| listed.contains(topic);
    match &draft.topics {
        _ if listed.is_empty() => false,
        Some(topics) if !topics.iter().any(is_listed) => false,
        Some(topics) if topics.iter().all(is_listed) => true,
        _ => {
            settings
                .refuse(key, "all topics of a pipeline have one kind of id; use a pipeline for each kind");
            true
        }
    }
}

pub fn read(settings: &Settings<'_>, indexes: Indexes, reads_key: bool, draft: &mut Draft) -> Sink {
    let mut connection = nodes(settings, "connection.url", draft);
    let section = settings.section("connection");
    if section.has("username") && section.has("password") {
        connection.set("basic_auth", http::basic_auth(&section, "username"));
    }
    section
        .unneeded(&["username", "password"], "the sink signs in only if it has both a user and a password");

    let id =
        if reads_key { Id::Parts(vec![scalar_key(settings, "key.ignore", draft)]) } else { Id::Position };
    let mut sink = Sink { deletes: deletes(settings), ..Sink::new(connection, indexes, id) };
    documents(settings, draft);
    requests(settings, &mut sink.config);
    sink
}

/// `section` has the `ssl.*` settings.
pub fn tls(section: &Settings<'_>, draft: &mut Draft) {
    let key = "ssl.endpoint.identification.algorithm";
    if section.text_or_empty(key).is_some_and(|algorithm| algorithm.is_empty()) {
        section.warn(key, UNVERIFIED);
    }
    http::tls(section, draft);
}

/// In an insert or a delete by key, the sink gives the record's offset as the version, and the server refuses a lower one.
pub fn warn_of_versions(settings: &Settings<'_>, sink: &Sink) {
    if sink.id != Id::Position && (!sink.merges || sink.deletes) {
        settings.warn(
            "connector.class",
            "keylane gives a document a version above every offset, so this connector can't replace or delete that \
             document again. To go back to the connector, fill a new index",
        );
    }
}

fn documents(settings: &Settings<'_>, draft: &mut Draft) {
    let has_schemas = !settings.flag("schema.ignore", false);
    settings.unneeded(&["topic.schema.ignore"], "keylane writes the documents of all topics in the same way");
    if has_schemas {
        settings.warn(
            "schema.ignore",
            "keylane makes no mapping from a record's schema. An existing index keeps its mapping, and a new one gets \
             it from an index template or from its first documents",
        );
    }
    if !settings.flag("compact.map.entries", true) && has_schemas {
        settings
            .refuse("compact.map.entries", "keylane writes a map as an object, and not as a list of entries");
    }
    settings.unneeded(&["type.name"], "Elasticsearch 7 and later have no document types");

    let key = "behavior.on.malformed.documents";
    if settings.choice(key, &[("fail", false), ("ignore", true), ("warn", true), ("report", true)]) {
        tolerate(settings, key, draft);
    }
    if settings.flag("drop.invalid.message", false) {
        tolerate(settings, "drop.invalid.message", draft);
    }
}

fn requests(settings: &Settings<'_>, config: &mut Map) {
    let mut batch = Map::default();
    batch.set_some("max_records", max_records(settings));
    // -1 is no limit.
    let bytes = settings.limit("bulk.size.bytes").map(|bytes| bytes.unwrap_or(MAX_BULK_BYTES));
    batch.set_some("max_bytes", bytes.map(|bytes| format!("{}KiB", bytes.clamp(KIB, MAX_BULK_BYTES) / KIB)));
    batch.set_some("linger", settings.number("linger.ms").map(|linger| duration(linger.min(MAX_LINGER_MS))));
    config.set("batch", batch);

    let key = "read.timeout.ms";
    match settings.number(key) {
        Some(..=DEFAULT_TIMEOUT_MS) => settings.note_unneeded(key, "keylane waits 10 s for a response"),
        Some(timeout) => {
            config.set("timeout", duration(timeout.min(MAX_TIMEOUT_MS)));
            if timeout > MAX_TIMEOUT_MS {
                settings.warn(
                    key,
                    "keylane waits 30 s, which is `limits.call_timeout`, and then sends the records again",
                );
            }
        }
        None => {}
    }
    settings
        .unneeded(&["max.retries", "retry.backoff.ms", "connection.timeout.ms", "flush.timeout.ms"], RETRIES);
    settings.unneeded(
        &[
            "max.in.flight.requests",
            "max.buffered.records",
            "max.connection.idle.time.ms",
            "flush.synchronously",
            "connection.compression",
        ],
        "keylane manages its own buffers and connections; see `limits`",
    );
}
