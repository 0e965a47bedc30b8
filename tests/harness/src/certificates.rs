//! A private certificate authority, with certificates for a server on loopback and for a client.

use std::path::Path;

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

type Pair = (X509, PKey<Private>);

pub struct Certificates {
    authority: Pair,
    server: Pair,
    client: Pair,
}

impl Certificates {
    pub fn generate() -> Self {
        let authority = issue("authority", None);
        Self {
            server: issue("server", Some(&authority)),
            client: issue("client", Some(&authority)),
            authority,
        }
    }

    /// The authority's certificate, the client's, and the client's key.
    pub fn pems(&self) -> [String; 3] {
        let pems =
            [self.authority.0.to_pem(), self.client.0.to_pem(), self.client.1.private_key_to_pem_pkcs8()];
        pems.map(|pem| String::from_utf8(pem.unwrap()).unwrap())
    }

    /// Writes ca.pem, server.pem, server.key, client.pem and client.key.
    pub fn write(&self, folder: &Path) {
        let server = [self.server.0.to_pem(), self.server.1.private_key_to_pem_pkcs8()].map(Result::unwrap);
        let pems = self.pems().map(String::into_bytes).into_iter().chain(server);
        std::fs::create_dir_all(folder).unwrap();
        for (name, pem) in
            ["ca.pem", "client.pem", "client.key", "server.pem", "server.key"].into_iter().zip(pems)
        {
            std::fs::write(folder.join(name), pem).unwrap();
        }
    }

    /// A TLS server that requires the client's certificate.
    pub fn acceptor(&self) -> SslAcceptor {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        builder.set_certificate(&self.server.0).unwrap();
        builder.set_private_key(&self.server.1).unwrap();
        builder.cert_store_mut().add_cert(self.authority.0.clone()).unwrap();
        builder.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        builder.build()
    }
}

fn issue(name: &str, signer: Option<&Pair>) -> Pair {
    let build = || {
        let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
        let mut subject = X509Name::builder()?;
        let mut builder = X509::builder()?;
        subject.append_entry_by_text("CN", name)?;
        let subject = subject.build();
        builder.set_version(2)?;
        builder.set_serial_number(&*BigNum::from_u32(fastrand::u32(1..))?.to_asn1_integer()?)?;
        builder.set_subject_name(&subject)?;
        builder.set_issuer_name(signer.map_or(&subject, |(certificate, _)| certificate.subject_name()))?;
        builder.set_pubkey(&key)?;
        builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
        builder.set_not_after(&*Asn1Time::days_from_now(1)?)?;
        builder.append_extension(match signer {
            Some(_) => {
                SubjectAlternativeName::new().ip("127.0.0.1").build(&builder.x509v3_context(None, None))?
            }
            None => BasicConstraints::new().critical().ca().build()?,
        })?;
        builder.sign(signer.map_or(&key, |(_, key)| key), MessageDigest::sha256())?;
        Ok::<_, openssl::error::ErrorStack>((builder.build(), key))
    };
    build().unwrap()
}
