//! Splits SQL into tokens, just well enough to tell a placeholder from a `?` in a string, a name or a comment.

/// The ways in which a database's strings, names and comments differ from standard SQL.
pub(crate) struct Syntax {
    /// A backslash escapes the next character in `'…'` and in `"…"`.
    pub backslash_escapes: bool,
    /// A backslash escapes the next character in `E'…'`.
    pub escape_strings: bool,
    /// `$tag$…$tag$` is a string.
    pub dollar_quotes: bool,
    /// Backticks quote a name.
    pub backticks: bool,
    /// `#` starts a comment.
    pub hash_comments: bool,
    /// `--` starts a comment only if white space follows.
    pub dashes_need_space: bool,
    /// `/* … */` may contain another such comment.
    pub nested_comments: bool,
    /// `??` is one token, and not two placeholders.
    pub double_question_mark: bool,
}

impl Syntax {
    /// Each token is a string, a quoted name, a comment, a word or a single character. Together they are all of `sql`.
    pub fn tokens<'a>(&self, mut sql: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::from_fn(move || {
            let (token, rest) = sql.split_at(self.token_length(sql));
            sql = rest;
            (!token.is_empty()).then_some(token)
        })
    }

    fn token_length(&self, sql: &str) -> usize {
        let until =
            |start: usize, end: &str| sql[start..].find(end).map_or(sql.len(), |at| start + at + end.len());
        let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
        match sql.as_bytes() {
            [b'?', b'?', ..] if self.double_question_mark => 2,
            [b'\'' | b'"', ..] if self.backslash_escapes => escaped_string_length(sql.as_bytes()),
            [b'E' | b'e', b'\'', ..] if self.escape_strings => {
                1 + escaped_string_length(&sql.as_bytes()[1..])
            }
            [b'\'' | b'"', ..] => until(1, &sql[..1]),
            [b'`', ..] if self.backticks => until(1, "`"),
            [b'#', ..] if self.hash_comments => until(1, "\n"),
            [b'-', b'-', b' ' | b'\t' | b'\r' | b'\n', ..] => until(2, "\n"),
            [b'-', b'-', ..] if !self.dashes_need_space => until(2, "\n"),
            [b'/', b'*', ..] if self.nested_comments => nested_comment_length(sql.as_bytes()),
            [b'/', b'*', ..] => until(2, "*/"),
            [b'$', ..] if self.dollar_quotes => match sql[1..].split_once('$') {
                Some((tag, _)) if tag.chars().all(is_in_word) => until(tag.len() + 2, &sql[..tag.len() + 2]),
                _ => 1,
            },
            _ if sql.starts_with(is_in_word) => {
                sql.find(|next| !is_in_word(next) && next != '$').unwrap_or(sql.len())
            }
            _ => sql.chars().next().map_or(0, char::len_utf8),
        }
    }
}

fn nested_comment_length(sql: &[u8]) -> usize {
    let mut length = 2;
    let mut depth = 1;
    while depth > 0 && length < sql.len() {
        match &sql[length..] {
            [b'/', b'*', ..] => depth += 1,
            [b'*', b'/', ..] => depth -= 1,
            _ => {
                length += 1;
                continue;
            }
        }
        length += 2;
    }
    length
}

/// `sql` starts with the opening quote. A backslash or a second quote escapes a quote.
fn escaped_string_length(sql: &[u8]) -> usize {
    let quote = sql[0];
    let mut length = 1;
    loop {
        length += match &sql[length..] {
            [] => return length,
            [b'\\', _, ..] => 2,
            [first, second, ..] if *first == quote && *second == quote => 2,
            [first, ..] if *first == quote => return length + 1,
            _ => 1,
        };
    }
}
