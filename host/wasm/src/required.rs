//! Refuses an extension that a plugin marks as required, and that this release doesn't know.

use keylane_core::text::quote;

const MARK: &str = "required:";

/// The extensions of a contract that the host understands, without the mark.
pub(crate) const KNOWN_IN_CONTRACT: &[&str] = &["fenced", "linger-ms", "redis", "soft-delete"];
/// The same for an HTTP request.
pub(crate) const KNOWN_IN_REQUEST: &[&str] = &["body-timeout-ms"];

pub(crate) fn check(extensions: &[(String, String)], known: &[&str]) -> Result<(), String> {
    let mut required = extensions.iter().filter_map(|(name, _)| name.strip_prefix(MARK));
    match required.find(|name| !known.contains(name)) {
        None => Ok(()),
        Some(name) => Err(format!(
            "it requires the extension {}, which this release of keylane doesn't know; upgrade keylane",
            quote(name)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unknown_required_extension_is_refused() {
        let check_one = |name: &str| check(&[(name.into(), "1".into())], &["known"]);
        for name in ["known", "required:known", "unknown"] {
            assert_eq!(check_one(name), Ok(()), "{name}");
        }
        assert!(check_one("required:unknown").unwrap_err().contains("the extension \"unknown\""));
    }
}
