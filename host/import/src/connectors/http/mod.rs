//! The HTTP sinks, which become the `webhook` plugin. Each sink's file reads its settings into a [`Sink`].

pub mod aiven;
pub mod confluent;
pub mod lenses;
pub mod request;

use keylane_syntax::selector::Selector;

use crate::connectors::address;
use crate::connectors::external::{add_store, duration, warn_of_logical_types};
use crate::draft::Draft;
use crate::settings::Settings;
use crate::source::pem_files;
use crate::yaml::{Map, Node, Text};

/// The most that the plugin puts in one request.
const MAX_BATCH: u32 = 4_096;

const DEFAULT_TIMEOUT_MS: u32 = 30_000;

/// Twice this is the longest `limits.call_timeout`.
const MAX_TIMEOUT_MS: u32 = 1_800_000;

const METHODS: &[(&str, &str)] =
    &[("POST", "POST"), ("PUT", "PUT"), ("PATCH", "PATCH"), ("DELETE", "DELETE"), ("GET", "GET")];

const STATUSES: &str =
    "keylane repeats a call until an outage ends, and holds a record that the server rejects; see `statuses`";

#[derive(Default)]
struct Sink {
    url: Text,
    method: &'static str,
    headers: Map,
    basic_auth: Map,
    timeout_ms: Option<u32>,
    batch: Option<Map>,
    /// Where a tombstone is sent. With `None`, it is skipped.
    delete_url: Option<Text>,
    /// The record's key, if a request reads it. Other records may have none.
    key: Option<Selector>,
}

impl Sink {
    fn translate(self, settings: &Settings<'_>, draft: &mut Draft) {
        let key = match &self.key {
            Some(key) => Node::list([key]),
            None => Node::list(["topic", "partition"]),
        };
        draft.identity = Some(match self.key {
            Some(_) => "Each message is sent, and the messages of one key are sent in the order of their offsets".into(),
            None => "Each message is sent, in the order of its partition's offsets. So a request has at most one record \
                     of each partition, and a held record makes its partition wait. If every message has a Kafka key, \
                     `key: [key]` is faster"
                .into(),
        });
        warn_of_logical_types(settings, draft);
        let media_type = match self.batch.as_ref().and_then(|batch| batch.get("format")) {
            Some(format) => (*format == Node::from("lines")).then_some("application/x-ndjson"),
            None => draft.is_raw.then_some("application/octet-stream"),
        };
        if let Some(media_type) = media_type.filter(|_| !self.headers.has_in_any_case("Content-Type")) {
            settings.assume(&format!(
                "The server accepts `{media_type}`. If not, add a Content-Type to `headers`"
            ));
        }
        let timeout = self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS).clamp(100, MAX_TIMEOUT_MS);
        draft.limits.set("call_timeout", duration(2 * timeout));
        draft.ignores_deletes = self.delete_url.is_none();
        draft.keeps_envelopes = true;

        let mut config = Map::of("url", self.url)
            .with("method", self.method)
            .with("headers", self.headers)
            .with("basic_auth", self.basic_auth)
            .with("timeout", duration(timeout))
            .with("key", key)
            .with("version", Node::list(["offset"]));
        config.set_some("delete", self.delete_url.map(|url| Map::of("url", url)));
        config.set_some("batch", self.batch);
        draft.plugin = Map::of("use", "webhook").with("config", config);
        add_store(settings, draft);
    }
}

/// The plugin's `batch` for a body of records between this prefix and suffix, with this separator.
fn batch(settings: &Settings<'_>, draft: &Draft, size: u32, frame: [&str; 3]) -> Option<Map> {
    let [prefix, separator, suffix] = frame;
    let framed = |format: &str, separator: &str| {
        Map::of("format", format).with("prefix", prefix).with("separator", separator).with("suffix", suffix)
    };
    let compact = frame.map(|text| text.replace("\\n", "").replace(char::is_whitespace, ""));
    let (batch, size) = match compact.each_ref().map(String::as_str) {
        ["", "", ""] => (Map::of("format", "lines"), size),
        ["[", ",", "]"] => (Map::of("format", "array"), size),
        _ if separator.is_empty() || frame.concat().contains('\\') => {
            settings.refuse(
                "batch.separator",
                "a batch with a prefix or a suffix needs a separator, and none of the three may have a backslash",
            );
            return None;
        }
        _ if !draft.is_raw => (framed("array", separator), size),
        // The plugin would hold a text that has the separator in it.
        _ => {
            settings.warn(
                "batch.max.size",
                "each record is a batch of one, since its text may have the separator",
            );
            if prefix.is_empty() && suffix.is_empty() {
                return None;
            }
            (framed("lines", ""), 1)
        }
    };
    let size = Node::Number(size.clamp(1, MAX_BATCH));
    Some(batch.with("item", "value").with("max_records", size).with("linger", "0s"))
}

pub fn basic_auth(section: &Settings<'_>, user_key: &str) -> Map {
    section.require(user_key);
    Map::of("username", section.template(user_key).unwrap_or_default())
        .with("password", section.secret("password", "HTTP_PASSWORD").unwrap_or_default())
}

/// `section` has `client.id` and `client.secret`.
fn oauth(section: &Settings<'_>, url_key: &str, token_key: &str, default_scope: Option<&str>) -> Map {
    [url_key, "client.id", "client.secret"].into_iter().for_each(|key| section.require(key));
    section.only(token_key, "access_token", "keylane reads the token from `access_token`");
    let mut oauth = Map::of("token_url", request::plain_url(section, url_key));
    oauth.set_some("client_id", section.template("client.id"));
    oauth.set_some("client_secret", section.secret("client.secret", "OAUTH_CLIENT_SECRET"));
    oauth.set_some("scope", section.template("client.scope").or(default_scope.map(Text::from)));
    oauth
}

/// `section` has `host`, `port` and `password`.
pub fn proxy(section: &Settings<'_>, user_key: &str, draft: &mut Draft) {
    if let Some(host) = section.raw("host") {
        let host = address::host(section, "host", host.trim_start_matches("http://").trim_end_matches('/'));
        let port =
            address::port(section, "port").map_or_else(Text::default, |port| Text::from(":").then(port));
        let mut proxy = Map::of("url", Text::from("http://").then(host).then(port));
        proxy.set_some("username", section.template(user_key));
        proxy.set_some("password", section.secret("password", "PROXY_PASSWORD"));
        draft.http.set("proxy", proxy);
    }
    section.unneeded(&["*"], "there is no proxy");
}

pub fn tls(section: &Settings<'_>, draft: &mut Draft) {
    for (key, pem) in pem_files(section, "HTTP") {
        draft.http.set(key, pem);
    }
}
