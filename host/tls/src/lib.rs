//! Client TLS for the store, the schema registry, and plugins' requests over HTTP and to Redis.
//!
//! Kafka is the exception: librdkafka has its own TLS settings.

mod pem;

use native_tls::{Certificate, TlsConnector, TlsConnectorBuilder};

pub use self::pem::{Certificates, Identity, PemError, PrivateKey};

/// The default trusts the system's certificate authorities, verifies everything, and sends no client certificate.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tls {
    pub trust: Trust,
    pub verification: Verification,
    pub identity: Option<Identity>,
}

/// The certificate authorities that may sign the server's certificate.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Trust {
    #[default]
    System,
    SystemAnd(Certificates),
    Only(Certificates),
}

/// What the client verifies about the server's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verification {
    Nothing,
    Authority,
    #[default]
    AuthorityAndHostName,
}

impl Tls {
    /// This parses all of the system's authorities, which is slow. Keep the connector if you can.
    pub fn connector(&self) -> native_tls::Result<TlsConnector> {
        self.builder()?.build()
    }

    /// For a protocol that must add a setting of its own, such as ALPN.
    pub fn builder(&self) -> native_tls::Result<TlsConnectorBuilder> {
        let mut builder = TlsConnector::builder();
        for authority in self.trust.added_authorities() {
            builder.add_root_certificate(Certificate::from_der(authority)?);
        }
        if let Some(identity) = &self.identity {
            builder.identity(identity.to_native()?);
        }
        builder
            .disable_built_in_roots(!self.trust.includes_system())
            .danger_accept_invalid_certs(!self.verification.checks_authority())
            .danger_accept_invalid_hostnames(!self.verification.checks_host_name());
        Ok(builder)
    }
}

impl Trust {
    pub fn includes_system(&self) -> bool {
        !matches!(self, Self::Only(_))
    }

    /// The trusted authorities that are not the system's, each in DER.
    pub fn added_authorities(&self) -> &[Vec<u8>] {
        match self {
            Self::System => &[],
            Self::SystemAnd(certificates) | Self::Only(certificates) => certificates.der(),
        }
    }
}

impl Verification {
    pub fn checks_authority(self) -> bool {
        self != Self::Nothing
    }

    pub fn checks_host_name(self) -> bool {
        self == Self::AuthorityAndHostName
    }
}
