//! Aiven's OpenSearch sink.

use keylane_syntax::selector::Selector;

use super::indexes::Indexes;
use super::{DATA_STREAMS, UNVERIFIED, family, warn_of_generated_ids};
use crate::connectors::Connector;
use crate::connectors::external::scalar_key;
use crate::draft::{Draft, Target};
use crate::settings::Settings;

pub const CONNECTOR: Connector = Connector {
    classes: &[
        "io.aiven.kafka.connect.opensearch.OpenSearchSinkConnector",
        "io.aiven.kafka.connect.opensearch.OpensearchSinkConnector",
    ],
    target: Target::Documents,
    read,
};

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let key = "key.ignore.id.strategy";
    let strategy =
        settings.choice(key, &["topic.partition.offset", "record.key", "none"].map(|name| (name, name)));
    let reads_key = !family::ignores_key(settings, draft) || strategy == "record.key";
    if !reads_key && strategy == "none" {
        warn_of_generated_ids(settings, key);
    }
    let mut sink = family::read(settings, indexes(settings), reads_key, draft);
    sink.plugin = "opensearch";
    sink.merges = settings.choice("index.write.method", family::WRITE_METHODS);
    family::warn_of_versions(settings, &sink);
    sink.config.set_some("routing", routing(settings, draft).map(|selector| format!("{{{selector}}}")));
    settings.unneeded(
        &["behavior.on.version.conflict"],
        "keylane skips a record that is older than its document",
    );

    family::tls(&settings.section("connection"), draft);
    if settings.flag("connection.trust.all.certificates", false) {
        settings.warn("connection.trust.all.certificates", UNVERIFIED);
    }
    settings.refuse_if_set(&["aws.*"], "keylane doesn't sign requests for AWS");
    sink.translate(settings, draft);
}

fn indexes(settings: &Settings<'_>) -> Indexes {
    let key = "existing.resource.type";
    let kinds = ["none", "index", "index_alias", "data_stream", "data_stream_alias"];
    let kind = settings.choice(key, &kinds.map(|name| (name, name)));
    if kind.starts_with("data_stream") {
        settings.refuse(key, DATA_STREAMS);
    }
    let mapping = "topic.to.existing.resource.mapping";
    let indexes = if kind == "none" {
        settings.only("data.stream.enabled", "false", DATA_STREAMS);
        Indexes::OF_TOPICS
    } else {
        Indexes::read(settings, mapping)
    };
    settings.unneeded(&["data.stream*", mapping], "these don't change the name of an index");
    indexes
}

fn routing(settings: &Settings<'_>, draft: &Draft) -> Option<Selector> {
    let path = "routing.type.record.value.path";
    let selector = match settings.choice("routing.type", &["none", "key", "value"].map(|name| (name, name))) {
        "key" => Some(scalar_key(settings, "routing.type", draft)),
        "value" => settings.required(path).and_then(|pointer| {
            let names =
                pointer.strip_prefix('/').map(|rest| rest.split('/').map(unescape).collect::<Vec<_>>());
            let names = names.filter(|names| names.iter().all(|name| is_field(name)));
            if names.is_none() {
                settings.refuse(path, "expected a JSON pointer to a field, with no index of a list");
            }
            names.map(Selector::Value)
        }),
        _ => None,
    };
    settings.unneeded(&[path], "`routing.type` doesn't use it");
    selector
}

fn unescape(name: &str) -> String {
    name.replace("~1", "/").replace("~0", "~")
}

fn is_field(name: &str) -> bool {
    !name.contains(['{', '}']) && !name.bytes().all(|byte| byte.is_ascii_digit())
}
