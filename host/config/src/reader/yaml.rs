//! Parses YAML into a tree in which every node has its line number.

use std::collections::HashMap;

use keylane_core::secret::MASK;
use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::error::{ConfigError, ConfigErrorKind, YamlError};
use crate::masking::shown_key;

const MAX_DEPTH: usize = 32;

/// The limit on the tree's size. It counts each alias in full, since a few nested aliases can expand to gigabytes.
pub const MAX_EXPANDED_BYTES: usize = 8 << 20;

/// Inside `[…]` and `{…}`, the parser would read the punctuation of `${A:-b,c}` as YAML syntax. So that punctuation
/// is replaced with these Unicode noncharacters before parsing, and restored afterwards.
const MASKS: [(char, &str); 3] = [('{', "\u{fdd0}"), ('}', "\u{fdd1}"), (',', "\u{fdd2}")];

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Null,
    /// A scalar is `plain` if it has no quotes. Only a plain scalar becomes a number or a boolean in JSON.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    /// Each value has the line of its key.
    Map(Vec<(String, Node)>),
}

impl Node {
    /// A null or an empty list means the same as an absent key.
    pub fn is_empty(&self) -> bool {
        matches!(&self.kind, Kind::Null) || matches!(&self.kind, Kind::List(items) if items.is_empty())
    }

    /// A node that is not a mapping has no entries.
    pub fn entries(&self) -> &[(String, Self)] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    /// The value of the key `name`, in any letter case.
    pub fn get(&self, name: &str) -> Option<&Self> {
        self.entries().iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Removes the value at `path`, such as `store.url`.
    pub fn clear(&mut self, path: &str) {
        if let Some(node) = self.at_path(path) {
            node.kind = Kind::Null;
        }
    }

    /// If `path` has a scalar or a list, replaces that value with the mapping `{ key: value }`.
    pub fn wrap_in_mapping(&mut self, path: &str, key: &str) {
        if let Some(node) =
            self.at_path(path).filter(|node| !node.is_empty() && !matches!(node.kind, Kind::Map(_)))
        {
            node.kind = Kind::Map(vec![(key.to_owned(), node.clone())]);
        }
    }

    fn at_path(&mut self, path: &str) -> Option<&mut Self> {
        path.split('.').try_fold(self, |node, name| {
            let Kind::Map(entries) = &mut node.kind else { return None };
            entries.iter_mut().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        })
    }

    /// The number of levels below this node.
    fn height(&self) -> usize {
        let below = match &self.kind {
            Kind::List(items) => items.iter().map(Self::height).max(),
            Kind::Map(entries) => entries.iter().map(|(_, value)| value.height()).max(),
            Kind::Null | Kind::Scalar { .. } => None,
        };
        below.map_or(0, |height| height + 1)
    }
}

pub fn parse(text: &str) -> Result<Node, ConfigError> {
    parse_document(text).map_err(|error| match error.kind {
        ConfigErrorKind::Yaml(YamlError::Syntax(_))
            if let Some(line) = no_break_space_near(text, error.line) =>
        {
            YamlError::NoBreakSpace.at(line)
        }
        _ => error,
    })
}

/// The parser may notice a no-break space in place of YAML's own space only on the next line.
fn no_break_space_near(text: &str, error_line: usize) -> Option<usize> {
    let is_misplaced =
        |line: &str| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}');
    let mut nearby = (1..).zip(text.lines()).take(error_line).skip(error_line.saturating_sub(2));
    nearby.find(|(_, line)| is_misplaced(line)).map(|(number, _)| number)
}

fn parse_document(text: &str) -> Result<Node, ConfigError> {
    let masked = mask(text.strip_prefix('\u{feff}').unwrap_or(text));
    let mut builder =
        Builder { events: Parser::new_from_str(&masked), anchors: HashMap::new(), bytes: 0, anchor_bytes: 0 };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, line) => documents.push(builder.node(event, line, 0)?),
        }
    }
    documents.retain(|document| !document.is_empty());
    match documents.as_slice() {
        [] => Err(YamlError::Empty.at(1)),
        [_] => Ok(documents.remove(0)),
        [_, second, ..] => Err(YamlError::SecondDocument.at(second.line)),
    }
}

