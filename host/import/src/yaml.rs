//! Prints YAML in which the connector's text stays text.

use std::fmt::Write;

use keylane_syntax::selector::Selector;

/// A value in the pipeline's own syntax, where `${NAME}` is a variable and `$${` is a literal `${`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text(String);

impl Text {
    pub fn variable(name: &str) -> Self {
        Self(format!("${{{name}}}"))
    }

    /// For a part of another `Text`'s [`Self::as_written`].
    pub fn written(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub fn as_written(&self) -> &str {
        &self.0
    }

    pub fn has_variable(&self) -> bool {
        self.0.replace("$${", "").contains("${")
    }

    pub fn then(mut self, next: impl Into<Self>) -> Self {
        let next = next.into().0;
        if self.0.ends_with('$') && next.starts_with("${") {
            // The `$` would escape the variable after it, so it becomes the default of a variable that nobody sets.
            self.0.pop();
            self.0 += "${KEYLANE_DOLLAR:-$}";
        } else if self.0.ends_with('$') && next.starts_with('{') {
            self.0.push('$');
        }
        Self(self.0 + &next)
    }
}

impl From<&str> for Text {
    fn from(literal: &str) -> Self {
        Self(literal.replace("${", "$${"))
    }
}

impl From<String> for Text {
    fn from(literal: String) -> Self {
        literal.as_str().into()
    }
}

impl From<&Selector> for Text {
    fn from(selector: &Selector) -> Self {
        selector.to_string().into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Text(Text),
    Number(u32),
    Flag(bool),
    List(Vec<Node>),
    Map(Map),
}

impl<T: Into<Text>> From<T> for Node {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

impl From<Map> for Node {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}

impl Node {
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    fn inline(&self) -> String {
        match self {
            Self::Text(text) => scalar(&text.0),
            Self::Number(number) => number.to_string(),
            Self::Flag(flag) => flag.to_string(),
            Self::List(items) => {
                format!("[{}]", items.iter().map(Self::inline).collect::<Vec<_>>().join(", "))
            }
            Self::Map(map) => {
                let entries: Vec<_> =
                    map.0.iter().map(|(key, value)| format!("{}: {}", scalar(key), value.inline())).collect();
                format!("{{ {} }}", entries.join(", "))
            }
        }
    }
}

/// A mapping that keeps its keys in the order in which they were first set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(Vec<(String, Node)>);

impl Map {
    pub fn of(key: &str, value: impl Into<Node>) -> Self {
        Self::default().with(key, value)
    }

    pub fn with(mut self, key: &str, value: impl Into<Node>) -> Self {
        self.set(key, value);
        self
    }

    pub fn set(&mut self, key: &str, value: impl Into<Node>) {
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((key.to_owned(), value.into())),
        }
    }

    pub fn set_some(&mut self, key: &str, value: Option<impl Into<Node>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    pub fn append(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, value)| self.set(&key, value));
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn has_in_any_case(&self, key: &str) -> bool {
        self.0.iter().any(|(name, _)| name.eq_ignore_ascii_case(key))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One key on each line. Empty mappings and lists are left out.
    pub fn write(&self, yaml: &mut String, indent: &str) {
        for (key, value) in &self.0 {
            let key = scalar(key);
            match value {
                Node::Map(map) if map.is_empty() => {}
                Node::List(items) if items.is_empty() => {}
                Node::Map(map) => {
                    let _ = writeln!(yaml, "{indent}{key}:");
                    map.write(yaml, &format!("{indent}  "));
                }
                Node::List(items) if matches!(items[0], Node::Map(_)) => {
                    let _ = writeln!(yaml, "{indent}{key}:");
                    items.iter().for_each(|item| write_item(yaml, indent, item));
                }
                value => drop(writeln!(yaml, "{indent}{key}: {}", value.inline())),
            }
        }
    }
}

impl<K: AsRef<str>, V: Into<Node>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::default(), |map, (key, value)| map.with(key.as_ref(), value))
    }
}

fn write_item(yaml: &mut String, indent: &str, item: &Node) {
    let Node::Map(map) = item else { return };
    for (index, (key, value)) in map.0.iter().enumerate() {
        let dash = if index == 0 { '-' } else { ' ' };
        let _ = writeln!(yaml, "{indent}  {dash} {}: {}", scalar(key), value.inline());
    }
}

/// Only a simple word is left without quotes.
fn scalar(text: &str) -> String {
    const KEYWORDS: &[&str] = &["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "_.-/".contains(character))
        && !KEYWORDS.contains(&text.to_ascii_lowercase().as_str());
    let is_invisible = |character: char| {
        character.is_control()
            || (character.is_whitespace() && character != ' ')
            || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    if is_word {
        return text.to_owned();
    }
    if !text.contains(is_invisible) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if is_invisible(character) => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
