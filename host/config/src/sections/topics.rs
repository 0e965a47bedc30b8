//! Which topics a pipeline reads: `source.topics`, or `source.topic_pattern`.

use std::fmt;

use regex_lite::Regex;

use super::section::Section;

#[derive(Clone, Debug)]
pub enum Topics {
    /// In order, and each once.
    Named(Vec<String>),
    /// As it was written, and so that it matches whole names, as Kafka Connect's `topics.regex` does.
    Matching(String, Regex),
}

impl Default for Topics {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

impl Topics {
    pub(super) fn read(section: &mut Section<'_>) -> Self {
        let Some(line) = section.line_of("topic_pattern") else {
            section.skip(&["topic_pattern"]);
            let mut names =
                section.require("topics", "[user-events]").list("topics", |text| super::name(text, 249));
            names.sort();
            names.dedup();
            return Self::Named(names);
        };
        if section.line_of("topics").is_some() {
            section.note(line, "set `source.topics` or `source.topic_pattern`, and not both");
        }
        section.skip(&["topics"]);
        let pattern = |text: &str| {
            let whole = Regex::new(text.trim()).and_then(|pattern| Regex::new(&format!("^(?:{pattern})$")));
            (whole.map(|whole| Self::Matching(text.trim().to_owned(), whole)))
                .map_err(|error| format!(r"it must be a regular expression, such as 'shop\..*': {error}"))
        };
        section.parse("topic_pattern", pattern).unwrap_or_default()
    }

    /// No pattern takes in the topics that Kafka and Debezium keep for themselves, whose names start with `__`.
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
