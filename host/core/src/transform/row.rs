//! The value that the steps edit. It borrows from the decoded document, and opens only the parts that a step reaches.
//!
//! Each value carries its type, so a type follows its value through every step.

use std::borrow::Cow;
use std::fmt::Display;

use bytes::Bytes;

use super::typing;
use crate::value::json::Json;
use crate::value::types::{Fields, Type};

/// Room for the fields that steps add.
const SPARE_FIELDS: usize = 4;

pub(super) const IN_LIST: &str = "is inside a list";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Value<'a> {
    /// The schema has this field, and the row doesn't. An unchanged TOASTed value is an example.
    #[default]
    Absent,
    /// A step has failed on this value. The number is the index of its [`Fault`].
    Failed(usize),
    Null,
    Bool(bool),
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// A list or an object that no step has opened.
    Closed(&'a Json<'a>),
    List(Vec<Node<'a>>),
    Object(Vec<Field<'a>>),
    /// A null in place of a record, opened to show the fields of that record's schema.
    NullRecord(Vec<Field<'a>>),
    /// A whole value that its format doesn't decode.
    Bytes(Bytes),
}

pub(super) type Field<'a> = (Cow<'a, str>, Node<'a>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Node<'a> {
    pub value: Value<'a>,
    pub kind: Type,
    pub marks: Marks,
}

/// What the format knows about a field. It stays with the field under any name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Marks {
    /// The field's index among the columns of `source.key`.
    pub key_column: Option<u16>,
    /// The connector may have made the value up.
    pub is_placeholder: bool,
    pub is_delete_flag: bool,
    pub is_hashed: bool,
}

/// Why a step has failed. It never includes a value, which a later step might have masked.
#[derive(Debug)]
pub(super) struct Fault {
    /// The step's index.
    pub step: usize,
    pub message: String,
    /// The value was the empty string, which is also PostgreSQL's placeholder for text that it didn't log.
    pub was_empty: bool,
}

#[derive(Default)]
pub(super) struct Faults {
    /// The index of the step that is running.
    pub step: usize,
    pub all: Vec<Fault>,
}

impl Faults {
    /// Returns the fault's index. A fault that repeats in a list is kept once.
    pub fn report(&mut self, message: String, was_empty: bool) -> usize {
        let is_repeat =
            |last: &Fault| (last.step, &last.message, last.was_empty) == (self.step, &message, was_empty);
        if !self.all.last().is_some_and(is_repeat) {
            self.all.push(Fault { step: self.step, message, was_empty });
        }
        self.all.len() - 1
    }

    /// Replaces the value of `node`. `reason` completes a sentence that starts with the field's name.
    pub fn fail(&mut self, node: &mut Node<'_>, field: impl Display, reason: impl Display) {
        let was_empty = matches!(&node.value, Value::Text(text) if text.is_empty());
        node.value = Value::Failed(self.report(format!("the field `{field}` {reason}"), was_empty));
    }
}

/// A value from the pipeline's file.
#[derive(Clone, Debug, PartialEq)]
pub struct Constant(Value<'static>);

impl Constant {
    pub fn new(json: &Json<'_>) -> Self {
        Self(Value::owned(json))
    }

    pub(super) fn value(&self) -> Value<'_> {
        match &self.0 {
            Value::Number(text) => Value::Number(Cow::Borrowed(text)),
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }
}

impl<'a> Value<'a> {
    pub fn of(json: &'a Json<'a>) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(text) => Self::Number(Cow::Borrowed(text)),
            Json::String(text) => Self::Text(Cow::Borrowed(text)),
            Json::Array { .. } | Json::Object { .. } => Self::Closed(json),
        }
    }

    pub fn owned(json: &Json<'_>) -> Value<'static> {
        match json {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(*value),
            Json::Number(text) => Value::Number((*text).to_owned().into()),
            Json::String(text) => Value::Text(text.to_string().into()),
            Json::Array { items, .. } => {
                Value::List(items.iter().map(|item| Self::owned(item).into()).collect())
            }
            Json::Object { .. } => {
                let fields = json.fields_as_written();
                Value::Object(
                    fields
                        .map(|(name, value)| (name.to_string().into(), Self::owned(value).into()))
                        .collect(),
                )
            }
        }
    }

    /// Whether there is something to cast or to mask.
    pub fn is_given(&self) -> bool {
        !matches!(self, Self::Absent | Self::Failed(_) | Self::Null | Self::NullRecord(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_) | Self::Closed(Json::Array { .. }))
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Closed(Json::Object { .. }))
    }
}

