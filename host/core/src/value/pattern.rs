//! Regular expressions from a pipeline's file. Matching takes time in proportion to the length of the text.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, PoisonError, RwLock};

use regex_lite::{Regex, RegexBuilder};

const MAX_PATTERN_BYTES: usize = 1_000;

/// The limit on a compiled pattern, which bounds the work for each byte of text. `(a{100}){100}` is over it.
const MAX_COMPILED_BYTES: usize = 128 << 10;

const MAX_CACHED_NAMES: usize = 10_000;
const MAX_CACHED_NAME_BYTES: usize = 256;

/// A pattern that matches whole texts.
#[derive(Clone, Debug)]
pub struct Pattern {
    written: String,
    whole: Regex,
    names: NameCache<bool>,
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.whole.is_match(text)
    }

    /// Like [`Self::matches`], for a topic or a table, whose name comes again and again.
    pub fn matches_name(&self, name: &str) -> bool {
        self.names.get(name, || self.matches(name))
    }

    /// The index of the group that has this number or this name.
    pub fn group(&self, name: &str) -> Option<usize> {
        match name.parse() {
            Ok(number) => (number < self.whole.captures_len()).then_some(number),
            Err(_) => self.whole.capture_names().position(|known| known == Some(name)),
        }
    }

    /// The text of each group, if `text` matches. Group 0 is the whole text.
    pub fn groups<'t>(&self, text: &'t str) -> Option<Vec<&'t str>> {
        Some(
            self.whole.captures(text)?.iter().map(|group| group.map_or("", |group| group.as_str())).collect(),
        )
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!("the pattern is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let compile = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
        // The pattern is compiled alone first, so that an unbalanced `)` can't close the group around it.
        let whole = compile(text).and_then(|_| compile(&format!("^(?:{text})$")));
        let whole =
            whole.map_err(|error| format!(r"expected a regular expression, such as 'shop\..*': {error}"))?;
        Ok(Self { written: text.to_owned(), whole, names: NameCache::default() })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl Eq for Pattern {}

/// Remembers a result for each name. When it is full, it starts again.
#[derive(Clone, Debug, Default)]
pub struct NameCache<T>(Arc<RwLock<foldhash::HashMap<Box<str>, T>>>);

impl<T: Clone> NameCache<T> {
    pub fn get(&self, name: &str, compute: impl FnOnce() -> T) -> T {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(name) {
            return known.clone();
        }
        let result = compute();
        if name.len() <= MAX_CACHED_NAME_BYTES {
            let mut results = self.0.write().unwrap_or_else(PoisonError::into_inner);
            if results.len() == MAX_CACHED_NAMES {
                results.clear();
            }
            results.insert(name.into(), result.clone());
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_texts_and_never_backtracks() {
        let pattern = |text: &str| text.parse::<Pattern>().unwrap();
        assert!(pattern("a|ab").matches("ab") && !pattern("a").matches("ab"));
        assert!(!pattern("(a+)+b").matches(&"a".repeat(10_000)));
    }

    #[test]
    fn large_and_nonlinear_patterns_are_refused() {
        for text in ["(a{100}){100}", r"(a)\1", "(?=a)", "a)(b", &"a".repeat(1_001)] {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
        }
        assert!("a".repeat(1_000).parse::<Pattern>().is_ok());
    }
}
