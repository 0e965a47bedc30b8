//! The section `http`.

use keylane_tls::{Certificates, PrivateKey, Tls};
use schemars::JsonSchema;
use serde::Deserialize;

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
}

impl HttpSection {
    pub fn build(self, section: &Cursor<'_>) -> Tls {
        tls::build(section, self.ca, self.certificate, self.key)
    }
}
