//! The setting `headers`.

use keylane_parts::template::Template;
use keylane_sdk::http::{HeaderName, HeaderValue};
use keylane_sdk::{Contract, Record, Settings};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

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

/// Bytes outside ASCII are always encoded. With `%` encoded too, two values never give the same header.
const ENCODED: &AsciiSet = &CONTROLS.add(b'%');

/// A receiver would trim the spaces around a value.
const ENCODED_WITH_SPACES: &AsciiSet = &ENCODED.add(b' ');

#[derive(Clone, Default)]
pub struct Headers(Vec<(HeaderName, Template)>);

impl Headers {
    /// `None` if the setting is absent.
    pub fn read(settings: &mut Settings, contract: &mut Contract) -> Option<Self> {
        let is_given = settings.has("headers");
        let pairs = settings.pairs("headers");
        let headers = pairs.iter().filter_map(|(name, value)| {
            parse(name, value, contract).map_err(|reason| settings.problem("headers", reason)).ok()
        });
        Some(Self(headers.collect())).filter(|_| is_given)
    }

    /// Returns false if there is an `Authorization` header already.
    pub fn add_authorization(&mut self, value: &str) -> bool {
        let name = HeaderName::from_static("authorization");
        let is_new = self.0.iter().all(|(given, _)| *given != name);
        self.0.push((name, Template { start: value.to_owned(), fields: Vec::new() }));
        is_new
    }

    pub fn fill(&self, record: &Record) -> Result<Vec<(HeaderName, String)>, String> {
        let encode = |value: &[u8], _: &str| {
            let encoded = if value.trim_ascii() == value { ENCODED } else { ENCODED_WITH_SPACES };
            Ok(percent_encode(value, encoded).to_string())
        };
        let fill = |(name, template): &(HeaderName, Template)| {
            let value =
                template.fill(record, encode).map_err(|error| format!("the header `{name}` {error}"))?;
            Ok((name.clone(), value))
        };
        self.0.iter().map(fill).collect()
    }
}

fn parse(name: &str, value: &str, contract: &mut Contract) -> Result<(HeaderName, Template), String> {
    let template = Template::parse(value.trim(), contract);
    match (name.parse::<HeaderName>(), template.sample().parse::<HeaderValue>()) {
        (Ok(parsed), _) if OWN_HEADERS.contains(&parsed.as_str()) => {
            Err(format!("the header `{name}` is set by keylane"))
        }
        (Ok(name), Ok(_)) => Ok((name, template)),
        (Err(_), _) => Err(format!("{name:?} is not the name of a header")),
        (_, Err(_)) => {
            Err(format!("the value of the header `{name}` has a line break or a control character"))
        }
    }
}

#[cfg(test)]
mod tests {
    use keylane_parts::fixtures::{contract, record};

    use super::*;

    #[test]
    fn a_value_stays_inside_its_header() {
        let headers = Headers(vec![parse("X-A", "{value.x}", &mut contract()).unwrap()]);
        for (value, sent) in [
            ("a b/c:d", "a b/c:d"),
            ("a\r\nHost: é%", "a%0D%0AHost: %C3%A9%25"),
            (" a b", "%20a%20b"),
            ("", ""),
        ] {
            assert_eq!(headers.fill(&record(Some(value.into()))).unwrap()[0].1, sent);
        }
        assert_eq!(
            headers.fill(&record(None)).unwrap_err(),
            "the header `x-a` needs `value.x`, but the record doesn't have it"
        );
    }
}
