//! The Redis sinks, which become the `redis` plugin. Each sink's file reads its settings into a [`Sink`].

pub mod jcustenborder;
pub mod lenses;
pub mod official;

use keylane_syntax::selector::Selector;

use crate::connectors::address;
use crate::connectors::external::add_store;
use crate::draft::{Draft, LAST_OFFSET_WINS};
use crate::settings::Settings;
use crate::source::pem_files;
use crate::yaml::{Map, Node, Text};

/// The plugin's limit, which is a century.
const MAX_TTL_SECONDS: u32 = 36_500 * 86_400;

const CONNECTIONS: &str = "keylane manages its own connections, and retries until an outage ends";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Written by HSET, which keeps the fields that a record lacks.
    Hash,
    String,
}

struct Sink {
    url: Text,
    /// The Redis key, with selectors in braces.
    name: String,
    key: Vec<Selector>,
    kind: Kind,
    ttl_seconds: Option<u32>,
    deletes: bool,
}

impl Sink {
    fn translate(self, settings: &Settings<'_>, draft: &mut Draft) {
        draft.identity = Some(format!("A record sets the Redis key in `name`. {LAST_OFFSET_WINS}"));
        draft.ignores_deletes = !self.deletes;
        draft.keeps_envelopes = true;
        let mut config = Map::of("url", self.url)
            .with("name", self.name)
            .with("key", Node::list(&self.key))
            .with("version", Node::list(["offset"]))
            .with("type", if self.kind == Kind::Hash { "hash" } else { "string" });
        config.set_some("write", (self.kind == Kind::Hash).then_some("merge"));
        config.set_some("ttl", self.ttl_seconds.map(|seconds| format!("{}s", seconds.min(MAX_TTL_SECONDS))));
        draft.plugin = Map::of("use", "redis").with("config", config);
        add_store(settings, draft);
        settings.assume(
            "keylane may run Lua scripts, and keep a small key `keylane:fence:…` beside each key that it writes",
        );
    }
}

/// A cluster has no `database`.
fn url(uses_tls: bool, nodes: Text, database: Option<Text>) -> Text {
    let path = database.map(|database| Text::from("/").then(database)).unwrap_or_default();
    Text::from(if uses_tls { "rediss://" } else { "redis://" }).then(nodes).then(path)
}

/// A host and a port that are two settings.
fn node(section: &Settings<'_>, host_key: &str, port_key: &str) -> Text {
    let host = section.raw(host_key).unwrap_or_else(|| "localhost".into());
    address::host(section, host_key, &host)
        .then(":")
        .then(address::port(section, port_key).unwrap_or_else(|| "6379".into()))
}

fn password(section: &Settings<'_>, draft: &mut Draft) {
    draft.redis.set_some("password", section.secret("password", "REDIS_PASSWORD"));
}

/// `section` has the `ssl.*` settings.
fn keystores(section: &Settings<'_>, uses_tls: bool, draft: &mut Draft) {
    if !uses_tls {
        return section.unneeded(&["ssl.*"], "the connection has no TLS");
    }
    for (key, pem) in pem_files(section, "REDIS") {
        draft.redis.set(key, pem);
    }
}

/// For a sink that stores the value as it was sent.
fn require_bytes(settings: &Settings<'_>, draft: &Draft) {
    if !draft.is_raw {
        settings.refuse(
            "value.converter",
            "the sink stores only text or bytes as a string, which needs StringConverter or ByteArrayConverter",
        );
    }
}

fn require_utf8(section: &Settings<'_>) {
    section.only("charset", "UTF-8", "keylane writes text as UTF-8");
}
