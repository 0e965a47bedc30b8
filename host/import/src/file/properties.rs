//! The format of `java.util.Properties`.

use std::collections::BTreeMap;

use super::SyntaxError;

const BLANKS: [char; 3] = [' ', '\t', '\u{c}'];

pub fn parse(text: &str) -> Result<BTreeMap<String, String>, SyntaxError> {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let mut settings = BTreeMap::new();
    while let Some((first, line)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut joined = String::new();
        let mut part = first;
        while continues(part) {
            joined += &part[..part.len() - 1];
            part = lines.next().map_or("", |(next, _)| next);
        }
        joined += part;
        let (key, value) = split(&joined);
        let (key, value) = unescape(key).zip(unescape(value)).ok_or(SyntaxError::Escape { line })?;
        settings.insert(key, value);
    }
    Ok(settings)
}

fn continues(line: &str) -> bool {
    line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

/// The key ends at the first `=`, `:` or blank that has no backslash before it.
fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = line.find(|character: char| {
        let ends = !is_escaped && (matches!(character, '=' | ':') || BLANKS.contains(&character));
        is_escaped = !is_escaped && character == '\\';
        ends
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

/// Works in UTF-16, because a character above U+FFFF is written as two escapes.
fn unescape(text: &str) -> Option<String> {
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next() {
                Some('u') => {
                    let mut digits = (0..4).map(|_| characters.next()?.to_digit(16));
                    units.push(digits.try_fold(0, |unit: u16, digit| Some(unit * 16 + digit? as u16))?);
                    continue;
                }
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\u{c}',
                Some(other) => other,
                None => break,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_as_java_reads_them() {
        let text = "# comment \\\r\na=1\r\n! other\n  b : x, \\\r\n    y\rc 3\nd\\:e\\ f=\\u00e9\\ud83d\\ude00\\t\\.\n\
                    g=ends\\\\\nh\na==2\ni=last\\";
        let settings = parse(text).unwrap();
        let pairs: Vec<_> = settings.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        assert_eq!(
            pairs,
            [
                ("a", "=2"),
                ("b", "x, y"),
                ("c", "3"),
                ("d:e f", "é😀\t."),
                ("g", "ends\\"),
                ("h", ""),
                ("i", "last")
            ]
        );
    }

    #[test]
    fn a_bad_escape_has_its_line() {
        for value in ["C:\\users", "\\u12", "\\ud83d"] {
            assert_eq!(parse(&format!("a=1\nb={value}")), Err(SyntaxError::Escape { line: 2 }));
        }
    }
}
