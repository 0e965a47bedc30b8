//! Where a record goes, and how the answer is read. Deletes may have a route of their own.

use std::time::Duration;

use keylane_sdk::http::{self, HeaderName, Method, Request, Response};
use keylane_sdk::{Contract, Failure, Operation, Payload, Record, Settings};
use percent_encoding::utf8_percent_encode;

use crate::headers::Headers;
use crate::statuses::Statuses;
use crate::url::{ENCODED, Url};

pub struct Route {
    pub method: Method,
    pub url: Url,
    pub headers: Headers,
    pub statuses: Statuses,
}

/// A route's URL and headers, filled in from one record.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    url: String,
    headers: Vec<(HeaderName, String)>,
}

/// A request's body, and the headers that describe it.
pub struct Content<'a> {
    pub headers: &'a [(&'static str, &'a str)],
    pub media_type: Option<&'static str>,
    pub body: &'a [u8],
}

impl Route {
    pub fn read(settings: &mut Settings, contract: &mut Contract) -> Self {
        settings.require("url", "https://example.com/events");
        Self {
            url: settings.parse("url", |text| Url::parse(text, contract)).unwrap_or_default(),
            method: settings.parse("method", method).unwrap_or(Method::POST),
            headers: Headers::read(settings, contract).unwrap_or_default(),
            statuses: Statuses::read(settings),
        }
    }

    /// Reads the mapping `delete`, whose defaults come from this route.
    pub fn read_for_deletes(&self, settings: &mut Settings, contract: &mut Contract) -> Self {
        Self {
            url: settings.parse("url", |text| Url::parse(text, contract)).unwrap_or_else(|| self.url.clone()),
            method: settings.parse("method", method).unwrap_or(Method::DELETE),
            headers: Headers::read(settings, contract).unwrap_or_else(|| self.headers.clone()),
            statuses: Statuses::read(settings).for_deletes(&self.statuses),
        }
    }

    pub fn address(&self, record: &Record) -> Result<Address, String> {
        Ok(Address { url: self.url.fill(record)?, headers: self.headers.fill(record)? })
    }

    /// Sends one record, with its bare value as the body.
    pub fn deliver(&self, record: &Record, timeout: Duration) -> Result<(), Failure> {
        let key = encode(&record.key);
        let version = encode(&record.version);
        let headers = [
            ("idempotency-key", record.token.as_str()),
            ("keylane-key", key.as_str()),
            ("keylane-version", version.as_str()),
            ("keylane-operation", operation_name(record)),
        ];
        let media_type = match record.value {
            Payload::Json(_) => Some("application/json"),
            Payload::Raw(_) => Some("application/octet-stream"),
            Payload::Absent => None,
        };
        let content = Content { headers: &headers, media_type, body: record.bytes() };
        self.statuses.check(&self.send(&self.address(record)?, content, timeout)?)
    }

    pub fn send(
        &self,
        address: &Address,
        content: Content<'_>,
        timeout: Duration,
    ) -> Result<Response<Vec<u8>>, Failure> {
        let content_type = content.media_type.map(|media_type| ("content-type", media_type));
        let defaults = content_type.into_iter().chain([("user-agent", "keylane")]);
        let defaults = defaults.filter(|(name, _)| address.headers.iter().all(|(given, _)| given != name));
        let mut request = Request::builder().method(&self.method).uri(&address.url);
        for (name, value) in content.headers.iter().copied().chain(defaults) {
            request = request.header(name, value);
        }
        for (name, value) in &address.headers {
            request = request.header(name, value);
        }
        http::send_in_stages(request.body(content.body), timeout)
    }
}

pub fn operation_name(record: &Record) -> &'static str {
    if record.operation == Operation::Delete { "delete" } else { "upsert" }
}

fn method(text: &str) -> Result<Method, &'static str> {
    let methods = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];
    let method = methods.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(text));
    method.ok_or("must be POST, PUT, PATCH, DELETE or GET")
}

/// A comma in a part is encoded, so a comma always separates two parts.
fn encode(parts: &[String]) -> String {
    parts.iter().map(|part| utf8_percent_encode(part, ENCODED).to_string()).collect::<Vec<_>>().join(",")
}
