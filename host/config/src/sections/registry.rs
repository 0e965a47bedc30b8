//! `source.schema_registry`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_tls::{Certificates, PrivateKey, Tls};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::tls;
use crate::reader::Cursor;
use crate::syntax::{List, One, Syntax, Text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegistrySection {
    /// The registry's URL, or several URLs that are tried in order.
    #[serde(with = "List::<Urls>")]
    url: Vec<Vec<Url>>,
    /// The user name for basic authentication.
    #[serde(with = "One::<Text>")]
    username: Option<String>,
    /// The password for basic authentication.
    #[serde(with = "One::<Text>")]
    password: Option<String>,
    /// A bearer token, in place of a user name and password.
    #[serde(with = "One::<BearerToken>")]
    token: Option<String>,
    /// Certificate authorities to trust in addition to the system's, as PEM text: `${file:ca.pem}`.
    #[serde(with = "One::<Certificates>")]
    ca: Option<Certificates>,
    /// The client's certificate, as PEM text.
    #[serde(with = "One::<Certificates>")]
    certificate: Option<Certificates>,
    /// The client's private key, as unencrypted PEM text.
    #[serde(with = "One::<PrivateKey>")]
    key: Option<PrivateKey>,
}

/// This type has no `Debug`, since it holds credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct RegistryAddress {
    /// At least one URL. None of them has credentials.
    pub urls: Vec<Url>,
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
    pub tls: Tls,
}

impl RegistrySection {
    pub fn build(self, section: &Cursor<'_>) -> Option<RegistryAddress> {
        section.require("url", "http://localhost:8081");
        let mut urls = self.url.concat();

        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let with_credentials = urls.iter().find(|url| !url.username().is_empty());
        let username = self.username.or(with_credentials.map(|url| decode(url.username())));
        let password = self.password.or(with_credentials.and_then(Url::password).map(decode));
        if password.is_some() && username.is_none() {
            section.require("username", "keylane");
        }
        if self.token.is_some() && username.is_some() {
            section.child("token").reject("set either a token, or a username and password, but not both");
        }
        let authorization = match username {
            Some(name) => Some(format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{name}:{}", password.unwrap_or_default()))
            )),
            None => self.token.map(|token| format!("Bearer {token}")),
        };
        for url in &mut urls {
            // These fail only for a URL with no host, and an HTTP URL always has one.
            let _ = url.set_username("");
            let _ = url.set_password(None);
        }

        let tls = tls::build(section, self.ca, self.certificate, self.key);
        (!urls.is_empty()).then_some(RegistryAddress { urls, authorization, tls })
    }
}

/// One URL, or several with commas between them, as in Kafka Connect.
struct Urls;

impl Syntax for Urls {
    type Value = Vec<Url>;

    fn parse(text: &str) -> Result<Vec<Url>, String> {
        let parse = |text: &str| {
            let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
            // An unescaped /, ? or # in a password ends the authority early. Logs would then show the rest of it.
            (!url.path().contains('@') && url.query().or(url.fragment()).is_none()).then_some(url)
        };
        text.split(',').map(parse).collect::<Option<_>>().ok_or_else(|| {
            "expected a URL such as http://host:8081 or https://host. Put credentials in `username` and `password`".into()
        })
    }
}

struct BearerToken;

impl Syntax for BearerToken {
    type Value = String;

    fn parse(text: &str) -> Result<String, String> {
        match text.trim() {
            token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.to_owned()),
            _ => Err("expected a token of printable ASCII characters, with no spaces".into()),
        }
    }
}
