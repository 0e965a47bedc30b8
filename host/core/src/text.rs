//! Makes text from users and other systems safe to put in keylane's messages, and matches it against wildcards.

/// At most the first `limit` bytes of `text`, followed by an ellipsis if it was longer.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)])
}

/// A short, quoted and escaped sample of `text`.
pub fn quote(text: &str) -> String {
    format!("{:?}", clip(text, 60))
}

/// `text` with its control characters escaped, so that the text can't forge a log line or control a terminal.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// Whether all of `text` matches `pattern`, in which a `*` stands for any text.
pub fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.is_some_and(|text| {
        middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_stand_for_any_text() {
        assert!(
            ["/a/b", "/a/*", "*", "/*/b", "*a*b*"].iter().all(|pattern| matches_wildcards(pattern, "/a/b"))
        );
        assert!(
            !["/a", "/a/b/*", "/a/b*b", "*b*a*"].iter().any(|pattern| matches_wildcards(pattern, "/a/b"))
        );
    }

    #[test]
    fn clips_between_characters() {
        assert_eq!(clip("añb", 2), "a…");
        assert_eq!(clip("añb", 4), "añb");
    }

    #[test]
    fn escapes_only_control_characters() {
        assert_eq!(one_line("a\n\u{1b}[2J\"é\""), "a\\n\\u{1b}[2J\"é\"");
    }
}
