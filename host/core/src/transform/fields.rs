//! The steps that move, add and remove fields.

use std::borrow::Cow;
use std::fmt;

use smallvec::SmallVec;

use super::path::FieldPath;
use super::row::{Constant, Faults, Field, IN_LIST, Marks, Node, Value};
use crate::contract::selector::Selector;
use crate::value::types::Fields;

pub(super) const IS_KEY_COLUMN: &str =
    "is in the source's primary key, so different rows would get the same key";

/// What `set` gives a field.
#[derive(Clone, Debug, PartialEq)]
pub enum NewValue {
    Constant(Constant),
    From(Selector),
}

impl NewValue {
    pub(super) fn selector(&self) -> Option<&Selector> {
        if let Self::From(selector) = self { Some(selector) } else { None }
    }
}

/// This spelling is saved in stores, so it must never change.
impl fmt::Display for NewValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(constant) => f.write_str(&constant.value().to_text(0)),
            Self::From(selector) => write!(f, "from {selector}"),
        }
    }
}

/// A value, with the schema of its types and the faults of the steps so far.
pub(super) struct Row<'a> {
    pub root: Node<'a>,
    pub schema: &'a [Fields],
    pub faults: Faults,
    /// Whether any field may be marked as a column of `source.key`.
    pub has_key_columns: bool,
    /// The columns of `source.key` that steps have taken from the top of the row.
    pub removed_key: Vec<Field<'a>>,
    /// The text with which `flatten` has joined names, if it has run.
    pub separator: Option<&'a str>,
}

