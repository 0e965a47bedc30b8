//! The section `redis`.

use keylane_tls::{Certificates, PrivateKey};
use keylane_wasm::{RedisCredentials, RedisSettings};
use schemars::JsonSchema;
use serde::Deserialize;

use super::tls;
use crate::reader::Cursor;
use crate::syntax::{One, Text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RedisSection {
    /// The ACL user, in place of one in the URL.
    #[serde(with = "One::<Text>")]
    username: Option<String>,
    /// The password, in place of one in the URL.
    #[serde(with = "One::<Text>")]
    password: Option<String>,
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

impl RedisSection {
    pub fn build(self, section: &Cursor<'_>) -> RedisSettings {
        let bytes = |text: Option<String>| text.filter(|text| !text.is_empty()).map(String::into_bytes);
        RedisSettings {
            credentials: RedisCredentials { username: bytes(self.username), password: bytes(self.password) },
            tls: tls::build(section, self.ca, self.certificate, self.key),
        }
    }
}
