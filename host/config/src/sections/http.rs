//! The section `http`.

use keylane_tls::{Certificates, PrivateKey};
use keylane_wasm::HttpSettings;
use schemars::JsonSchema;
use serde::Deserialize;

use super::oauth::OAuthSection;
use super::proxy::ProxySection;
use super::tls;
use crate::reader::Cursor;
use crate::syntax::One;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HttpSection {
    /// Certificate authorities to trust in addition to the system's, as PEM text: `${file:ca.pem}`.
    #[serde(with = "One::<Certificates>")]
    ca: Option<Certificates>,
    /// The client's certificate, as PEM text.
    #[serde(with = "One::<Certificates>")]
    certificate: Option<Certificates>,
    /// The client's private key, as unencrypted PEM text.
    #[serde(with = "One::<PrivateKey>")]
    key: Option<PrivateKey>,
    /// The proxy for all requests: a URL, or a mapping with `url` and credentials.
    proxy: Option<ProxySection>,
    /// Gets a token by OAuth's client credentials grant, and adds it to the requests.
    oauth: Option<OAuthSection>,
}

impl HttpSection {
    pub fn build(self, section: &Cursor<'_>) -> HttpSettings {
        HttpSettings {
            tls: tls::build(section, self.ca, self.certificate, self.key),
            proxy: self.proxy.and_then(|proxy| proxy.build(&section.child("proxy"))),
            oauth: self.oauth.and_then(|oauth| oauth.build(&section.child("oauth"))),
        }
    }
}