impl<'a> From<Value<'a>> for Node<'a> {
    fn from(value: Value<'a>) -> Self {
        Self { value, ..Self::default() }
    }
}

impl<'a> Node<'a> {
    /// Makes the items or the fields editable. `schema` has the records that types refer to.
    pub fn open(&mut self, schema: &'a [Fields]) {
        let marks = Marks { is_placeholder: self.marks.is_placeholder, ..Marks::default() };
        let record = self.kind.fields.and_then(|index| schema.get(index));
        let declared = |value: Value<'a>| {
            typing::declared(record)
                .map(move |(name, kind)| (Cow::Borrowed(name), Node { value: value.clone(), kind, marks }))
        };
        self.value = match self.value {
            Value::Closed(Json::Array { items, .. }) => {
                Value::List(items.iter().map(|item| Value::of(item).into()).collect())
            }
            Value::Closed(json) => {
                let mut fields = Vec::with_capacity(json.fields().len() + SPARE_FIELDS);
                for (name, value) in json.fields_as_written() {
                    let kind = record.and_then(|record| record.get(name)).unwrap_or_default();
                    fields.push((Cow::Borrowed(name), Node { value: Value::of(value), kind, marks }));
                }
                if record.is_some() {
                    fields.extend(declared(Value::Absent).filter(|(name, _)| json.field(name).is_none()));
                    fields = in_schema_order(fields);
                }
                Value::Object(fields)
            }
            Value::Null if typing::is_record(self.kind, schema) => {
                Value::NullRecord(in_schema_order(declared(Value::Null).collect()))
            }
            _ => return,
        };
    }

    /// The fields of an object that is open.
    pub fn fields(&self) -> &[Field<'a>] {
        if let Value::Object(fields) | Value::NullRecord(fields) = &self.value { fields } else { &[] }
    }

    pub fn fields_mut(&mut self) -> Option<&mut Vec<Field<'a>>> {
        if let Value::Object(fields) | Value::NullRecord(fields) = &mut self.value {
            Some(fields)
        } else {
            None
        }
    }

    pub fn child(&mut self, name: &str, schema: &'a [Fields]) -> Option<&mut Self> {
        self.open(schema);
        self.fields_mut()?.iter_mut().find(|(known, _)| known == name).map(|(_, node)| node)
    }

    /// The value at `path`, or the failed value that it would be inside.
    pub fn find(&mut self, path: &[String], schema: &'a [Fields]) -> Option<&mut Self> {
        match path.split_first() {
            Some((name, rest)) if !matches!(self.value, Value::Failed(_)) => {
                self.child(name, schema)?.find(rest, schema)
            }
            _ => Some(self),
        }
    }

    /// Calls `visit` on each value at `path`. A list on the way stands for all of its items.
    pub fn visit(&mut self, path: &[String], schema: &'a [Fields], visit: &mut impl FnMut(&mut Self)) {
        let Some((name, rest)) = path.split_first() else { return visit(self) };
        self.open(schema);
        if let Value::List(items) = &mut self.value {
            items.iter_mut().for_each(|item| item.visit(path, schema, visit));
        } else if let Some(child) = self.child(name, schema) {
            child.visit(rest, schema, visit);
        }
    }

    /// The field at `path`, which is added if it is missing. The error completes a sentence about that field.
    pub fn entry(&mut self, path: &'a [String], schema: &'a [Fields]) -> Result<&mut Self, &'static str> {
        let Some((name, rest)) = path.split_first() else { return Ok(self) };
        self.open(schema);
        match &mut self.value {
            Value::Absent | Value::Null => self.value = Value::Object(Vec::new()),
            Value::NullRecord(fields) => self.value = Value::Object(std::mem::take(fields)),
            _ => {}
        }
        let reason = if self.value.is_list() { IN_LIST } else { "is inside a value that is not an object" };
        let fields = self.fields_mut().ok_or(reason)?;
        let index = fields.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            fields.push((Cow::Borrowed(name), Self::default()));
            fields.len() - 1
        });
        fields[index].1.entry(rest, schema)
    }
}

fn in_schema_order(mut fields: Vec<Field<'_>>) -> Vec<Field<'_>> {
    fields.sort_by_key(|(_, node)| node.kind.position.unwrap_or(u32::MAX));
    fields
}
