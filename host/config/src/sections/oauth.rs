//! `http.oauth`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_wasm::OAuth;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::reader::{Cursor, Entries};
use crate::syntax::{List, One, Printable, Syntax, Text};

/// Everything except RFC 3986's unreserved characters.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The fields of the request that other keys set.
const OWN_PARAMETERS: &[&str] = &["client_id", "client_secret", "scope", "audience"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OAuthSection {
    /// Where to ask for a token, with the client credentials grant.
    #[serde(with = "One::<TokenUrl>")]
    token_url: Option<Url>,
    /// The client's id.
    #[serde(with = "One::<Text>")]
    client_id: String,
    /// The client's secret.
    #[serde(with = "One::<Text>")]
    client_secret: String,
    /// The scopes to ask for, as a list or with spaces between them.
    #[serde(with = "List::<Text>")]
    scope: Vec<String>,
    /// The API that the token is for, if the token endpoint asks for that.
    #[serde(with = "One::<Text>")]
    audience: String,
    /// More fields for the request, such as `resource`.
    parameters: Entries<String>,
    /// Where the id and the secret go: in a Basic `header`, which is the default, or in the `body`.
    credentials: Credentials,
    /// The servers that get the token, as `host` or `host:port`. It is needed only if the plugin calls several.
    #[serde(with = "List::<Printable>")]
    hosts: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Credentials {
    #[default]
    Header,
    Body,
}

impl OAuthSection {
    pub fn build(self, section: &Cursor<'_>) -> Option<OAuth> {
        section.require("token_url", "https://login.example.com/oauth/token");
        section.require("client_id", "keylane");
        section.require("client_secret", "${CLIENT_SECRET}");
        let mut fields = section.child("parameters").check_entries(self.parameters, |name, value| {
            match OWN_PARAMETERS.contains(&name) {
                true => Err(format!("set it as `http.oauth.{name}`")),
                false => Ok((name.to_owned(), value)),
            }
        });
        if fields.iter().all(|(name, _)| name != "grant_type") {
            fields.insert(0, ("grant_type".into(), "client_credentials".into()));
        }
        let optional = [("scope", self.scope.join(" ")), ("audience", self.audience)];
        fields.extend(
            optional
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(name, value)| (name.into(), value)),
        );

        let encode = |text: &str| utf8_percent_encode(text, ENCODED).to_string();
        // RFC 6749 has both parts encoded before they are joined.
        let pair = format!("{}:{}", encode(&self.client_id), encode(&self.client_secret));
        let authorization = (self.credentials == Credentials::Header)
            .then(|| format!("Basic {}", BASE64_STANDARD.encode(pair)));
        if self.credentials == Credentials::Body {
            fields
                .extend([("client_id".into(), self.client_id), ("client_secret".into(), self.client_secret)]);
        }
        let form = fields.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
        Some(OAuth {
            token_url: self.token_url?.into(),
            authorization,
            form: Vec::from_iter(form).join("&"),
            hosts: self.hosts,
        })
    }
}

struct TokenUrl;

impl Syntax for TokenUrl {
    type Value = Url;

    fn parse(text: &str) -> Result<Url, String> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        // An unescaped /, ? or # in a password ends the authority early, and the user would be taken for the host.
        url.filter(|_| !text.contains('@')).ok_or_else(|| {
            "expected a URL that starts with https:// or http://, with no `@`. Put credentials in `client_id` and \
             `client_secret`"
                .into()
        })
    }
}
