//! The parts of a URL that are the same for every database server.

use std::path::Path;

use keylane_core::secret::is_plain_name;
use url::Url;

use crate::error::DbError;
use crate::tls::{Mode, Parameters, Tls};

pub(crate) const ESCAPE_ADVICE: &str =
    "in a password, write / as %2F, ? as %3F, # as %23, @ as %40 and & as %26";

pub(crate) struct ServerUrl {
    /// Without the TLS parameters.
    pub url: Url,
    pub tls: Tls,
}

impl ServerUrl {
    /// Paths in TLS parameters start at `folder`. Errors show `example`, and never quote `url`.
    pub fn parse(url: &str, folder: &Path, example: &str) -> Result<Self, String> {
        let mut url =
            Url::parse(url).map_err(|error| format!("{error}; write {example}; {ESCAPE_ADVICE}"))?;
        // An unescaped character ends the host part early, and the password would then be shown as the database.
        if url[url::Position::BeforePath..].contains('@') {
            return Err(format!("there is an @ after the host; {ESCAPE_ADVICE}"));
        }
        // Everything after a # would be ignored, including an `sslmode`.
        if url.fragment().is_some() {
            return Err(format!("there is a # in the URL; {ESCAPE_ADVICE}"));
        }
        if url.path().contains('=') {
            return Err("there is an = in the database's name; put a ? before the parameters".into());
        }
        // The server's refusal would quote the user's name, with the password in it.
        let user = url.username().to_ascii_lowercase();
        if ["%3b", "%3a"].iter().any(|separator| user.contains(separator)) && url.password().is_none() {
            return Err("put a : between the user and the password".into());
        }
        if url.path().len() <= 1 {
            return Err(format!("the URL names no database; write {example}"));
        }
        // Database clients read a + as a plus sign, and not as a space.
        let query = url.query().unwrap_or_default().replace('+', "%2B");
        let mut parameters: Parameters = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        // A database's client quotes a name that it doesn't know, and a typo can make a password part of a name.
        let is_mistyped = |(name, _): &(String, String)| !is_plain_name(&name.to_ascii_lowercase());
        if parameters.iter().any(is_mistyped)
            || query.split('&').any(|pair| !pair.is_empty() && !pair.contains('='))
        {
            return Err(format!("a parameter is not written as name=value; {ESCAPE_ADVICE}"));
        }
        let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let tls = Tls::take(&mut parameters, folder, is_loopback)?;
        let others = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        url.set_query(Some(others.replace('+', "%20").as_str()).filter(|others| !others.is_empty()));
        Ok(Self { url, tls })
    }
}

/// Adds advice to an error from connecting, if TLS was off and the server `may_require_tls`.
pub(crate) fn suggest_tls(mut error: DbError, tls: &Tls, may_require_tls: fn(&DbError) -> bool) -> DbError {
    if tls.mode == Mode::Disable && may_require_tls(&error) {
        error.message += "; if the server wants TLS, add sslmode=verify-full to the URL";
    }
    error
}
