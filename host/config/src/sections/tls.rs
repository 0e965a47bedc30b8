//! The keys `ca`, `certificate` and `key`, which `http` and `source.schema_registry` both have.

use keylane_tls::{Certificates, Identity, PemError, PrivateKey, Tls, Trust};

use crate::reader::Cursor;
use crate::syntax::Syntax;

pub fn build(
    section: &Cursor<'_>,
    ca: Option<Certificates>,
    certificate: Option<Certificates>,
    key: Option<PrivateKey>,
) -> Tls {
    if section.child("certificate").is_set() || section.child("key").is_set() {
        section.require("certificate", "${file:client.pem}");
        section.require("key", "${file:client.key}");
    }
    let identity =
        certificate.zip(key).and_then(|(chain, key)| section.child("key").check(Identity::new(&chain, &key)));
    Tls { trust: ca.map_or(Trust::System, Trust::SystemAnd), identity, ..Tls::default() }
}

impl Syntax for Certificates {
    type Value = Self;

    fn parse(pem: &str) -> Result<Self, String> {
        // OpenSSL would skip the first certificate if its first line were indented.
        Self::from_pem(pem.trim_start().as_bytes()).map_err(with_advice)
    }
}

impl Syntax for PrivateKey {
    type Value = Self;

    fn parse(pem: &str) -> Result<Self, String> {
        // OpenSSL finds the key only if its marker starts a line, so any text before the marker is dropped.
        let from_marker =
            pem.find("-----BEGIN PRIVATE KEY-----").map_or(pem.trim_start(), |start| &pem[start..]);
        Self::from_pem(from_marker.as_bytes()).map_err(with_advice)
    }
}

/// A value that is not PEM is usually a file's name.
fn with_advice(error: PemError) -> String {
    match error {
        PemError::NoCertificate | PemError::NoKey => format!("{error}; to read a file, write ${{file:PATH}}"),
        PemError::UnreadableKey | PemError::KeyMismatch => error.to_string(),
    }
}
