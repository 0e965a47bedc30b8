//! Other people's text inside keylane's messages.

/// The start of `text`, at most `limit` bytes of it, with an ellipsis where it was cut.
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

/// `text` with its control characters escaped, so that it can't forge a log line or drive a terminal.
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

#[cfg(test)]
mod tests {
    use super::*;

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
