//! Makes text from users and other systems safe to put in keylane's messages.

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
