//! Reads one mapping of a pipeline's file, noting each mistake and going on.
//!
//! No message quotes a value, since any value may be a secret.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};

use super::expand::Expander;
use super::schema::Shape;
use super::yaml::{Kind, Node};
use super::{ConfigError, MAX_MISTAKES};

pub struct Reader<'a> {
    pub expander: Expander<'a>,
    pub mistakes: RefCell<Vec<ConfigError>>,
    /// What each key that was asked for takes, by its whole name. The JSON Schema is made from this.
    pub shapes: RefCell<BTreeMap<String, Shape>>,
}

impl<'a> Reader<'a> {
    pub fn new(expander: Expander<'a>) -> Self {
        Self { expander, mistakes: RefCell::default(), shapes: RefCell::default() }
    }

    fn has_given_up(&self) -> bool {
        self.mistakes.borrow().len() >= MAX_MISTAKES
    }

    fn expand(&self, text: &str) -> Result<String, String> {
        if self.has_given_up() { Err(String::new()) } else { self.expander.expand(text) }
    }
}

/// Keys match in any letter case. Those that were never asked for are reported when it is dropped.
pub struct Section<'a> {
    reader: &'a Reader<'a>,
    /// Such as `source.`, or empty at the top.
    prefix: String,
    pub line: usize,
    unread: Vec<(String, Node)>,
    known: Vec<&'static str>,
}

impl<'a> Section<'a> {
    pub fn new(reader: &'a Reader<'a>, name: &str, node: Node) -> Self {
        let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
        let mut section = Self { reader, prefix, line: node.line, unread: Vec::new(), known: Vec::new() };
        match node.kind {
            Kind::Map(entries) => section.unread = entries,
            Kind::Null => {}
            _ if name.is_empty() => section
                .note(node.line, "a pipeline is a mapping, with `name`, `source`, `store` and `plugin`"),
            _ => section.note(node.line, format!("`{name}` must be a mapping of keys to values")),
        }
        section
    }

    pub fn section(&mut self, key: &'static str) -> Self {
        self.expect(key, Shape::Section);
        let node = self.take(key).unwrap_or(Node { line: self.line, kind: Kind::Null });
        Self::new(self.reader, &format!("{}{key}", self.prefix), node)
    }

    /// The same, where one value or a list stands for a mapping with only its `main` key.
    pub fn section_or(&mut self, key: &'static str, main: &str) -> Self {
        self.expect(key, Shape::SectionOrList);
        let is_short = |(name, node): &&mut (String, Node)| {
            name.eq_ignore_ascii_case(key) && matches!(node.kind, Kind::Scalar { .. } | Kind::List(_))
        };
        if let Some((_, node)) = self.unread.iter_mut().find(is_short) {
            node.kind = Kind::Map(vec![(main.to_owned(), node.clone())]);
        }
        self.section(key)
    }

    /// Notes the key's absence, with an `example` of its value.
    pub fn require(&mut self, key: &'static str, example: &str) -> &mut Self {
        if self.line_of(key).is_none() {
            self.note(
                self.line,
                format!("`{}{key}` is missing; add a line such as `{key}: {example}`", self.prefix),
            );
        }
        self
    }

    pub fn line_of(&self, key: &str) -> Option<usize> {
        let is_set = |(name, node): &&(String, Node)| name.eq_ignore_ascii_case(key) && !node.is_empty();
        self.unread.iter().find(is_set).map(|(_, node)| node.line)
    }

    /// Accepts these keys without reading them.
    pub fn skip(&mut self, keys: &[&'static str]) {
        keys.iter().for_each(|key| drop(self.take(key)));
    }

    pub fn parse<T, E: Display>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        self.expect(key, Shape::Text);
        let node = self.take(key)?;
        self.scalar(key, &node, parse)
    }

    /// One value alone counts as a list.
    pub fn list<T, E: Display>(&mut self, key: &'static str, parse: impl Fn(&str) -> Result<T, E>) -> Vec<T> {
        self.expect(key, Shape::List);
        match self.take(key) {
            Some(Node { kind: Kind::List(items), .. }) => {
                items.iter().filter_map(|item| self.scalar(key, item, &parse)).collect()
            }
            other => other.and_then(|node| self.scalar(key, &node, parse)).into_iter().collect(),
        }
    }