struct Builder<'a> {
    events: Parser<'a, saphyr_parser::StrInput<'a>>,
    /// Each anchored node, and its size.
    anchors: HashMap<usize, (Node, usize)>,
    /// The size of the tree so far.
    bytes: usize,
    /// The size of the copies in `anchors`.
    anchor_bytes: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), ConfigError> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => Err(YamlError::Syntax(error.info().to_owned()).at(error.marker().line())),
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, ConfigError> {
        let before = self.bytes;
        self.count_bytes(size_of::<Node>(), line)?;
        let too_deep = || Err(YamlError::TooDeep { levels: MAX_DEPTH }.at(line));
        let (kind, anchor) = match event {
            _ if depth > MAX_DEPTH => return too_deep(),
            Event::Scalar(text, ScalarStyle::Plain, anchor, _)
                if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") =>
            {
                (Kind::Null, anchor)
            }
            Event::Scalar(text, style, anchor, _) => {
                self.count_bytes(text.len(), line)?;
                (Kind::Scalar { text: unmask(&text), plain: style == ScalarStyle::Plain }, anchor)
            }
            Event::SequenceStart(anchor, _) => (Kind::List(self.children(depth)?), anchor),
            Event::MappingStart(anchor, _) => (Kind::Map(entries(self.children(depth)?)?), anchor),
            Event::Alias(anchor) if let Some((node, bytes)) = self.anchors.get(&anchor).cloned() => {
                self.count_bytes(bytes, line)?;
                if depth + node.height() > MAX_DEPTH {
                    return too_deep();
                }
                (node.kind, 0)
            }
            _ => return Err(YamlError::RecursiveAlias.at(line)),
        };
        let node = Node { line, kind };
        if anchor != 0 {
            self.anchor_bytes += self.bytes - before;
            self.count_bytes(0, line)?;
            self.anchors.insert(anchor, (node.clone(), self.bytes - before));
        }
        Ok(node)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>, ConfigError> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, line) => children.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    fn count_bytes(&mut self, bytes: usize, line: usize) -> Result<(), ConfigError> {
        self.bytes += bytes;
        if self.bytes + self.anchor_bytes > MAX_EXPANDED_BYTES {
            return Err(YamlError::TooLarge { mebibytes: MAX_EXPANDED_BYTES >> 20 }.at(line));
        }
        Ok(())
    }
}

/// Pairs a mapping's keys and values. `<<` merges in the entries of another mapping, unless this one has their keys.
fn entries(children: Vec<Node>) -> Result<Vec<(String, Node)>, ConfigError> {
    let mut entries = Vec::new();
    let mut merged = Vec::new();
    let mut lines = HashMap::new();
    let mut children = children.into_iter();
    while let (Some(Node { line, kind: key }), Some(value)) = (children.next(), children.next()) {
        let Kind::Scalar { text: name, .. } = key else {
            return Err(YamlError::KeyIsNotText.at(line));
        };
        if let Some(first_line) = lines.insert(name.to_lowercase(), line) {
            // Header names and capitalised keys are names too, so the lower case decides.
            let shown = shown_key(&name.to_lowercase(), !value.is_empty(), &[]);
            let key = if shown.ends_with(MASK) { shown } else { name };
            return Err(YamlError::DuplicateKey { key, first_line }.at(line));
        }
        match value.kind {
            Kind::Map(more) if name == "<<" => merged = more,
            kind => entries.push((name, Node { line, kind })),
        }
    }
    entries.extend(merged.into_iter().filter(|(name, _)| !lines.contains_key(&name.to_lowercase())));
    Ok(entries)
}

fn mask(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut remaining = text;
    while let Some(start) = remaining.find("${") {
        // Outside a default, a quote ends the reference: the punctuation after a string such as "$${" is YAML syntax.
        let mut in_default = false;
        let is_last = |&(at, character): &(usize, char)| {
            in_default |= remaining[start + at..].starts_with(":-");
            matches!(character, '}' | '\n') || (matches!(character, '"' | '\'') && !in_default)
        };
        let end =
            remaining[start..].char_indices().find(is_last).map_or(remaining.len(), |(at, _)| start + at + 1);
        masked += &remaining[..start];
        masked += &MASKS
            .iter()
            .fold(remaining[start..end].to_owned(), |text, (character, mask)| text.replace(*character, mask));
        remaining = &remaining[end..];
    }
    masked + remaining
}

fn unmask(text: &str) -> String {
    MASKS.iter().fold(text.to_owned(), |text, (character, mask)| text.replace(mask, &character.to_string()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn as_json(node: Node) -> Value {
        match node.kind {
            Kind::Null => Value::Null,
            Kind::Scalar { text, .. } => text.into(),
            Kind::List(items) => items.into_iter().map(as_json).collect(),
            Kind::Map(entries) => entries.into_iter().map(|(key, value)| (key, as_json(value))).collect(),
        }
    }

    fn document() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![Just(Value::Null), r#"[a-b${},:#"'\\ \né\[\]*&]{0,8}"#.prop_map(Value::from)];
        leaf.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map("[a-c]{1,2}", inner, 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(keylane_core::fixtures::seeded())]

        #[test]
        fn json_is_read_as_the_same_tree(value in document()) {
            let value = serde_json::json!({ "top": value });
            for text in [format!("{value}"), format!("{value:#}")] {
                prop_assert_eq!(parse(&text).map(as_json), Ok(value.clone()), "{}", text);
            }
        }

        #[test]
        fn any_text_gives_a_tree_or_an_error_on_one_of_its_lines(
            text in r#"([\[\]{},"'#|>?!é\t\n]|: |- |  |a|&a |\*a|<<|---|\$\{){0,24}"#
        ) {
            if let Err(ConfigError { line, .. }) = parse(&text) {
                prop_assert!((1..=text.lines().count() + 1).contains(&line), "line {}", line);
            }
        }
    }
}
