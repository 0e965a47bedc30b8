//! `flatten`: moves the fields of nested objects to the top of the row.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::fields::Row;
use super::row::{Field, Node, Value};
use super::typing;
use crate::text::{clip, one_line};
use crate::value::data_type::DataType;
use crate::value::types::{Fields, Type};

const MAX_FLAT_FIELDS: usize = 10_000;
const MAX_FLAT_NAME_BYTES: usize = 1_024;

impl<'a> Row<'a> {
    /// See [`Transformed::null_objects`](crate::record::context::Transformed::null_objects).
    pub fn null_objects(&self) -> Vec<(String, String)> {
        let Some(separator) = self.separator else { return Vec::new() };
        let is_untyped_null = |node: &Node<'_>| node.value == Value::Null && !node.kind.is_known();
        let nulls = self.root.fields().iter().filter(|(_, node)| is_untyped_null(node));
        nulls
            .take(MAX_FLAT_FIELDS)
            .map(|(name, _)| (name.to_string(), [&**name, separator].concat()))
            .collect()
    }

    pub fn flatten(&mut self, separator: &'a str) {
        self.root.open(self.schema);
        self.separator = Some(separator);
        let Value::Object(fields) = &mut self.root.value else { return };
        fields.iter_mut().for_each(|(_, node)| untype_missing_document(node));
        if !fields.iter().any(|(_, node)| is_nested(node, self.schema)) {
            return;
        }
        let mut flattener = Flattener {
            separator,
            schema: self.schema,
            fields: Vec::with_capacity(2 * fields.len()),
            records: Vec::new(),
        };
        let result =
            std::mem::take(fields).into_iter().try_for_each(|(name, node)| flattener.add(name, node));
        *fields = flattener.fields;
        if let Err(reason) = result {
            self.root.value = Value::Failed(self.faults.report(reason, false));
            return;
        }
        let mut order: SmallVec<[usize; 32]> = (0..fields.len()).collect();
        order.sort_by(|&a, &b| fields[a].0.cmp(&fields[b].0));
        let repeats: Vec<_> =
            order.windows(2).filter(|pair| fields[pair[0]].0 == fields[pair[1]].0).collect();
        for pair in repeats {
            fields[pair[0]].1 = Node::default();
            let (name, node) = &mut fields[pair[1]];
            self.faults.fail(node, one_line(&clip(name, 120)), "would appear twice");
        }
    }
}

/// A document would have been flattened, so a missing one must not get a column of its own.
fn untype_missing_document(node: &mut Node<'_>) {
    if !node.value.is_given() && node.kind == Type::of(DataType::Json) {
        node.kind = Type::default();
    }
}

/// An object with a logical type, such as a geometry, is one value.
fn is_nested(node: &Node<'_>, schema: &[Fields]) -> bool {
    match node.value {
        Value::Null | Value::NullRecord(_) => typing::is_record(node.kind, schema),
        _ => node.value.is_object() && node.kind.logical.is_none(),
    }
}

struct Flattener<'a, 's> {
    separator: &'s str,
    schema: &'a [Fields],
    fields: Vec<Field<'a>>,
    /// The records that enclose the next field. A null stays one field if its record contains itself.
    records: Vec<Option<usize>>,
}

impl<'a> Flattener<'a, '_> {
    fn add(&mut self, name: Cow<'a, str>, mut node: Node<'a>) -> Result<(), String> {
        if self.fields.len() == MAX_FLAT_FIELDS || name.len() > MAX_FLAT_NAME_BYTES {
            return Err(format!(
                "the result has more than {MAX_FLAT_FIELDS} fields, or a name longer than {MAX_FLAT_NAME_BYTES} bytes"
            ));
        }
        let is_endless = node.value == Value::Null && self.records.contains(&node.kind.fields);
        if is_endless || !is_nested(&node, self.schema) {
            untype_missing_document(&mut node);
            self.fields.push((name, node));
            return Ok(());
        }
        node.open(self.schema);
        self.records.push(node.kind.fields);
        for (inner, node) in node.fields_mut().map(std::mem::take).unwrap_or_default() {
            self.add([&*name, self.separator, &*inner].concat().into(), node)?;
        }
        self.records.pop();
        Ok(())
    }
}
