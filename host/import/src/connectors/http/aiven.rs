//! Aiven's HTTP sink.

use super::request::Request;
use super::{STATUSES, Sink, batch, oauth, tls};
use crate::connectors::Connector;
use crate::draft::{Draft, Target};
use crate::settings::Settings;

pub const CONNECTOR: Connector = Connector {
    classes: &["io.aiven.kafka.connect.http.HttpSinkConnector"],
    target: Target::Documents,
    read,
};

const DEFAULT_BATCH: u32 = 500;

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let mut request = Request::new(settings, draft, None);
    let url = request.url("http.url");
    request.read_headers("http.headers.additional", ',', false);
    let authorization =
        settings.choice("http.authorization.type", &["none", "static", "oauth2"].map(|name| (name, name)));
    let mut header = |key: &str, name: &str| {
        if let Some(value) = settings.raw(key) {
            request.header(key, name, &value, false);
        }
    };
    header("http.headers.content.type", "Content-Type");
    if authorization == "static" {
        settings.require("http.headers.authorization");
        header("http.headers.authorization", "Authorization");
    }
    let Request { headers, basic_auth, .. } = request;
    if authorization == "oauth2" {
        read_oauth(&settings.section("oauth2"), draft);
    }
    settings
        .unneeded(&["http.headers.authorization", "oauth2.*"], "`http.authorization.type` doesn't use these");

    let batch = settings.flag("batching.enabled", false).then(|| {
        let size = settings.number("batch.max.size").unwrap_or(DEFAULT_BATCH);
        let frame = [("batch.prefix", ""), ("batch.separator", "\n"), ("batch.suffix", "\n")]
            .map(|(key, default)| settings.text_or_empty(key).unwrap_or_else(|| default.into()));
        batch(settings, draft, size, frame.each_ref().map(String::as_str))
    });
    let batch = batch.flatten();
    settings.unneeded(&["batch.*"], "`batching.enabled` is false");
    settings.unneeded(&["max.retries", "retry.backoff.ms", "kafka.retry.backoff.ms"], STATUSES);
    if settings.choice("decimal.format", &[("NUMERIC", false), ("BASE64", true)]) {
        settings.refuse("decimal.format", "keylane sends a decimal as a number, and not as base64");
    }
    if settings.flag("http.ssl.trust.all.certs", false) {
        settings.warn(
            "http.ssl.trust.all.certs",
            "keylane always checks the certificate; put its CA in `http.ca`",
        );
    }
    tls(&settings.section("http"), draft);
    settings.assume("A tombstone is skipped. The connector would fail on one");

    let timeout_ms = settings.number("http.timeout").map(|seconds| seconds.saturating_mul(1_000));
    Sink { url, method: "POST", headers, basic_auth, timeout_ms, batch, ..Sink::default() }
        .translate(settings, draft);
}

fn read_oauth(section: &Settings<'_>, draft: &mut Draft) {
    for (key, usual) in [
        ("grant.type", "client_credentials"),
        ("request.grant.type.property", "grant_type"),
        ("request.client.id.property", "client_id"),
        ("request.client.secret.property", "client_secret"),
    ] {
        section.only(
            key,
            usual,
            "keylane asks for a token with OAuth's standard form for client credentials",
        );
    }
    let credentials = section.choice("client.authorization.mode", &[("header", "header"), ("url", "body")]);
    let oauth = oauth(section, "access.token.url", "response.token.property", None);
    draft.http.set("oauth", oauth.with("credentials", credentials));
}
