//! From `?` to `$1`.

use std::fmt::Write;

/// As in JDBC, `??` stands for the question mark of an operator.
pub(super) fn numbered(sql: &str) -> String {
    let (mut text, mut rest, mut count) = (String::with_capacity(sql.len()), sql, 0);
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        match token {
            "??" => text.push('?'),
            "?" => {
                count += 1;
                let _ = write!(text, " ${count} ");
            }
            _ => text += token,
        }
        rest = after;
    }
    text
}

/// The length of the string, name, comment or single character that `sql` starts with.
fn token_length(sql: &str) -> usize {
    let until =
        |start: usize, end: &str| sql[start..].find(end).map_or(sql.len(), |at| start + at + end.len());
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    match sql.as_bytes() {
        [b'?', b'?', ..] => 2,
        [b'\'', ..] => until(1, "'"),
        [b'"', ..] => until(1, "\""),
        [b'-', b'-', ..] => until(2, "\n"),
        [b'/', b'*', ..] => comment_length(sql.as_bytes()),
        [b'E' | b'e', b'\'', ..] => escaped_string_length(sql.as_bytes()),
        [b'$', ..] => match sql[1..].split_once('$') {
            Some((tag, _)) if tag.chars().all(is_in_word) => until(tag.len() + 2, &sql[..tag.len() + 2]),
            _ => 1,
        },
        _ if sql.starts_with(is_in_word) => {
            sql.find(|next| !is_in_word(next) && next != '$').unwrap_or(sql.len())
        }
        _ => sql.chars().next().map_or(0, char::len_utf8),
    }
}

/// Comments nest.
fn comment_length(sql: &[u8]) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < sql.len() {
        (at, depth) = match &sql[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

fn escaped_string_length(sql: &[u8]) -> usize {
    let mut at = 2;
    loop {
        at += match &sql[at..] {
            [] => return at,
            [b'\\', _, ..] | [b'\'', b'\'', ..] => 2,
            [b'\'', ..] => return at + 1,
            _ => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_placeholders_are_numbered() {
        let noise = r#"'\', '?''?', E'\'?''?', "?", $$?$$, $a$ $$? $a$, a$b$ /* /* ? */ ? */ -- ?"#;
        assert_eq!(numbered(&format!("?,{noise}\nx ?? ?")), format!(" $1 ,{noise}\nx ?  $2 "));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_statement_with_no_mark_is_unchanged(sql in r#"([E'"$\\é \n]|/\*|\*/|--){0,12}"#) {
            prop_assert_eq!(numbered(&sql), sql);
        }
    }
}
