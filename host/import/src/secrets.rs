//! Guesses which names and values are secrets, where no setting says so.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A word in any of the usual spellings: `api_key`, `apiKey`, `APIKey`.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[A-Z]?[a-z]+|[A-Z]+").expect("the pattern is valid"));

/// A list of media types, languages or encodings, with their usual parameters.
static NEGOTIATION: LazyLock<Regex> = LazyLock::new(|| {
    let media_type = r"(?:application|text|image|audio|video|multipart|\*)/[\w.+*-]+";
    let item = format!(r"(?:{media_type}|[a-z]{{2}}(?:-[a-z]{{2,4}})*|\*|gzip|deflate|zstd|identity)");
    let parameters = r"(?: *; *(?:charset=[a-z]+-[\d-]+|[a-z-]+=[\d.]{1,5}))*";
    Regex::new(&format!("(?i)^{item}{parameters}(?: *, *{item}{parameters})*$"))
        .expect("the pattern is valid")
});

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

/// Whether `text` has a token, or a run of letters that is not a word or a few words.
pub fn looks_secret(text: &str) -> bool {
    const SHORTEST_RUN: usize = 10;
    const LONGEST_RUN: usize = 23;
    const SHORTEST_MEAN_WORD: usize = 3;
    let is_odd = |run: &str| {
        let words: Vec<_> = WORD.find_iter(run).map(|word| word.as_str().to_ascii_lowercase()).collect();
        run.len() > LONGEST_RUN
            || run.len() < words.len() * SHORTEST_MEAN_WORD
            || !words.iter().all(|word| may_be_word(word))
            || ["secret", "passw"].iter().any(|part| run.to_ascii_lowercase().contains(part))
    };
    let runs = text.split(|character: char| !character.is_ascii_alphabetic());
    is_token(text) || runs.filter(|run| run.len() >= SHORTEST_RUN).any(is_odd)
}

fn may_be_word(letters: &str) -> bool {
    const LONGEST_WORD: usize = 15;
    const MOST_CONSONANTS: usize = 5;
    letters.len() <= LONGEST_WORD
        && letters.split(['a', 'e', 'i', 'o', 'u', 'y']).all(|consonants| consonants.len() <= MOST_CONSONANTS)
        && letters.replace("qu", "").matches(['j', 'q', 'x', 'z']).count() <= 1
}

/// Whether the `value` of a header or a query parameter is known to be no secret.
pub fn is_public(name: &str, value: &str) -> bool {
    const NEGOTIATING: &[&str] =
        &["accept", "accept-encoding", "accept-language", "content-encoding", "content-type"];
    const LAST_WORDS: &[&str] = &[
        "agent",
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
    if NEGOTIATING.contains(&name.as_str()) {
        return NEGOTIATION.is_match(value) && !looks_secret(value);
    }
    let has_public_name = name.rsplit(['-', '_', '.']).next().is_some_and(|word| LAST_WORDS.contains(&word));
    let is_switch = matches!(value, "true" | "false")
        || (value.len() <= LONGEST_NUMBER && value.bytes().all(|byte| byte.is_ascii_digit()));
    !may_name_a_secret(&name) && (is_switch || (has_public_name && !may_be_password(value)))
}

/// Whether a constant `value` is likely a secret, in a field with this `name`.
pub fn is_secret_field(name: &str, value: &str) -> bool {
    looks_secret(value) || names_a_secret(name) || (may_name_a_secret(name) && may_be_password(value))
}

/// Whether the last word of a field's name, or of a part of a path, says that a secret follows.
pub fn names_a_secret(name: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "accesskey",
        "apikey",
        "credential",
        "credentials",
        "passphrase",
        "passwd",
        "password",
        "pwd",
        "secret",
        "token",
    ];
    let name = name.to_ascii_lowercase().replace(['-', '_', '.'], "");
    name == "key" || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether any part of the name is usual for a secret. `author` and `partition_key` have such a part too.
fn may_name_a_secret(name: &str) -> bool {
    const PARTS: &[&str] = &[
        "auth", "bearer", "cookie", "cred", "hmac", "jwt", "key", "pass", "pwd", "secret", "session", "sig",
        "token",
    ];
    let name = name.to_ascii_lowercase();
    name == "code" || PARTS.iter().any(|part| name.contains(part))
}

/// Whether `text` has a word that is as long as a password, or a shorter one that mixes letters and digits.
fn may_be_password(text: &str) -> bool {
    const SHORTEST_MIXED: usize = 6;
    const SHORTEST_OF_LETTERS: usize = 8;
    const USUAL: &[&str] = &[
        "connector",
        "debezium",
        "development",
        "northeast",
        "postgres",
        "production",
        "protobuf",
        "southeast",
    ];
    let is_password = |word: &str| {
        let shortest = if word.contains(char::is_numeric) { SHORTEST_MIXED } else { SHORTEST_OF_LETTERS };
        word.contains(char::is_alphabetic)
            && word.len() >= shortest
            && !USUAL.contains(&word.to_lowercase().as_str())
    };
    text.split(|character: char| character.is_whitespace() || "./-_;=+,:".contains(character))
        .any(is_password)
}
