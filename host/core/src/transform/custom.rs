//! `use`: a step that the user has written. The code that runs it is outside this crate, behind [`CustomStep`].

use std::fmt;
use std::sync::Arc;

use super::row::{Node, Value};
use crate::Message;
use crate::record::Payload;
use crate::value::json::Json;
use crate::value::types::Fields;

/// A pure function from one row to that row changed, or dropped.
pub trait CustomStep: Send + Sync {
    /// Differs for different code, so that a reload notices a new build.
    fn digest(&self) -> &str;

    /// An error holds the record.
    fn apply(&self, input: StepInput<'_>) -> Result<StepOutput, String>;
}

pub struct StepInput<'a> {
    pub message: &'a Message,
    /// As the earlier steps have routed it.
    pub topic: &'a str,
    /// `None` for a delete that has no old row, such as a tombstone.
    pub value: Option<Payload>,
    /// The logical types of the value's fields, sorted by name.
    pub field_types: Vec<(String, &'static str)>,
    /// The record is a delete, and `value` is the deleted row.
    pub is_delete: bool,
    /// The record is an update, and `value` is the row before it. The new row has a call of its own.
    pub is_before: bool,
}

pub enum StepOutput {
    Unchanged,
    Changed(Payload),
    Dropped,
}

#[derive(Clone)]
pub struct Custom {
    /// The file, as the pipeline names it.
    pub name: String,
    /// The step's `config` as JSON. It may have secrets.
    pub settings: String,
    /// Each key of `config`, with its line in the pipeline's file.
    pub setting_lines: Vec<(String, usize)>,
    /// `None` until the file has been loaded.
    pub code: Option<Arc<dyn CustomStep>>,
}

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        let digests = [self, other].map(|step| step.code.as_ref().map(|code| code.digest()));
        self.name == other.name && self.settings == other.settings && digests[0] == digests[1]
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Custom").field("name", &self.name).finish_non_exhaustive()
    }
}

pub(super) fn to_payload(value: &Value<'_>) -> Payload {
    match value {
        Value::Bytes(bytes) => Payload::Raw(bytes.clone()),
        other => Payload::Json(other.to_text(256).into()),
    }
}

/// The row that a step has returned, with what is known of the fields of the `old` row.
pub(super) fn from_payload<'a>(
    payload: Payload,
    old: &mut Node<'a>,
    schema: &'a [Fields],
) -> Result<Node<'a>, String> {
    let mut new = Node::from(match payload {
        Payload::Raw(bytes) if matches!(old.value, Value::Bytes(_)) => Value::Bytes(bytes),
        Payload::Raw(_) => return Err("it returned bytes for a value that is JSON".into()),
        Payload::Json(text) => {
            Value::owned(&Json::parse(&text).map_err(|error| format!("its result is {error}"))?)
        }
    });
    inherit(&mut new, old, schema);
    Ok(new)
}

/// A field keeps its type unless the step has given it another kind of JSON value.
fn inherit<'a>(new: &mut Node<'a>, old: &mut Node<'a>, schema: &'a [Fields]) {
    if new.value.is_object() {
        old.open(schema);
    }
    new.marks = old.marks;
    let is_same_kind = std::mem::discriminant(&new.value) == std::mem::discriminant(&old.value)
        || (new.value.is_list() && old.value.is_list());
    if is_same_kind || !new.value.is_given() || !old.value.is_given() {
        new.kind = old.kind;
    }
    let (Value::Object(fields), Some(old_fields)) = (&mut new.value, old.fields_mut()) else { return };
    let mut by_name: foldhash::HashMap<_, _> =
        old_fields.iter_mut().map(|(name, node)| (&*name, node)).collect();
    for (name, node) in fields {
        if let Some(old) = by_name.remove(&*name) {
            inherit(node, old, schema);
        }
    }
}
