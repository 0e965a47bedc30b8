//! Which topics a pipeline reads: `source.topics`, or `source.topic_pattern`.

use std::fmt;

use regex_lite::Regex;

use crate::syntax::{Syntax, refuse_credentials};

#[derive(Clone, Debug)]
pub enum Topics {
    /// Sorted, with no duplicates.
    Named(Vec<String>),
    /// The pattern as it was written, and compiled to match whole names, as Kafka Connect's `topics.regex` does.
    Matching(String, Regex),
}

impl Default for Topics {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

impl Topics {
    pub(super) fn named(mut names: Vec<String>) -> Self {
        names.sort();
        names.dedup();
        Self::Named(names)
    }

    /// The topics that match `pattern`, if it is valid.
    pub fn matching(pattern: &str) -> Option<Self> {
        TopicPattern::parse(pattern).ok()
    }

    /// The internal topics of Kafka and Debezium start with `__`. They match only a pattern that has `__` too.
    pub fn include(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == topic),
            Self::Matching(text, pattern) => {
                pattern.is_match(topic) && (!topic.starts_with("__") || text.contains("__"))
            }
        }
    }
}

impl fmt::Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(names) => write!(f, "`{}`", names.join("`, `")),
            Self::Matching(text, _) => write!(f, "the topics that match `{text}`"),
        }
    }
}

impl PartialEq for Topics {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Eq for Topics {}

pub(super) struct TopicPattern;

impl Syntax for TopicPattern {
    type Value = Topics;

    fn parse(text: &str) -> Result<Topics, String> {
        let text = text.trim();
        refuse_credentials(text)?;
        // The pattern is compiled alone first, so that an unbalanced `)` can't close the group around it.
        let whole_name = Regex::new(text).and_then(|pattern| Regex::new(&format!("^(?:{pattern})$")));
        whole_name
            .map(|whole_name| Topics::Matching(text.to_owned(), whole_name))
            .map_err(|error| format!(r"expected a regular expression, such as 'shop\..*': {error}"))
    }
}
