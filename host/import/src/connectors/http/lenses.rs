//! The HTTP sink of Lenses' Stream Reactor.

use super::request::{Placeholders, Request};
use super::{METHODS, STATUSES, Sink, oauth, tls};
use crate::connectors::Connector;
use crate::draft::{Draft, Target};
use crate::settings::Settings;

pub const CONNECTOR: Connector = Connector {
    classes: &["io.lenses.streamreactor.connect.http.sink.HttpSinkConnector"],
    target: Target::Documents,
    read,
};

/// The sink's other names, such as `timestamp`, give another text than the selector of that name.
const PLACEHOLDERS: Placeholders = Placeholders {
    open: "{{",
    close: "}}",
    selector: |name| name.parse().ok().filter(|_| name != "timestamp" && !name.starts_with("source")),
};

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let section = settings.section("connect.http");
    section
        .refuse_if_set(&["config"], "this is the form of older versions; write each part as its own setting");
    let mut request = Request::new(&section, draft, Some(PLACEHOLDERS));
    let url = request.url("endpoint");
    request.read_headers("request.headers", ',', false);
    let Request { headers, mut basic_auth, key, .. } = request;

    let content = section.required("request.content");
    if content.is_some_and(|content| content.replace(' ', "") != "{{value}}") || !draft.is_raw {
        section.refuse(
            "request.content",
            "keylane has no templates for the body; it sends what `{{value}}` gives with the StringConverter",
        );
    }
    section.only("batch.count", "1", "with `{{value}}` as the content, a request has one record");
    section.only("json.tidy", "false", "keylane sends the body unchanged");
    section.only("null.payload.handler", "error", "keylane sends no text in place of a tombstone");
    settings.assume("A tombstone is skipped. The connector would fail on one");

    match section.choice("authentication.type", &["none", "basic", "oauth2"].map(|name| (name, name))) {
        "basic" => basic_auth = super::basic_auth(&section.section("authentication.basic"), "username"),
        "oauth2" => {
            let section = section.section("authentication.oauth2");
            section.refuse_if_set(&["client.headers"], "keylane adds no headers to the request for a token");
            draft.http.set("oauth", oauth(&section, "token.url", "token.property", Some("any")));
        }
        _ => {}
    }
    section.unneeded(&["authentication.*"], "`connect.http.authentication.type` doesn't use these");
    section.unneeded(&["retries.*", "retry.*", "error.threshold", "connection.timeout.ms"], STATUSES);
    section.unneeded(
        &["batch.size", "time.interval", "upload.sync.period", "max.queue.*"],
        "each record is sent at once",
    );
    settings.warn_if_set(&["connect.reporting.*"], "keylane writes no responses to topics");
    tls(settings, draft);

    let method = section.choice("method", METHODS);
    Sink { url, method, headers, basic_auth, key, ..Sink::default() }.translate(settings, draft);
}
