//! Tells text that a message may quote from text that may be a secret.
//!
//! A typo can put a secret anywhere in a pipeline's file, even in a key. So a message quotes a wrong key or value only
//! if it looks like a name that a person meant to type.

/// Stands for text that a message leaves out.
pub const MASK: &str = "…";

const MAX_NAME_BYTES: usize = 64;

/// Words that introduce a secret, as in `password=…`.
const SECRET_WORDS: &[&str] =
    &["password", "passwd", "pwd", "secret", "token", "apikey", "api_key", "authorization"];

/// Whether `text` is one or more words, such as `max_held`, `userId` or `session.timeout.ms`. Generated secrets have
/// digits, symbols or capitals.
pub fn is_plain_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.chars().all(|character| character.is_ascii_alphabetic() || "._-".contains(character))
}

/// Whether `text` has a URL with a user or a query, a setting such as `password=…`, or a PEM block.
pub fn has_credentials(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let is_assigned =
        |word: &&str| text.split(*word).skip(1).any(|after| after.trim_start().starts_with('='));
    text.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']))
        || SECRET_WORDS.iter().any(is_assigned)
        || text.contains("-----begin")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_credentials_are_told_apart() {
        assert!(["max_held", "userId", "session.timeout.ms"].into_iter().all(is_plain_name));
        assert!(!["hunter2", "SECRET", "a=b", "a b", ""].into_iter().any(is_plain_name));
        assert!(
            ["x://a:b@c", "https://a/b?c", "a Password = b", "-----BEGIN X"].into_iter().all(has_credentials)
        );
        assert!(
            !["token-service", "a:b@c", "/etc/secrets/ca.pem", "ssl://a:1"].into_iter().any(has_credentials)
        );
    }
}
