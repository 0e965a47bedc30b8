//! Guesses which names and values are secrets, where no setting says so.

/// Whether `text` has a long run of letters and digits, as generated secrets do.
pub fn is_token(text: &str) -> bool {
    const SHORTEST_TOKEN: usize = 12;
    text.split(|character: char| !character.is_ascii_alphanumeric()).any(|run| {
        let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
        let is_mixed =
            run.contains(|character: char| character.is_ascii_digit()) || capitals > SHORTEST_TOKEN / 2;
        run.len() >= SHORTEST_TOKEN && is_mixed && run.contains(char::is_alphabetic)
    })
}

/// Whether the `value` of a header or a query parameter is known to be no secret.
pub fn is_public(name: &str, value: &str) -> bool {
    const HEADERS: &[&str] =
        &["accept", "accept-encoding", "accept-language", "content-encoding", "content-type", "user-agent"];
    const LAST_WORDS: &[&str] = &[
        "charset",
        "env",
        "environment",
        "format",
        "lang",
        "locale",
        "region",
        "source",
        "type",
        "v",
        "version",
    ];
    const LONGEST_NUMBER: usize = 3;
    let name = name.to_ascii_lowercase();
    let has_public_name = name.rsplit(['-', '_', '.']).next().is_some_and(|word| LAST_WORDS.contains(&word));
    let is_switch = matches!(value, "true" | "false")
        || (value.len() <= LONGEST_NUMBER && value.bytes().all(|byte| byte.is_ascii_digit()));
    HEADERS.contains(&name.as_str())
        || (!names_a_secret(&name) && (is_switch || (has_public_name && !may_be_password(value))))
}

/// Whether a header, a parameter or a field with this name usually holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    const PARTS: &[&str] = &[
        "auth", "bearer", "cookie", "cred", "hmac", "jwt", "key", "pass", "pwd", "secret", "session", "sig",
        "token",
    ];
    let name = name.to_ascii_lowercase();
    name == "code" || PARTS.iter().any(|part| name.contains(part))
}

/// Whether `text` is a token, or has a word that mixes letters and digits, as a short password does.
pub fn may_be_password(text: &str) -> bool {
    const SHORTEST_PASSWORD: usize = 6;
    let is_mixed = |run: &str| run.contains(char::is_alphabetic) && run.contains(char::is_numeric);
    let mut runs = text.split(|character: char| character.is_whitespace() || "./-_;=+,:".contains(character));
    is_token(text) || runs.any(|run| run.len() >= SHORTEST_PASSWORD && is_mixed(run))
}
