//! `java.util.regex`, for the names of topics.

use regex_lite::Regex;

/// A pattern in keylane's syntax.
pub struct Pattern {
    pub text: String,
    /// Whether a search may stop before the end of a name that the whole pattern matches, as `a|ab` does.
    pub may_stop_early: bool,
    search: Regex,
    whole: Regex,
}

/// The longest pattern that a pipeline accepts, less the few bytes that a route may add.
const MAX_PATTERN_BYTES: usize = 990;

impl Pattern {
    pub fn translate(java: &str) -> Result<Self, String> {
        if java.len() > MAX_PATTERN_BYTES {
            return Err(format!("the pattern is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let mut text = String::new();
        let mut in_class = false;
        let mut after_quantifier = false;
        let mut has_choice = false;
        let mut rest = java;
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            let follows_quantifier = std::mem::take(&mut after_quantifier);
            match character {
                '\\' => {
                    rest = escape(rest, &mut text)?;
                    continue;
                }
                '[' if in_class => return Err(lacks("a class inside a class")),
                '&' if in_class && rest.starts_with('&') => return Err(lacks("`&&` in a class")),
                '[' => {
                    if rest.starts_with(']') || rest.starts_with("^]") {
                        return Err(lacks("a `]` with no backslash at the start of a class"));
                    }
                    in_class = true;
                }
                ']' => in_class = false,
                _ if in_class => {}
                '+' if follows_quantifier => return Err(lacks("possessive quantifiers")),
                '?' if follows_quantifier => has_choice = true,
                '?' if text.ends_with('(') && !text.ends_with("\\(") => check_group(rest)?,
                '*' | '+' | '?' | '}' => after_quantifier = true,
                '|' => has_choice = true,
                _ => {}
            }
            text.push(character);
        }
        let compile =
            |text: &str| Regex::new(text).map_err(|error| format!("the pattern is not valid: {error}"));
        let search = compile(&text)?;
        let whole = compile(&format!("^(?:{text})$"))?;
        Ok(Self { text, may_stop_early: has_choice, search, whole })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.whole.is_match(name)
    }

    pub fn groups(&self) -> usize {
        self.search.captures_len() - 1
    }

    /// What Java's `replaceFirst` gives for a name that the pattern matches.
    pub fn replace_first(&self, name: &str, replacement: &Replacement) -> String {
        self.search.replace(name, replacement.text.as_str()).into_owned()
    }

    /// What a `route` step gives.
    pub fn replace_whole(&self, name: &str, replacement: &Replacement) -> String {
        self.whole.replace(name, replacement.text.as_str()).into_owned()
    }

    /// Translates the argument of `replaceFirst`.
    pub fn replacement(&self, java: &str) -> Result<Replacement, &'static str> {
        const NO_GROUP: &str = "a `$` must be followed by a group of the pattern";
        let mut pieces = Vec::new();
        let mut characters = java.chars().peekable();
        while let Some(character) = characters.next() {
            pieces.push(match character {
                '$' if characters.next_if_eq(&'{').is_some() => {
                    let name: String =
                        characters.by_ref().take_while(|character| *character != '}').collect();
                    Piece::Group(
                        self.search.capture_names().position(|known| known == Some(&name)).ok_or(NO_GROUP)?,
                    )
                }
                '$' => {
                    let digit = |character: &char| character.to_digit(10).map(|digit| digit as usize);
                    let first = characters.next().as_ref().and_then(digit);
                    let mut group = first.filter(|group| *group <= self.groups()).ok_or(NO_GROUP)?;
                    // Java takes further digits only while they still name a group.
                    while let Some(longer) = characters.peek().and_then(digit).map(|digit| group * 10 + digit)
                        && longer <= self.groups()
                    {
                        group = longer;
                        characters.next();
                    }
                    Piece::Group(group)
                }
                '\\' => Piece::Literal(characters.next().ok_or("the text ends in a backslash")?),
                other => Piece::Literal(other),
            });
        }
        if pieces.contains(&Piece::Literal('$')) {
            return Err("a topic's new name can't have a `$`");
        }
        let write = |braces: fn(Option<&Piece>) -> bool| -> String {
            let piece = |(index, piece): (usize, &Piece)| match piece {
                Piece::Literal(character) => character.to_string(),
                Piece::Group(group) if braces(pieces.get(index + 1)) => format!("${{{group}}}"),
                Piece::Group(group) => format!("${group}"),
            };
            pieces.iter().enumerate().map(piece).collect()
        };
        Ok(Replacement {
            text: write(|_| true),
            for_route: write(|next| matches!(next, Some(Piece::Literal('0'..='9')))),
            has_whole_match: pieces.contains(&Piece::Group(0)),
        })
    }
}

#[derive(PartialEq)]
enum Piece {
    Literal(char),
    Group(usize),
}

pub struct Replacement {
    text: String,
    /// The `to` of a `route` step.
    pub for_route: String,
    pub has_whole_match: bool,
}

fn lacks(feature: &str) -> String {
    format!(
        "keylane's patterns match in linear time, and don't have {feature}; write the pattern another way"
    )
}

/// Translates what follows a backslash, and returns the text after it.
fn escape<'a>(rest: &'a str, text: &mut String) -> Result<&'a str, String> {
    let character = rest.chars().next().ok_or("the pattern ends in a backslash")?;
    let rest = &rest[character.len_utf8()..];
    match character {
        'Q' => {
            let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
            *text += &regex_lite::escape(quoted);
            return Ok(after);
        }
        'd' | 'D' | 'w' | 'W' | 's' | 'S' | 'b' | 'B' | 'A' | 'z' | 't' | 'n' | 'r' => {
            text.extend(['\\', character])
        }
        '0'..='9' | 'k' => return Err(lacks("backreferences")),
        _ if character.is_ascii_alphabetic() => return Err(lacks(&format!("`\\{character}`"))),
        // In Java, this is always the character itself. Here, `\<` would be the start of a word.
        _ => *text += &regex_lite::escape(&character.to_string()),
    }
    Ok(rest)
}