    /// All of its entries, for a mapping whose keys are not keylane's.
    pub fn entries<T, E: Display>(mut self, parse: impl Fn(&str, &str) -> Result<T, E>) -> Vec<T> {
        let entries = std::mem::take(&mut self.unread);
        entries.iter().filter_map(|(key, node)| self.scalar(key, node, |value| parse(key, value))).collect()
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        let words: Vec<String> = choices.iter().map(|(word, _)| (*word).to_owned()).collect();
        self.expect(key, Shape::Choice(words.clone()));
        self.parse(key, |given| {
            let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(given.trim()));
            chosen.map(|(_, choice)| *choice).ok_or_else(|| format!("it must be one of {}", words.join(", ")))
        })
    }

    pub fn flag(&mut self, key: &'static str) -> Option<bool> {
        self.expect(key, Shape::Flag);
        self.choice(key, &[("true", true), ("false", false), ("yes", true), ("no", false)])
    }

    pub fn number(&mut self, key: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        self.expect(key, Shape::Number(range.clone()));
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.within(key, range, &wanted, |text| text.replace('_', "").parse().ok())
    }

    /// In bytes, though the range is in MiB.
    pub fn size(&mut self, key: &'static str, mebibytes: RangeInclusive<usize>) -> Option<usize> {
        let (low, high) = mebibytes.into_inner();
        let wanted = format!("a size from {low}MiB to {high}MiB");
        self.within(key, low << 20..=high << 20, &wanted, |text| {
            text.parse::<ByteSize>().ok()?.as_u64().try_into().ok()
        })
    }

    /// `wanted` says the range in words.
    pub fn duration(
        &mut self,
        key: &'static str,
        range: RangeInclusive<Duration>,
        wanted: &str,
    ) -> Option<Duration> {
        self.within(key, range, &format!("a time {wanted}, with its unit"), |text| {
            let span: Span = text.to_lowercase().parse().ok()?;
            span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        })
    }

    /// The whole mapping as JSON, and the line of each of its keys.
    pub fn into_json(mut self) -> (String, Vec<(String, usize)>) {
        let entries = std::mem::take(&mut self.unread);
        let lines = entries.iter().map(|(key, node)| (key.clone(), node.line)).collect();
        (self.json(&Node { line: self.line, kind: Kind::Map(entries) }), lines)
    }

    pub fn note(&self, line: usize, message: impl Into<String>) {
        if !self.reader.has_given_up() {
            self.reader.mistakes.borrow_mut().push(ConfigError::new(line, message));
        }
    }

    fn json(&self, node: &Node) -> String {
        let string = |text: &str| serde_json::Value::from(text).to_string();
        match &node.kind {
            Kind::Null => "null".to_owned(),
            Kind::Scalar { text, plain } => {
                let text =
                    self.reader.expand(text).map_err(|why| self.note(node.line, why)).unwrap_or_default();
                match serde_json::from_str::<serde_json::Value>(&text) {
                    // Passed on as written, so that no digit is lost.
                    Ok(json) if *plain && (json.is_number() || json.is_boolean()) => text,
                    _ => string(&text),
                }
            }
            Kind::List(items) => {
                format!("[{}]", items.iter().map(|item| self.json(item)).collect::<Vec<_>>().join(","))
            }
            Kind::Map(entries) => {
                let entries =
                    entries.iter().map(|(key, value)| format!("{}:{}", string(key), self.json(value)));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
            }
        }
    }

    fn within<T: PartialOrd>(
        &mut self,
        key: &'static str,
        range: RangeInclusive<T>,
        wanted: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Option<T> {
        self.parse(key, |text| {
            parse(text.trim())
                .filter(|value| range.contains(value))
                .ok_or_else(|| format!("it must be {wanted}"))
        })
    }

    fn scalar<T, E: Display>(
        &self,
        key: &str,
        node: &Node,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        let parsed = match &node.kind {
            Kind::Scalar { text, .. } => {
                self.reader.expand(text).and_then(|text| parse(&text).map_err(|why| why.to_string()))
            }
            Kind::Null => Err("it has no value".to_owned()),
            Kind::List(_) | Kind::Map(_) => Err("it must be one value, not a list or a mapping".to_owned()),
        };
        parsed.map_err(|why| self.note(node.line, format!("`{}{key}`: {why}", self.prefix))).ok()
    }

    /// The first that is said of a key is the most exact.
    fn expect(&self, key: &str, shape: Shape) {
        self.reader.shapes.borrow_mut().entry(format!("{}{key}", self.prefix)).or_insert(shape);
    }

    fn take(&mut self, key: &'static str) -> Option<Node> {
        self.known.push(key);
        let place = self.unread.iter().position(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(self.unread.remove(place).1).filter(|node| !node.is_empty())
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        for (key, node) in self.unread.iter().take(MAX_MISTAKES) {
            let hint = nearest(key, &self.known)
                .map(|known| format!("; did you mean `{known}`?"))
                .unwrap_or_default();
            self.note(node.line, format!("unknown key `{}{key}`{hint}", self.prefix));
        }
    }
}

pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(100).collect();
    known.iter().copied().min_by_key(|known| strsim::damerau_levenshtein(known, &word))
}
