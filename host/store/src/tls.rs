//! TLS to the store, as its URL asks for it.

use std::error::Error;
use std::path::{Path, PathBuf};

use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::stack::Stack;
use openssl::x509::X509;

use crate::error::{DbError, DbResult, Kind};

/// Far above a bundle of all public authorities.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Each checks more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The files are read for each connection, so renewed ones are used with no restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tls {
    pub mode: Mode,
    /// If it is given, no other authority is trusted.
    ca: Option<PathBuf>,
    /// The client's certificate and key.
    identity: Option<[PathBuf; 2]>,
}

pub(crate) type Parameters = Vec<(String, String)>;

impl Tls {
    /// Takes its own out of `parameters`, as either database's clients spell them. Paths start at `folder`.
    pub fn take(parameters: &mut Parameters, folder: &Path, is_loopback: bool) -> Result<Self, String> {
        let (mut mode, mut ca, mut certificate, mut key) = (None, None, None, None);
        let (mut others, mut ceiling) = (Vec::new(), Mode::VerifyFull);
        for (name, value) in parameters.drain(..) {
            let (word, path) = (plain(&value), Some(folder.join(&value)));
            match (plain(&name).as_str(), word.as_str()) {
                ("requiressl", "false") => mode = mode.max(Some(Mode::Prefer)),
                ("sslmode" | "ssl" | "tls" | "requiressl", _) => {
                    let wrong =
                        || format!("`{name}` must be disable, prefer, require, verify-ca or verify-full");
                    mode = mode.max(Some(Mode::parse(&word).ok_or_else(wrong)?));
                }
                ("verifyca" | "verifyidentity", "true") | ("sslrootcert", "system") => {
                    mode = Some(Mode::VerifyFull)
                }
                ("verifyca", "false") => ceiling = Mode::Require,
                ("verifyidentity", "false") => ceiling = ceiling.min(Mode::VerifyCa),
                ("sslrootcert" | "sslca", _) => ca = path,
                ("sslcert", _) => certificate = path,
                ("sslkey", _) => key = path,
                _ => others.push((name, value)),
            }
        }
        *parameters = others;
        if certificate.is_some() != key.is_some() {
            return Err("`sslcert` and `sslkey` go together".into());
        }
        // Whoever names an authority means it to be checked.
        let mode = match (mode, &ca) {
            (None, None) if is_loopback && certificate.is_none() => Mode::Disable,
            (None, None) => Mode::Prefer,
            (None, Some(_)) => Mode::VerifyFull,
            (Some(Mode::Prefer | Mode::Require), Some(_)) => Mode::VerifyCa,
            (Some(mode), _) => mode,
        };
        let mode = mode.min(ceiling);
        if mode == Mode::VerifyCa && ca.is_none() {
            return Err("`verify-ca` needs `sslrootcert`, or any public site's certificate would pass; otherwise use `verify-full`".into());
        }
        Ok(Self { mode, ca, identity: certificate.zip(key).map(Into::into) })
    }

    /// Each in DER. With none, the system's are trusted.
    pub fn roots(&self) -> DbResult<Vec<Vec<u8>>> {
        let roots = self.ca.as_deref().map(certificates).transpose()?.unwrap_or_default();
        roots
            .iter()
            .map(|root| root.to_der())
            .collect::<Result<_, _>>()
            .map_err(|error| Kind::Setup.error(error.to_string()))
    }

    /// In PKCS #12 with an empty password, which is what both drivers take.
    pub fn identity(&self) -> DbResult<Option<Vec<u8>>> {
        let Some([certificate, key_file]) = &self.identity else { return Ok(None) };
        let mut chain = certificates(certificate)?;
        let key = PKey::private_key_from_pem_passphrase(&read(key_file)?, b"")
            .map_err(|_| unusable(key_file, "it is not an unencrypted key in PEM"))?;
        let pack = || {
            let (own, mut rest) = (chain.remove(0), Stack::new()?);
            chain.into_iter().try_for_each(|link| rest.push(link))?;
            Pkcs12::builder().pkey(&key).cert(&own).ca(rest).build2("")?.to_der()
        };
        pack().map(Some).map_err(|_: ErrorStack| unusable(key_file, "it doesn't belong to the certificate"))
    }
}

