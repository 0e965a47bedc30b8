//! Fills serde structs from a YAML tree, and collects every error with its line.
//!
//! serde stops at the first error. So the reader records the error, marks the node that caused it as invalid, and
//! starts again. An invalid node is read as if it were absent, so its field gets the default. Each pass marks one more
//! node, and [`MAX_ERRORS`] bounds the passes.

mod deserializer;
mod expand;
#[cfg(test)]
mod tests;
mod values;
pub mod yaml;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::marker::PhantomData;
use std::path::Path;
use std::ptr;
use std::rc::Rc;

use serde::de::DeserializeOwned;

pub use self::expand::Variables;
use self::expand::{ExpandError, Expander};
pub use self::values::{Entries, JsonText};
use self::yaml::{Kind, Node};
use crate::error::{ConfigError, ConfigErrorKind, MAX_ERRORS};
use crate::masking::{MAX_TYPO_EDITS, edit_distance, leading_name, replace_quoted, shown_key};

static ABSENT: Node = Node { line: 0, kind: Kind::Null };

/// A node's address identifies it, since the tree doesn't change while it is read.
type NodeId = *const Node;

pub struct Reader<'a> {
    document: &'a Node,
    expander: Expander<'a>,
    /// Each value is expanded once, so that a later pass reads no file again.
    expanded: RefCell<HashMap<NodeId, Rc<str>>>,
    invalid: RefCell<HashSet<NodeId>>,
    errors: RefCell<Vec<ConfigError>>,
}

impl<'a> Reader<'a> {
    /// The path in a `${file:…}` starts at `folder`.
    pub fn new(document: &'a Node, folder: &'a Path, variables: Variables<'a>) -> Self {
        Self {
            document,
            expander: Expander::new(folder, variables),
            expanded: RefCell::default(),
            invalid: RefCell::default(),
            errors: RefCell::default(),
        }
    }

    pub fn deserialize<T: DeserializeOwned + Default>(&self) -> T {
        let root = self.root();
        if !root.is_mapping() {
            root.report(ConfigErrorKind::NotAPipeline);
            return T::default();
        }
        while !self.has_too_many_errors() && !root.is_invalid() {
            if let Ok(value) = root.read(PhantomData::<T>) {
                return value;
            }
        }
        T::default()
    }

    pub fn root(&self) -> Cursor<'_> {
        let node = self.document;
        Cursor { reader: self, key: "".into(), node, line: node.line, parent_is_mapping: true }
    }

    pub fn take_errors(&self) -> Vec<ConfigError> {
        self.errors.take()
    }

    fn has_too_many_errors(&self) -> bool {
        self.errors.borrow().len() >= MAX_ERRORS
    }
}

/// Points at one key of the file, which may be absent. Rules that involve several keys report their errors through it.
#[derive(Clone)]
pub struct Cursor<'a> {
    reader: &'a Reader<'a>,
    /// The whole path, such as `source.format`. A list's items have the list's path.
    key: Rc<str>,
    node: &'a Node,
    /// For an absent key, the line of the nearest section that is present.
    line: usize,
    /// False below a section that was written as a single value or a list.
    parent_is_mapping: bool,
}

impl<'a> Cursor<'a> {
    /// `name` matches in any letter case.
    pub fn child(&self, name: &str) -> Self {
        match self.node.get(name) {
            Some(node) => self.entry(name, node),
            None => Self { line: self.line, ..self.entry(name, &ABSENT) },
        }
    }

    pub fn line(&self) -> usize {
        self.line
    }

    /// The keys of this mapping as they were written, each with its line.
    pub fn key_lines(&self) -> Vec<(String, usize)> {
        self.node.entries().iter().map(|(name, node)| (name.clone(), node.line)).collect()
    }

