//! Confluent's HTTP sink.

use keylane_syntax::selector::Selector;

use super::request::{Placeholders, Request};
use super::{METHODS, STATUSES, Sink, basic_auth, batch, oauth, proxy, tls};
use crate::connectors::Connector;
use crate::connectors::external::tolerate;
use crate::draft::{Draft, Target};
use crate::settings::Settings;
use crate::yaml::{Map, Text};

pub const CONNECTOR: Connector =
    Connector { classes: &["io.confluent.connect.http.HttpSinkConnector"], target: Target::Documents, read };

const PLACEHOLDERS: Placeholders = Placeholders {
    open: "${",
    close: "}",
    selector: |name| {
        if matches!(name, "key" | "topic") { name.parse().ok() } else { format!("value.{name}").parse().ok() }
    },
};

#[derive(Clone, Copy)]
enum Authentication {
    None,
    Basic,
    OAuth,
}

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let mut request = Request::new(settings, draft, Some(PLACEHOLDERS));
    let url = request.url("http.api.url");
    let separator = settings.text("header.separator").unwrap_or_else(|| "|".into());
    let separator = separator.parse().unwrap_or_else(|_| {
        settings.refuse("header.separator", "expected one character");
        '|'
    });
    request.read_headers("headers", separator, false);
    request.read_headers("sensitive.headers", separator, true);
    let Request { headers, basic_auth, key, .. } = request;
    let mut sink = Sink {
        url,
        method: settings.choice("request.method", METHODS),
        headers,
        basic_auth,
        timeout_ms: settings.number("http.request.timeout.ms"),
        batch: body(settings, draft),
        delete_url: None,
        key,
    };
    tombstones(settings, draft, &mut sink);
    connection(settings, draft, &mut sink);

    if settings.choice("behavior.on.error", &[("fail", false), ("ignore", true), ("log", true)]) {
        tolerate(settings, "behavior.on.error", draft);
    }
    settings.unneeded(&["max.retries", "retry.*", "http.connect.timeout.ms"], STATUSES);
    settings.warn_if_set(
        &["reporter.result.topic.name", "reporter.error.topic.name"],
        "keylane writes no responses to topics; `errors.dead_letter_topic` gets a copy of each rejected record",
    );
    settings.unneeded(&["reporter.*", "report.*"], "keylane has no reporter");
    settings
        .refuse_if_set(&["regex.patterns"], "keylane's steps change fields, and not the text of the body");
    settings.unneeded(&["regex.*"], "the body is sent unchanged");
    settings.only("json.decimal.format", "NUMERIC", "keylane sends a decimal as a number, and not as base64");
    settings.unneeded(&["deletes.send.in.order"], "keylane sends the records of a key in order");
    settings.unneeded(&["ssl.enabled"], "the URL says whether to use TLS");
    sink.translate(settings, draft);
}

fn body(settings: &Settings<'_>, draft: &Draft) -> Option<Map> {
    let is_json = settings.choice("request.body.format", &[("string", false), ("json", true)]);
    if is_json == draft.is_raw {
        settings.refuse(
            "request.body.format",
            "only `string` with the StringConverter, and `json` with a converter that reads fields, give the body that \
             keylane sends",
        );
    }
    settings.refuse_if_set(&["batch.key.pattern"], "keylane doesn't choose a batch's records by a pattern");
    let size = settings.number("batch.max.size").unwrap_or(1);
    let is_array = settings.flag("batch.json.as.array", true) && is_json;
    let [prefix, suffix] = ["batch.prefix", "batch.suffix"].map(|key| settings.text(key).unwrap_or_default());
    let separator = settings
        .text_or_empty(settings.either("batch.separator", "batch.seperator"))
        .unwrap_or_else(|| ",".into());
    let is_bare = prefix.is_empty() && suffix.is_empty();
    if is_array && !is_bare {
        settings.refuse("batch.prefix", "an array of JSON records can't also have a prefix or a suffix");
    }
    let frame = if is_array { ["[", ",", "]"] } else { [prefix.as_str(), &separator, &suffix] };
    (is_array || size > 1 || !is_bare).then(|| batch(settings, draft, size, frame))?
}

fn tombstones(settings: &Settings<'_>, draft: &Draft, sink: &mut Sink) {
    let key = "behavior.on.null.values";
    match settings.choice(key, &["ignore", "log", "fail", "delete"].map(|name| (name, name))) {
        "fail" => settings.warn(key, "keylane skips a tombstone, and doesn't stop"),
        "delete" if sink.key.is_some() => {
            settings.assume("A tombstone is a DELETE of the same URL, which already has the key");
            sink.delete_url = Some(sink.url.clone());
        }
        "delete" => {
            sink.key = draft.key.scalar();
            let Some(selector): Option<&Selector> = sink.key.as_ref() else {
                return settings.refuse(key, &draft.key.problem());
            };
            settings.assume(
                "A tombstone is a DELETE of the URL with the record's key as one more part of its path",
            );
            let url = sink.url.as_written();
            let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
            let path = Text::written(path.trim_end_matches('/')).then(format!("/{{{selector}}}"));
            sink.delete_url = Some(path.then(Text::written(query)));
        }
        _ => {}
    }
}

fn connection(settings: &Settings<'_>, draft: &mut Draft, sink: &mut Sink) {
    let kinds =
        [("NONE", Authentication::None), ("BASIC", Authentication::Basic), ("OAUTH2", Authentication::OAuth)];
    match settings.choice("auth.type", &kinds) {
        Authentication::None => {}
        Authentication::Basic => sink.basic_auth = basic_auth(&settings.section("connection"), "user"),
        Authentication::OAuth => {
            let section = settings.section("oauth2");
            section.only("jwt.enabled", "false", "keylane signs in with a client's id and secret");
            section.refuse_if_set(&["client.headers"], "keylane adds no headers to the request for a token");
            let credentials = section.choice("client.auth.mode", &[("header", "header"), ("url", "body")]);
            draft.http.set(
                "oauth",
                oauth(&section, "token.url", "token.property", Some("any")).with("credentials", credentials),
            );
        }
    }
    settings
        .unneeded(&["connection.user", "connection.password", "oauth2.*"], "`auth.type` doesn't use these");

    proxy(&settings.section("http.proxy"), "user", draft);
    tls(&settings.section("https"), draft);
    if !settings.flag("https.host.verifier.enabled", true) {
        settings.warn("https.host.verifier.enabled", "keylane always checks the server's name");
    }
}
