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