    /// The items of this list that can be read. One value stands for a list of one.
    pub fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let items = if let Kind::List(items) = &self.node.kind {
            &items[..]
        } else {
            std::slice::from_ref(self.node)
        };
        let list = self.clone();
        items.iter().map(move |item| list.item(item)).filter(|item| !item.is_invalid())
    }

    /// Whether an error has been reported for this key, or for a key below it.
    pub fn has_error_inside(&self) -> bool {
        self.reader.errors.borrow().iter().any(|error| match &error.kind {
            ConfigErrorKind::InvalidValue { key, .. } | ConfigErrorKind::UnknownKey { key, .. } => {
                key.strip_prefix(&*self.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            }
            _ => false,
        })
    }

    /// Whether this key has no value, or has an empty text, list or mapping.
    pub fn is_blank(&self) -> bool {
        match &self.node.kind {
            Kind::Null => true,
            Kind::Scalar { text, .. } => text.is_empty(),
            Kind::List(items) => items.is_empty(),
            Kind::Map(entries) => entries.is_empty(),
        }
    }

    /// Whether the file gives this key a value, valid or not.
    pub fn is_set(&self) -> bool {
        !self.node.is_empty()
    }

    /// Reports an error if this section doesn't set `name`.
    pub fn require(&self, name: &str, example: &str) {
        self.require_key(name, Some(format!("{name}: {example}")));
    }

    /// Reports an error in this key's value. `reason` must not quote the value.
    pub fn reject(&self, reason: impl Display) {
        self.report(ConfigErrorKind::InvalidValue { key: self.key.to_string(), reason: reason.to_string() });
    }

    /// Returns the value of `result`, or reports its error as an error in this key's value.
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|reason| self.reject(reason)).ok()
    }

    /// Converts each of this mapping's entries, and reports each error on its entry's line.
    pub fn check_entries<T, U>(
        &self,
        Entries(entries): Entries<T>,
        convert: impl Fn(&str, T) -> Result<U, String>,
    ) -> Vec<U> {
        let entries = entries.into_iter().take_while(|_| !self.reader.has_too_many_errors());
        let reject = |name: &str, reason: &str| {
            let node = self.child(name).node;
            let shown = shown_key(name, !node.is_empty(), &[]);
            self.entry(&shown, node).reject(replace_quoted(reason, name, &shown));
        };
        entries
            .filter_map(|(name, value)| convert(&name, value).map_err(|reason| reject(&name, &reason)).ok())
            .collect()
    }

    /// Whether the key `name` of this section was not read as the user meant it: its value has an error, or its name
    /// has a typo.
    pub fn has_error(&self, name: &str) -> bool {
        let child = self.child(name);
        let is_about_child = |error: &ConfigError| match &error.kind {
            ConfigErrorKind::InvalidValue { key, .. } => {
                key.strip_prefix(&*child.key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            }
            ConfigErrorKind::UnknownKey { key, .. } => {
                !child.is_set() && edit_distance(key, &child.key) <= MAX_TYPO_EDITS
            }
            _ => false,
        };
        !child.parent_is_mapping || self.reader.errors.borrow().iter().any(is_about_child)
    }

    fn require_key(&self, name: &str, example: Option<String>) {
        let child = self.child(name);
        // A section that is not a mapping already has an error.
        if !child.is_set() && child.parent_is_mapping {
            self.report(ConfigErrorKind::MissingKey { key: child.key.to_string(), example });
        }
    }

    fn report(&self, kind: ConfigErrorKind) {
        if !self.reader.has_too_many_errors() {
            self.reader.errors.borrow_mut().push(ConfigError { line: self.line, kind });
        }
    }

    fn entry(&self, name: &str, node: &'a Node) -> Self {
        let key = if self.key.is_empty() { name.into() } else { format!("{}.{name}", self.key).into() };
        Self { key, parent_is_mapping: self.parent_is_mapping && self.is_mapping(), ..self.item(node) }
    }

    fn item(&self, node: &'a Node) -> Self {
        Self { node, line: node.line, ..self.clone() }
    }

    /// An absent section counts as an empty mapping.
    fn is_mapping(&self) -> bool {
        matches!(self.node.kind, Kind::Map(_)) || !self.is_set()
    }

    fn is_invalid(&self) -> bool {
        self.reader.invalid.borrow().contains(&ptr::from_ref(self.node))
    }

    fn mark_invalid(&self) {
        self.reader.invalid.borrow_mut().insert(self.node);
    }

    /// Expands `text`, which is this node's.
    fn expand(&self, text: &str) -> Result<Rc<str>, ExpandError> {
        let mut expanded = self.reader.expanded.borrow_mut();
        if let Some(text) = expanded.get(&ptr::from_ref(self.node)) {
            return Ok(Rc::clone(text));
        }
        let text: Rc<str> = self.reader.expander.expand(text)?.into();
        expanded.insert(self.node, Rc::clone(&text));
        Ok(text)
    }
}

/// The name in `known` that is most like `word`.
pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    known.iter().copied().min_by_key(|known| edit_distance(leading_name(word), known))
}
