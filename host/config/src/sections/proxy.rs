//! `http.proxy`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_wasm::Proxy;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::reader::Cursor;
use crate::syntax::{One, Syntax, Text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProxySection {
    /// The proxy, as `http://host:port`. It may have a percent-encoded user and password.
    #[serde(with = "One::<ProxyUrl>")]
    url: Option<Url>,
    /// The user name for basic authentication.
    #[serde(with = "One::<Text>")]
    username: Option<String>,
    /// The password for basic authentication.
    #[serde(with = "One::<Text>")]
    password: Option<String>,
}

impl ProxySection {
    pub fn build(self, section: &Cursor<'_>) -> Option<Proxy> {
        section.require("url", "http://proxy.example.com:3128");
        let url = self.url?;
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let username = self.username.or(Some(url.username()).filter(|name| !name.is_empty()).map(decode));
        let password = self.password.or(url.password().map(decode));
        if password.is_some() && username.is_none() {
            section.require("username", "keylane");
        }
        let pair = username.map(|name| format!("{name}:{}", password.unwrap_or_default()));
        Some(Proxy {
            server: format!("{}:{}", url.host_str()?, url.port_or_known_default()?),
            authorization: pair.map(|pair| format!("Basic {}", BASE64_STANDARD.encode(pair))),
        })
    }
}

struct ProxyUrl;

impl Syntax for ProxyUrl {
    type Value = Url;

    fn parse(text: &str) -> Result<Url, String> {
        // An unescaped /, ? or # in a password ends the authority early. Logs would then show the start of it as a port.
        let is_bare = |url: &Url| url.path() == "/" && url.query().or(url.fragment()).is_none();
        Url::parse(text.trim()).ok().filter(|url| url.scheme() == "http" && is_bare(url)).ok_or_else(|| {
            "expected http://host:port, also for requests that use HTTPS. Put a password that has special characters \
             in `password`"
                .into()
        })
    }
}
