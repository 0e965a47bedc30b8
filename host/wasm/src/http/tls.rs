//! Whom HTTPS requests trust beside the system's roots, and who they say that they are.

use native_tls::{Certificate, Identity, TlsConnector};

const NOT_PEM: &str = "it must be PEM text; to read that from a file, write ${file:PATH}";

/// Its errors never quote their input, which may be a private key.
#[derive(Clone, Default)]
pub struct Tls {
    roots: Vec<Certificate>,
    identity: Option<Identity>,
}

/// By the roots, and by whether there is an identity, which can't be read back.
impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        let roots = |tls: &Self| tls.roots.iter().map(|root| root.to_der().ok()).collect::<Vec<_>>();
        roots(self) == roots(other) && self.identity.is_some() == other.identity.is_some()
    }
}

impl Eq for Tls {}

impl Tls {
    /// Trusts each certificate in `pem`.
    pub fn trust(&mut self, pem: &str) -> Result<(), &'static str> {
        self.roots = certificates(pem)?;
        Ok(())
    }

    /// `chain` starts with the client's own certificate.
    pub fn identify(&mut self, chain: &str, key: &str) -> Result<(), &'static str> {
        certificates(chain).map_err(|_| "its `certificate` must be PEM text; write ${file:PATH}")?;
        let start =
            key.find("-----BEGIN PRIVATE KEY-----").ok_or(match key.contains("PRIVATE KEY-----") {
                true => {
                    "it must be an unencrypted PKCS #8 key; convert it with `openssl pkcs8 -topk8 -nocrypt`"
                }
                false => NOT_PEM,
            })?;
        let identity = Identity::from_pkcs8(chain.as_bytes(), &key.as_bytes()[start..]);
        self.identity = Some(identity.map_err(|_| "it is damaged")?);
        self.connector().map(drop).map_err(|_| "it doesn't belong to the certificate")
    }

    pub fn connector(&self) -> native_tls::Result<TlsConnector> {
        let mut builder = TlsConnector::builder();
        for root in &self.roots {
            builder.add_root_certificate(root.clone());
        }
        if let Some(identity) = &self.identity {
            builder.identity(identity.clone());
        }
        builder.build()
    }
}

fn certificates(pem: &str) -> Result<Vec<Certificate>, &'static str> {
    Certificate::stack_from_pem(pem.as_bytes()).ok().filter(|all| !all.is_empty()).ok_or(NOT_PEM)
}