impl<'a> Row<'a> {
    pub fn find(&mut self, path: &[String]) -> Option<&mut Node<'a>> {
        self.root.find(path, self.schema)
    }

    /// Calls `edit` on each value of the field. `edit` returns the reason if it fails.
    pub fn edit(&mut self, path: &FieldPath, edit: impl Fn(&mut Node<'a>) -> Result<(), Cow<'static, str>>) {
        self.refuse_json_text(path);
        let Self { root, schema, faults, .. } = self;
        for form in path.forms() {
            root.visit(form, schema, &mut |node| {
                if let Err(reason) = edit(node) {
                    faults.fail(node, path, reason);
                }
            });
        }
    }

    pub fn drop(&mut self, path: &FieldPath) {
        self.refuse_json_text(path);
        for (name, outer) in path.forms().filter_map(<[String]>::split_last) {
            self.root.visit(outer, self.schema, &mut |node| remove(node, name, self.schema));
        }
    }

    pub fn keep(&mut self, paths: &[FieldPath]) {
        let paths: Paths<'_> = paths.iter().flat_map(FieldPath::forms).collect();
        keep(&mut self.root, &paths, self.schema);
    }

    /// All fields are taken out before any is put back, so two fields can swap names.
    pub fn rename(&mut self, pairs: &'a [(FieldPath, FieldPath)]) {
        let taken: SmallVec<[_; 4]> = pairs.iter().map(|(old, _)| self.take(old)).collect();
        for (taken, (old, new)) in taken.into_iter().zip(pairs).rev() {
            let Some((index, node)) = taken else { continue };
            // The field keeps its place, which decides the order of a new table's columns.
            if let ([name], Some(fields)) = (new.names(), self.root.fields_mut())
                && !fields.iter().any(|(known, _)| known == name)
            {
                fields.insert(index.min(fields.len()), (Cow::Borrowed(name), node));
                continue;
            }
            // A null object stays null when one of its fields is renamed.
            if let Some((name, outer)) = new.names().split_last()
                && node.value == Value::Null
                && let Some(parent) = self.find(outer)
                && matches!(parent.value, Value::Null | Value::NullRecord(_))
            {
                if let Some(fields) =
                    parent.fields_mut().filter(|fields| fields.iter().all(|(known, _)| known != name))
                {
                    fields.push((Cow::Borrowed(name), node));
                }
                continue;
            }
            match self.root.entry(new.names(), self.schema) {
                Ok(place) if !place.value.is_given() => *place = node,
                Ok(_) if !node.value.is_given() => {}
                Ok(place) => self.faults.fail(
                    place,
                    old,
                    format!("can't become `{new}`, which the record has already"),
                ),
                Err(reason) => drop(self.faults.report(format!("the field `{new}` {reason}"), false)),
            }
        }
    }

    pub fn set(&mut self, path: &'a FieldPath, node: Node<'a>) {
        match self.root.entry(path.names(), self.schema) {
            Ok(place) if place.marks.key_column.is_some() => self.faults.fail(place, path, IS_KEY_COLUMN),
            Ok(place) => *place = node,
            Err(reason) => drop(self.faults.report(format!("the field `{path}` {reason}"), false)),
        }
    }

    /// A field of a null is null, so that the column that it goes to is cleared.
    pub fn copy(&mut self, path: &[String]) -> Node<'a> {
        if let Some(node) = self.find(path) {
            return Node {
                marks: Marks { is_placeholder: node.marks.is_placeholder, ..Marks::default() },
                ..node.clone()
            };
        }
        let is_in_null = (1..path.len())
            .any(|depth| self.find(&path[..depth]).is_some_and(|node| node.value == Value::Null));
        Node::from(if is_in_null { Value::Null } else { Value::Absent })
    }

    pub fn has(&mut self, path: &FieldPath) -> bool {
        path.forms().any(|form| self.find(form).is_some())
    }

    pub fn extract(&mut self, path: &FieldPath) {
        match self.take(path) {
            Some((_, node)) if node.value != Value::Absent => self.root = node,
            _ => self.faults.fail(&mut self.root, path, "is missing"),
        }
    }

    pub fn wrap(&mut self, name: &'a str) {
        let mut inner = std::mem::take(&mut self.root);
        if let Value::Bytes(bytes) = &inner.value {
            match str::from_utf8(bytes) {
                Ok(text) => inner.value = Value::Text(text.to_owned().into()),
                Err(_) => self.faults.fail(&mut inner, name, "would not be UTF-8 text"),
            }
        }
        self.root.value = Value::Object(vec![(name.into(), inner)]);
    }

    /// Removes the field, and returns it with its index in the row. A field of a null is null, so that the column
    /// that it goes to is cleared.
    fn take(&mut self, path: &FieldPath) -> Option<(usize, Node<'a>)> {
        self.refuse_json_text(path);
        let mut is_in_null = false;
        for (name, outer) in path.forms().filter_map(<[String]>::split_last) {
            let mut parent = Some(&mut self.root);
            for (depth, part) in outer.iter().chain([name]).enumerate() {
                let Some(node) = parent.take() else { break };
                node.open(self.schema);
                if node.value.is_list() {
                    self.faults.fail(node, path, IN_LIST);
                }
                is_in_null |= depth > 0 && node.value == Value::Null;
                if let Value::Failed(_) = node.value {
                    return Some((usize::MAX, node.value.clone().into()));
                }
                let Some(fields) = node.fields_mut() else { break };
                let Some(index) = fields.iter().position(|(known, _)| known == part) else { break };
                if depth == outer.len() {
                    return Some((if depth == 0 { index } else { usize::MAX }, fields.remove(index).1));
                }
                parent = Some(&mut fields[index].1);
            }
        }
        is_in_null.then(|| (usize::MAX, Value::Null.into()))
    }

    /// A field inside JSON text can't be reached. Skipping it would leave a value unmasked.
    fn refuse_json_text(&mut self, path: &FieldPath) {
        let Self { root, schema, faults, .. } = self;
        for depth in 0..path.names().len() {
            root.visit(&path.names()[..depth], schema, &mut |node| {
                if matches!(&node.value, Value::Text(text) if text.trim_start().starts_with(['{', '['])) {
                    faults.fail(node, path, "is inside JSON text; first cast that text to `json`");
                }
            });
        }
    }
}

fn remove<'a>(node: &mut Node<'a>, name: &str, schema: &'a [Fields]) {
    node.open(schema);
    if let Value::List(items) = &mut node.value {
        items.iter_mut().for_each(|item| remove(item, name, schema));
    } else if let Some(fields) = node.fields_mut() {
        fields.retain(|(known, _)| known != name);
    }
}

type Paths<'p> = SmallVec<[&'p [String]; 16]>;

fn keep<'a>(node: &mut Node<'a>, paths: &[&[String]], schema: &'a [Fields]) {
    node.open(schema);
    if let Value::List(items) = &mut node.value {
        return items.iter_mut().for_each(|item| keep(item, paths, schema));
    }
    let Some(fields) = node.fields_mut() else { return };
    fields.retain_mut(|(name, node)| {
        let named = paths.iter().filter_map(|path| path.split_first()).filter(|(first, _)| **first == **name);
        let inner: Paths<'_> = named.map(|(_, rest)| rest).collect();
        if inner.is_empty() || inner.iter().any(|rest| rest.is_empty()) {
            return !inner.is_empty();
        }
        keep(node, &inner, schema);
        !matches!(node.value, Value::Bool(_) | Value::Number(_) | Value::Text(_))
    });
}