/// `rest` is what follows `(?`.
fn check_group(rest: &str) -> Result<(), String> {
    let is_named = rest.strip_prefix('<').is_some_and(|name| name.starts_with(char::is_alphabetic));
    match is_named || [":", "i)", "i:"].iter().any(|start| rest.starts_with(start)) {
        true => Ok(()),
        false => Err(lacks("look-around, atomic groups, or flags other than `i`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_keep_their_meaning() {
        for (java, ours) in [
            (r"shop\.(?<table>\w+)", r"shop\.(?<table>\w+)"),
            (r"\Qa.b\E\_\<[+*]+", r"a\.b_<[+*]+"),
            (r"(?i)\(?a{2}", r"(?i)\(?a{2}"),
        ] {
            assert_eq!(Pattern::translate(java).unwrap().text, ours);
        }
    }

    #[test]
    fn what_would_mean_something_else_is_refused() {
        for java in [
            "a*+",
            "a{2}+",
            "(?!x).*",
            "(?<=a)b",
            "(?>a)",
            r"(a)\1",
            r"\p{L}",
            "[a-z&&[^b]]",
            "[[:alpha:]]",
            "(?x)a b",
            "(",
            "a\\",
        ] {
            assert!(Pattern::translate(java).is_err(), "{java}");
        }
    }

    #[test]
    fn groups_are_numbered_as_in_java() {
        let pattern = Pattern::translate(r"(?<db>\w+)\.(\w+)").unwrap();
        let replacement = pattern.replacement(r"$2_${db}$12\.").unwrap();
        assert_eq!(replacement.for_route, "$2_$1${1}2.");
        assert_eq!(pattern.replace_first("a.b", &replacement), "b_aa2.");
        assert!(["$3", "$", "${x}", r"\$"].iter().all(|java| pattern.replacement(java).is_err()));
    }
}
