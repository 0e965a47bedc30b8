//! The TLS parameters of a store's URL.

use std::error::Error;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use keylane_tls::{Certificates, Identity, PemError, PrivateKey, Trust, Verification};

use crate::error::{DbError, DbResult, Kind};

/// A bundle of all public certificate authorities is far smaller than this.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Each mode is stricter than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The files are read for each connection, so a renewed certificate needs no restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tls {
    pub mode: Mode,
    /// If the URL names this file, no other certificate authority is trusted.
    ca: Option<PathBuf>,
    identity: Option<IdentityFiles>,
}

/// The client's certificate and private key.
#[derive(Clone, Debug, PartialEq, Eq)]
struct IdentityFiles {
    certificate: PathBuf,
    key: PathBuf,
}

pub(crate) type Parameters = Vec<(String, String)>;

impl Tls {
    /// Removes the TLS parameters from `parameters`, in the spellings of the usual database clients.
    /// Relative paths start at `folder`.
    pub fn take(parameters: &mut Parameters, folder: &Path, is_loopback: bool) -> Result<Self, String> {
        let mut mode = None;
        let mut ca = None;
        let mut certificate = None;
        let mut key = None;
        let mut others = Vec::new();
        let mut ceiling = Mode::VerifyFull;
        for (name, value) in parameters.drain(..) {
            let word = normalise(&value);
            let path = Some(folder.join(&value));
            match (normalise(&name).as_str(), word.as_str()) {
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
            return Err("set both `sslcert` and `sslkey`, or neither".into());
        }
        // A user who names a certificate authority expects the server's certificate to be verified.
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
        let identity = certificate.zip(key).map(|(certificate, key)| IdentityFiles { certificate, key });
        Ok(Self { mode, ca, identity })
    }

    /// Reads the files that the URL names.
    pub fn load(&self) -> DbResult<keylane_tls::Tls> {
        let authorities = self.ca.as_deref().map(|ca| read_pem(ca, Certificates::from_pem)).transpose()?;
        let identity = self.identity.as_ref().map(|files| {
            let chain = read_pem(&files.certificate, Certificates::from_pem)?;
            read_pem(&files.key, |pem| Identity::new(&chain, &PrivateKey::from_pem(pem)?))
        });
        Ok(keylane_tls::Tls {
            trust: authorities.map_or(Trust::System, Trust::Only),
            verification: match self.mode {
                Mode::Disable | Mode::Prefer | Mode::Require => Verification::Nothing,
                Mode::VerifyCa => Verification::Authority,
                Mode::VerifyFull => Verification::AuthorityAndHostName,
            },
            identity: identity.transpose()?,
        })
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

/// Lower case, with no dashes or underscores.
fn normalise(word: &str) -> String {
    word.to_ascii_lowercase().replace(['-', '_'], "")
}

fn read_pem<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, PemError>) -> DbResult<T> {
    let unusable =
        |reason: &dyn Display| Kind::Setup.error(format!("can't use {} for TLS: {reason}", path.display()));
    if path.metadata().is_ok_and(|file| !file.is_file() || file.len() > MAX_FILE_BYTES) {
        return Err(unusable(&format!("expected a file of up to {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
    parse(&pem).map_err(|error| unusable(&error))
}

pub(crate) fn setup_error(error: impl Display) -> DbError {
    Kind::Setup.error(format!("can't set up TLS: {error}"))
}

pub(crate) fn not_offered() -> DbError {
    Kind::Setup.error("the URL requires TLS, and the server doesn't offer it")
}

/// A refused handshake is a setup error, since a retry can't fix it. A broken connection is retried.
pub(crate) fn transport_error(error: &dyn Error) -> DbError {
    let text = error.to_string();
    if let Some((_, detail)) = text.split_once("certificate verify failed") {
        let reason = detail
            .split_once('(')
            .and_then(|(_, reason)| reason.strip_suffix(')'))
            .unwrap_or("it failed verification");
        return Kind::Setup.error(format!("the server's TLS certificate is not trusted: {reason}"));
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
    fn each_spelling_is_at_least_as_strict_as_in_its_own_client() {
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
