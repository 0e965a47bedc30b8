//! `source.schema_registry`: a URL, or a mapping with one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_wasm::Tls;
use percent_encoding::percent_decode_str;
use url::Url;

use super::section::Section;
use super::{any_text, read_tls};

/// It has no `Debug`, since it holds credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct RegistryAddress {
    /// At least one, without credentials.
    pub urls: Vec<Url>,
    /// The value of that header.
    pub authorization: Option<String>,
    pub tls: Tls,
}

impl RegistryAddress {
    pub(super) fn read(source: &mut Section<'_>) -> Option<Self> {
        let is_set = source.line_of("schema_registry").is_some();
        let mut section = source.section_or("schema_registry", "url");
        if !is_set {
            return None;
        }
        let mut urls = section.require("url", "http://localhost:8081").list("url", urls).concat();
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = urls.iter().find(|url| !url.username().is_empty());
        let username = section.parse("username", any_text).or(in_url.map(|url| decoded(url.username())));
        let password = section.parse("password", any_text).or(in_url.and_then(Url::password).map(decoded));
        if password.is_some() && username.is_none() {
            section.require("username", "keylane");
        }
        let basic =
            username.map(|name| BASE64_STANDARD.encode(format!("{name}:{}", password.unwrap_or_default())));
        let bearer = section.parse("token", |token| match token.trim() {
            _ if basic.is_some() => Err("give a token, or a username and password, and not both"),
            token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(format!("Bearer {token}")),
            _ => Err("a token is one word of ASCII"),
        });
        for url in &mut urls {
            let _ = (url.set_username(""), url.set_password(None));
        }
        let (authorization, tls) =
            (bearer.or(basic.map(|basic| format!("Basic {basic}"))), read_tls(section));
        (!urls.is_empty()).then_some(Self { urls, authorization, tls })
    }
}

/// Kafka Connect lists several with commas.
fn urls(text: &str) -> Result<Vec<Url>, &'static str> {
    let url = |text: &str| {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        // An unescaped character in a password ends the authority early, and the rest would then be shown.
        (!url.path().contains('@') && url.query().or(url.fragment()).is_none()).then_some(url)
    };
    let urls: Option<_> = text.split(',').map(url).collect();
    urls.ok_or("write http://host:8081 or https://host, and any credentials as `username` and `password`")
}