impl Mode {
    fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "disable" | "disabled" | "false" => Self::Disable,
            "allow" | "prefer" | "preferred" => Self::Prefer,
            "require" | "required" | "skipverify" => Self::Require,
            "verifyca" => Self::VerifyCa,
            "verifyfull" | "verifyidentity" | "true" => Self::VerifyFull,
            _ => return None,
        })
    }
}

fn plain(word: &str) -> String {
    word.to_ascii_lowercase().replace(['-', '_'], "")
}

fn read(path: &Path) -> DbResult<Vec<u8>> {
    match path.metadata() {
        Ok(file) if !file.is_file() || file.len() > MAX_FILE_BYTES => {
            Err(unusable(path, "it is not a file of up to 4 MiB"))
        }
        _ => std::fs::read(path).map_err(|error| unusable(path, &error.to_string())),
    }
}

/// At least one.
fn certificates(path: &Path) -> DbResult<Vec<X509>> {
    let all = X509::stack_from_pem(&read(path)?).ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| unusable(path, "it has no certificate in PEM"))
}

fn unusable(path: &Path, why: &str) -> DbError {
    Kind::Setup.error(format!("can't use {} for TLS: {why}", path.display()))
}

pub(crate) fn not_offered() -> DbError {
    Kind::Setup.error("the URL requires TLS, and the server doesn't offer it")
}

/// Tells a handshake that was refused, which no wait will cure, from a connection that broke.
pub(crate) fn transport_error(error: &dyn Error) -> DbError {
    let text = error.to_string();
    if let Some((_, detail)) = text.split_once("certificate verify failed") {
        let why = detail
            .split_once('(')
            .and_then(|(_, why)| why.strip_suffix(')'))
            .unwrap_or("it failed verification");
        return Kind::Setup.error(format!("the server's TLS certificate is not trusted: {why}"));
    }
    match [" alert ", "unsupported protocol", "wrong version number"].iter().any(|sign| text.contains(sign)) {
        true => Kind::Setup.error(format!("the TLS handshake was refused: {text}")),
        false => Kind::Unavailable.error(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(query: &str) -> Result<Mode, String> {
        let mut parameters = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let tls = Tls::take(&mut parameters, Path::new(""), false)?;
        assert_eq!(parameters, []);
        Ok(tls.mode)
    }

    #[test]
    fn each_clients_spelling_checks_at_least_what_it_does_there() {
        for (expected, queries) in [
            (Mode::Disable, &["sslmode=disable", "ssl-mode=DISABLED", "tls=false"][..]),
            (Mode::Prefer, &["", "sslMode=PREFERRED", "requireSSL=false"]),
            (Mode::Require, &["sslmode=require", "tls=skip-verify", "require_ssl=true&verify_ca=false"]),
            (
                Mode::VerifyCa,
                &[
                    "ssl_mode=VERIFY_CA&ssl_ca=a",
                    "sslmode=require&sslrootcert=a",
                    "ssl-ca=a&verify_identity=false",
                ],
            ),
            (
                Mode::VerifyFull,
                &["sslmode=verify-full", "ssl-mode=VERIFY_IDENTITY", "ssl-ca=a", "sslrootcert=system"],
            ),
            (Mode::VerifyFull, &["verify_ca=true", "verify_identity=true&sslmode=require"]),
        ] {
            queries.iter().for_each(|query| assert_eq!(mode(query), Ok(expected), "{query}"));
        }
        for query in ["sslmode=verify", "sslcert=a", "sslmode=verify-ca", "tls=true&verify_identity=false"] {
            assert!(mode(query).is_err(), "{query}");
        }
    }
}
