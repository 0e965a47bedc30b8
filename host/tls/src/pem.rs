//! Certificates and private keys, read from PEM text.

use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::stack::Stack;
use openssl::x509::X509;

/// No variant quotes the input, which may be a private key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PemError {
    #[error("expected a certificate in PEM format")]
    NoCertificate,
    #[error("expected a private key in PEM format")]
    NoKey,
    #[error("the private key is encrypted or damaged; decrypt it with `openssl pkcs8 -topk8 -nocrypt`")]
    UnreadableKey,
    #[error("the private key doesn't belong to the certificate")]
    KeyMismatch,
}

/// One or more certificates: a bundle of authorities, or a client's chain.
#[derive(Clone, PartialEq, Eq)]
pub struct Certificates(Vec<Vec<u8>>);

impl Certificates {
    pub fn from_pem(pem: &[u8]) -> Result<Self, PemError> {
        let der = X509::stack_from_pem(pem).and_then(|all| all.iter().map(|one| one.to_der()).collect());
        der.ok().map(Self).filter(|all| !all.0.is_empty()).ok_or(PemError::NoCertificate)
    }

    pub(crate) fn der(&self) -> &[Vec<u8>] {
        &self.0
    }
}

pub struct PrivateKey(PKey<Private>);

impl PrivateKey {
    pub fn from_pem(pem: &[u8]) -> Result<Self, PemError> {
        // Without a passphrase, OpenSSL would ask for one on the terminal.
        PKey::private_key_from_pem_passphrase(pem, b"").map(Self).map_err(|_| {
            let has_key = String::from_utf8_lossy(pem).contains("PRIVATE KEY-----");
            if has_key { PemError::UnreadableKey } else { PemError::NoKey }
        })
    }
}

/// A client's certificate chain, with the private key of its first certificate.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    chain_pem: Vec<u8>,
    key_pkcs8_pem: Vec<u8>,
}

impl Identity {
    pub fn new(chain: &Certificates, PrivateKey(key): &PrivateKey) -> Result<Self, PemError> {
        let mut chain_pem = Vec::new();
        for der in chain.der() {
            let pem = X509::from_der(der).and_then(|certificate| certificate.to_pem());
            chain_pem.extend(pem.map_err(|_| PemError::NoCertificate)?);
        }
        let public_key = X509::from_pem(&chain_pem).and_then(|first| first.public_key());
        if !public_key.is_ok_and(|public_key| public_key.public_eq(key)) {
            return Err(PemError::KeyMismatch);
        }
        let key_pkcs8_pem = key.private_key_to_pem_pkcs8().map_err(|_| PemError::UnreadableKey)?;
        Ok(Self { chain_pem, key_pkcs8_pem })
    }

    pub(crate) fn to_native(&self) -> native_tls::Result<native_tls::Identity> {
        native_tls::Identity::from_pkcs8(&self.chain_pem, &self.key_pkcs8_pem)
    }

    /// A PKCS #12 archive with an empty password, for a driver that takes no other form.
    pub fn to_pkcs12(&self) -> Result<Vec<u8>, ErrorStack> {
        let key = PKey::private_key_from_pem(&self.key_pkcs8_pem)?;
        let first = X509::from_pem(&self.chain_pem)?;
        let mut intermediates = Stack::new()?;
        for certificate in X509::stack_from_pem(&self.chain_pem)?.into_iter().skip(1) {
            intermediates.push(certificate)?;
        }
        Pkcs12::builder().pkey(&key).cert(&first).ca(intermediates).build2("")?.to_der()
    }
}

#[cfg(test)]
mod tests {
    use openssl::symm::Cipher;

    use super::*;

    fn identity(chain: &str, key: &[u8]) -> Result<Identity, PemError> {
        Identity::new(&Certificates::from_pem(chain.as_bytes())?, &PrivateKey::from_pem(key)?)
    }

    #[test]
    fn a_key_is_read_in_each_unencrypted_form() {
        let [authority, certificate, key] = keylane_harness::Certificates::generate().pems();
        let chain = certificate + &authority;
        let expected = identity(&chain, key.as_bytes()).unwrap();
        let parsed = PKey::private_key_from_pem(key.as_bytes()).unwrap();
        let traditional = parsed.ec_key().unwrap().private_key_to_pem().unwrap();
        for form in
            [key.replace('\n', "\r\n").into_bytes(), format!("{chain}{key}").into_bytes(), traditional]
        {
            assert!(identity(&chain, &form).unwrap() == expected);
        }

        assert!(expected.to_native().is_ok());
        let archive = Pkcs12::from_der(&expected.to_pkcs12().unwrap()).unwrap().parse2("").unwrap();
        assert!(archive.pkey.unwrap().public_eq(&parsed));
        assert_eq!(archive.ca.unwrap().len(), 1);
    }

    #[test]
    fn each_wrong_input_has_its_own_error() {
        let [authority, certificate, key] = keylane_harness::Certificates::generate().pems();
        let parsed = PKey::private_key_from_pem(key.as_bytes()).unwrap();
        let encrypted = parsed.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"secret").unwrap();
        assert_eq!(identity(&key, key.as_bytes()).err(), Some(PemError::NoCertificate));
        assert_eq!(identity(&certificate, b"client.key").err(), Some(PemError::NoKey));
        assert_eq!(identity(&certificate, &encrypted).err(), Some(PemError::UnreadableKey));
        assert_eq!(identity(&authority, key.as_bytes()).err(), Some(PemError::KeyMismatch));
    }
}
