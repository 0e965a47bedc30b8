//! YAML as a tree in which every node knows its line.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::ConfigError;

const MAX_DEPTH: usize = 32;

/// Counted with aliases expanded, since a few of them can stand for gigabytes.
pub const MAX_EXPANDED_BYTES: usize = 8 << 20;

/// Inside `[…]` and `{…}` YAML would take the punctuation of `${A:-b,c}` for its own, so the parser
/// gets these noncharacters in its place.
const MASKS: [(char, &str); 3] = [('{', "\u{fdd0}"), ('}', "\u{fdd1}"), (',', "\u{fdd2}")];

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Null,
    /// Only a `plain` one, with no quotes, can be a number or a boolean.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    /// Each value has its key's line.
    Map(Vec<(String, Node)>),
}

impl Node {
    /// Whether it is as good as absent.
    pub fn is_empty(&self) -> bool {
        matches!(&self.kind, Kind::Null) || matches!(&self.kind, Kind::List(items) if items.is_empty())
    }

    /// How many levels there are below it.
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
    let masked = mask(text.strip_prefix('\u{feff}').unwrap_or(text));
    let mut builder =
        Builder { events: Parser::new_from_str(&masked), anchors: HashMap::new(), bytes: 0, anchored: 0 };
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
        [] => Err(ConfigError::new(1, "the file is empty")),
        [_] => Ok(documents.remove(0)),
        [_, second, ..] => {
            Err(ConfigError::new(second.line, "a file holds one pipeline; put this one in a file of its own"))
        }
    }
}

struct Builder<'a> {
    events: Parser<'a, saphyr_parser::StrInput<'a>>,
    /// Each anchored node, and its size.
    anchors: HashMap<usize, (Node, usize)>,
    bytes: usize,
    /// The size of the copies in `anchors`.
    anchored: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), ConfigError> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let hint =
                    "YAML is indented with spaces, and a value with [, {, # or `: ` in it needs quotes";
                Err(ConfigError::new(error.marker().line(), format!("not YAML: {}. {hint}", error.info())))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, ConfigError> {
        let before = self.bytes;
        self.spend(size_of::<Node>(), line)?;
        let too_deep = || Err(ConfigError::new(line, format!("nested deeper than {MAX_DEPTH} levels")));
        let (kind, anchor) = match event {
            _ if depth > MAX_DEPTH => return too_deep(),
            Event::Scalar(text, ScalarStyle::Plain, anchor, _)
                if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") =>
            {
                (Kind::Null, anchor)
            }
            Event::Scalar(text, style, anchor, _) => {
                self.spend(text.len(), line)?;
                (Kind::Scalar { text: unmask(&text), plain: style == ScalarStyle::Plain }, anchor)
            }
            Event::SequenceStart(anchor, _) => (Kind::List(self.children(depth)?), anchor),
            Event::MappingStart(anchor, _) => (Kind::Map(entries(self.children(depth)?)?), anchor),
            Event::Alias(anchor) if let Some((node, bytes)) = self.anchors.get(&anchor).cloned() => {
                self.spend(bytes, line)?;
                if depth + node.height() > MAX_DEPTH {
                    return too_deep();
                }
                (node.kind, 0)
            }
            _ => return Err(ConfigError::new(line, "an alias can't be inside its own anchor")),
        };
        let node = Node { line, kind };
        if anchor != 0 {
            self.anchored += self.bytes - before;
            self.spend(0, line)?;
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

    fn spend(&mut self, bytes: usize, line: usize) -> Result<(), ConfigError> {
        self.bytes += bytes;
        if self.bytes + self.anchored > MAX_EXPANDED_BYTES {
            return Err(ConfigError::new(
                line,
                format!("the file expands to more than {} MiB", MAX_EXPANDED_BYTES >> 20),
            ));
        }
        Ok(())
    }
}

/// Pairs a mapping's keys and values. `<<` merges in another mapping, whose entries give way.
fn entries(children: Vec<Node>) -> Result<Vec<(String, Node)>, ConfigError> {
    let (mut entries, mut merged, mut lines) = (Vec::new(), Vec::new(), HashMap::new());
    let mut children = children.into_iter();
    while let (Some(Node { line, kind: key }), Some(value)) = (children.next(), children.next()) {
        let Kind::Scalar { text: name, .. } = key else {
            return Err(ConfigError::new(line, "a key must be text"));
        };
        if let Some(first) = lines.insert(name.to_lowercase(), line) {
            return Err(ConfigError::new(line, format!("`{name}` is already set on line {first}")));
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
    let (mut masked, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find("${") {
        // Except in a default, a quote ends it: the punctuation after a string such as "$${" is YAML's.
        let mut in_default = false;
        let is_last = |&(at, mark): &(usize, char)| {
            in_default |= rest[start + at..].starts_with(":-");
            matches!(mark, '}' | '\n') || (matches!(mark, '"' | '\'') && !in_default)
        };
        let end = rest[start..].char_indices().find(is_last).map_or(rest.len(), |(at, _)| start + at + 1);
        masked += &rest[..start];
        masked +=
            &MASKS.iter().fold(rest[start..end].to_owned(), |text, (mark, mask)| text.replace(*mark, mask));
        rest = &rest[end..];
    }
    masked + rest
}

fn unmask(text: &str) -> String {
    MASKS.iter().fold(text.to_owned(), |text, (mark, mask)| text.replace(mask, &mark.to_string()))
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
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn json_is_read_as_the_same_tree(value in document()) {
            let value = serde_json::json!({ "top": value });
            for text in [format!("{value}"), format!("{value:#}")] {
                prop_assert_eq!(parse(&text).map(as_json), Ok(value.clone()), "{}", text);
            }
        }

        #[test]
        fn any_text_gives_a_tree_or_a_mistake_on_one_of_its_lines(
            text in r#"([\[\]{},"'#|>?!é\t\n]|: |- |  |a|&a |\*a|<<|---|\$\{){0,24}"#
        ) {
            if let Err(ConfigError { line, .. }) = parse(&text) {
                prop_assert!((1..=text.lines().count() + 1).contains(&line), "line {}", line);
            }
        }
    }
}
