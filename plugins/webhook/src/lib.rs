//! The bundled `webhook` plugin: each record is one HTTP request.

use std::time::Duration;

use keylane_sdk::http::{self, HeaderName, HeaderValue, Method, Request, Uri};
use keylane_sdk::{Contract, Failure, Mode, Operation, Payload, Plugin, Record, Settings, Written, each};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Everything except RFC 3986's unreserved characters is encoded, so a comma always separates two parts.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The plugin or the connection sets these headers, so the configuration can't.
const OWN_HEADERS: &[&str] = &[
    "idempotency-key",
    "keylane-key",
    "keylane-version",
    "keylane-operation",
    "connection",
    "content-length",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

struct Webhook {
    contract: Contract,
    url: Uri,
    method: Method,
    headers: Vec<(HeaderName, HeaderValue)>,
    timeout: Duration,
}

/// No message quotes the URL or a header's value, since either may be a secret.
impl Plugin for Webhook {
    fn new(settings: &mut Settings) -> Self {
        settings.require("url", "https://example.com/events");
        let url = settings.parse("url", url).unwrap_or_default();
        let method = settings.parse("method", |text| {
            let methods = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];
            let method = methods.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(text));
            method.ok_or("must be POST, PUT, PATCH, DELETE or GET")
        });
        let timeout = settings.parse("timeout", |text| {
            let timeout =
                humantime::parse_duration(&text.to_lowercase()).ok().filter(|timeout| !timeout.is_zero());
            timeout.ok_or("must be a time with its unit, such as 10s")
        });
        let headers = (settings.pairs("headers").iter())
            .filter_map(|(name, value)| {
                header(name, value).map_err(|reason| settings.problem("headers", reason)).ok()
            })
            .collect();
        Self {
            contract: settings.contract(Mode::Every).external(url.authority().map(ToString::to_string)),
            method: method.unwrap_or(Method::POST),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            url,
            headers,
        }
    }

    fn contract(&self) -> Contract {
        self.contract.clone()
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        each(batch, |record| self.deliver(record))
    }
}

impl Webhook {
    fn deliver(&self, record: &Record) -> Result<(), Failure> {
        let mut request = Request::builder()
            .method(&self.method)
            .uri(&self.url)
            .header("idempotency-key", &record.token)
            .header("keylane-key", encode(&record.key))
            .header("keylane-version", encode(&record.version))
            .header(
                "keylane-operation",
                if record.operation == Operation::Delete { "delete" } else { "upsert" },
            );
        let content_type = match record.value {
            Payload::Json(_) => Some(("content-type", "application/json")),
            Payload::Raw(_) => Some(("content-type", "application/octet-stream")),
            Payload::Absent => None,
        };
        for (name, value) in content_type.into_iter().chain([("user-agent", "keylane")]) {
            if self.headers.iter().all(|(given, _)| given != name) {
                request = request.header(name, value);
            }
        }
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        http::check(&http::send(request.body(record.bytes()), self.timeout)?)
    }
}

fn url(text: &str) -> Result<Uri, &'static str> {
    let has_port = |url: &Uri| url.authority().map(|authority| authority.as_str()) != url.host();
    match text.parse::<Uri>() {
        Ok(url) if url.authority().is_some_and(|authority| authority.as_str().contains('@')) => {
            Err("can't have a user and password; send them as `headers: { Authorization: Basic … }`")
        }
        Ok(url) if has_port(&url) && url.port_u16().is_none() => {
            Err("has a port that is not a number up to 65535")
        }
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) && url.host() != Some("") => Ok(url),
        _ => Err(
            "must be a URL that starts with http:// or https://, with spaces and other special characters percent-encoded",
        ),
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    match (name.parse::<HeaderName>(), value.trim().parse()) {
        (Ok(parsed), _) if OWN_HEADERS.contains(&parsed.as_str()) => {
            Err(format!("the header `{name}` is set by keylane"))
        }
        (Ok(name), Ok(value)) => Ok((name, value)),
        (Err(_), _) => Err(format!("{name:?} is not the name of a header")),
        (_, Err(_)) => {
            Err(format!("the value of the header `{name}` has a line break or a control character"))
        }
    }
}

fn encode(parts: &[String]) -> String {
    parts.iter().map(|part| utf8_percent_encode(part, ENCODED).to_string()).collect::<Vec<_>>().join(",")
}

keylane_sdk::export!(Webhook);
