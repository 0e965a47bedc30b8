//! The Elasticsearch and OpenSearch sinks, which become the `elasticsearch` plugin. Each sink's file reads its settings
//! into a [`Sink`].

pub mod aiven;
pub mod cloud;
pub mod confluent;
mod family;
mod indexes;
pub mod lenses;

use keylane_syntax::selector::Selector;

use self::indexes::Indexes;
use crate::connectors::external::{add_store, warn_of_logical_types};
use crate::connectors::http::request::{Request, split_outside_braces};
use crate::draft::{Draft, LAST_OFFSET_WINS};
use crate::settings::{Settings, is_reference};
use crate::yaml::{Map, Node, Text};

/// The most that the plugin puts in one request.
const MAX_BATCH: u32 = 4_096;

const DATA_STREAMS: &str = "a data stream can't compare versions, so keylane doesn't write to one";

const UNVERIFIED: &str =
    "keylane always checks the server's certificate and name; `http.ca` adds a private authority";

/// A document's id.
#[derive(Clone, PartialEq)]
enum Id {
    /// The record's topic, partition and offset.
    Position,
    Parts(Vec<Selector>),
}

struct Sink {
    /// The plugin's name.
    plugin: &'static str,
    /// The nodes and the credentials.
    connection: Map,
    indexes: Indexes,
    id: Id,
    /// Goes between the parts of an id.
    id_separator: String,
    /// The header that has the version. With `None`, the offset is the version.
    version_header: Option<String>,
    merges: bool,
    deletes: bool,
    /// The plugin's other settings.
    config: Map,
}

impl Sink {
    fn new(connection: Map, indexes: Indexes, id: Id) -> Self {
        Self {
            plugin: "elasticsearch",
            connection,
            indexes,
            id,
            id_separator: "+".into(),
            version_header: None,
            merges: false,
            deletes: false,
            config: Map::of("create_index", Node::Flag(true)),
        }
    }

    fn translate(self, settings: &Settings<'_>, draft: &mut Draft) {
        if draft.is_raw {
            settings.refuse(
                "value.converter",
                "a document needs fields; use JsonConverter, or add a HoistField transform",
            );
        }
        warn_of_logical_types(settings, draft);
        draft.identity = Some(self.identity());
        // A tombstone has a position of its own, so the sink finds no document to delete.
        draft.ignores_deletes = !self.deletes || self.id == Id::Position;
        draft.keeps_envelopes = true;
        if self.id == Id::Position && draft.is_routed {
            settings.warn(
                "transforms",
                "an id has the topic as sent, where the sink used its new name. So if keylane writes a record that the \
                 sink has written too, as in a replay, the index has both documents",
            );
        }

        let mut config = self.connection;
        self.indexes.translate(settings, draft, &mut config);
        let key = match self.id {
            Id::Position => vec![Selector::Topic, Selector::Partition, Selector::Offset],
            Id::Parts(parts) => parts,
        };
        config.set("key", Node::list(&key));
        config.set_some("id_separator", (key.len() > 1).then_some(self.id_separator));
        config.set("version", Node::list([&self.version_header.map_or(Selector::Offset, Selector::Header)]));
        config.set("write", if self.merges { "merge" } else { "replace" });
        config.append(self.config);
        draft.plugin = Map::of("use", self.plugin).with("config", config);
        add_store(settings, draft);
    }

    fn identity(&self) -> String {
        match (&self.id, &self.version_header) {
            (Id::Position, _) => "Each message is one document, whose id is its topic, partition and offset. The guard \
                                  keeps a row for each message"
                .into(),
            (Id::Parts(_), None) => format!("A document's id is `key`. {LAST_OFFSET_WINS}"),
            (Id::Parts(_), Some(_)) => {
                "A document's id is `key`. Of a key's records, the one with the highest number in its header wins".into()
            }
        }
    }
}

/// The plugin's `url` for a list of URLs, and `basic_auth` if they have credentials.
fn nodes(settings: &Settings<'_>, key: &str, draft: &Draft) -> Map {
    settings.require(key);
    let list = settings.raw(key).unwrap_or_default();
    let items = split_outside_braces(&list, ',').into_iter().map(str::trim).filter(|item| !item.is_empty());
    let items: Vec<_> = items.collect();
    if list.contains(['?', '#']) || (list.contains('@') && !items.iter().all(|item| item.contains('@'))) {
        settings
            .refuse(key, "expected URLs with no query; give the user and password as settings of their own");
        return Map::default();
    }
    let mut request = Request::new(settings, draft, None);
    let mut url = |item: &str| {
        let scheme = if item.contains("://") || is_reference(item) { "" } else { "http://" };
        request.translate_url(key, &format!("{scheme}{}", item.trim_end_matches('/')))
    };
    let urls = one_or_list(items.into_iter().map(&mut url).collect());
    Map::of("url", urls).with("basic_auth", request.basic_auth)
}

fn one_or_list(urls: Vec<Text>) -> Node {
    if let [only] = &urls[..] { only.clone().into() } else { Node::list(urls) }
}

/// Whether the sink deletes a document for a tombstone.
fn deletes(settings: &Settings<'_>) -> bool {
    let key = "behavior.on.null.values";
    let behavior = settings.choice(key, &["ignore", "delete", "fail"].map(|name| (name, name)));
    if behavior == "fail" {
        settings.warn(key, "keylane skips a tombstone, and doesn't stop");
    }
    behavior == "delete"
}

fn max_records(section: &Settings<'_>) -> Option<Node> {
    section.number("batch.size").map(|size| Node::Number(size.clamp(1, MAX_BATCH)))
}

fn warn_of_generated_ids(settings: &Settings<'_>, key: &str) {
    settings.warn(
        key,
        "the server doesn't choose ids; keylane uses the topic, partition and offset, so that a repeat adds no document",
    );
}
