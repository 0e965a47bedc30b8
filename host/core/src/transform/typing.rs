//! The types of a row's fields, before and after the steps.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{PoisonError, RwLock};

use super::cast::Cast;
use super::row::{Node, Value};
use super::time::TimeForm;
use crate::contract::selector::Selector;
use crate::record::context::Context;
use crate::value::data_type::DataType;
use crate::value::types::{Fields, Type, Types};

const MAX_CACHED_SHAPES: usize = 1_000;

/// The type of a whole value, and the records that types refer to.
pub(super) fn root(types: &Types) -> (Type, &[Fields]) {
    match types {
        Types::Logical(root, records) => (*root, records),
        Types::Plain | Types::Schemaless(_) => (Type::default(), &[]),
    }
}

/// The fields that a record of a schema lists. A map lists none.
pub(super) fn declared(record: Option<&Fields>) -> impl Iterator<Item = (&str, Type)> {
    let fields = if let Some(Fields::Record(fields)) = record { &fields[..] } else { &[] };
    fields.iter().map(|(name, kind)| (name.as_str(), *kind))
}

pub(super) fn is_record(kind: Type, schema: &[Fields]) -> bool {
    kind.logical.is_none() && declared(kind.fields.and_then(|index| schema.get(index))).next().is_some()
}

pub(super) fn of_value(value: &Value<'_>) -> Type {
    Type::of(match value {
        Value::Bool(_) => DataType::Boolean,
        Value::Number(text) if text.parse::<i64>().is_ok() => DataType::INT64,
        Value::Number(_) => DataType::Number,
        Value::Text(_) => DataType::TEXT,
        _ => return Type::default(),
    })
}

/// For a selector that reads something other than the value.
pub(super) fn of_selector(selector: &Selector, context: &Context) -> Type {
    match selector {
        // Their nested types belong to another schema than the row's.
        Selector::Key(_) | Selector::Envelope(_) => {
            Type { fields: None, ..context.type_of(selector).unwrap_or_default() }
        }
        Selector::Timestamp => Type::named("timestamp"),
        Selector::Partition => Type::of(DataType::signed(32)),
        Selector::Offset => Type::of(DataType::INT64),
        _ => Type::of(DataType::TEXT),
    }
}

pub(super) fn of_cast(cast: &Cast) -> Type {
    match cast {
        Cast::Text | Cast::Base64Text => Type::of(DataType::TEXT),
        Cast::Integer { bits, .. } => Type::of(DataType::signed(bits.unwrap_or(64))),
        Cast::Decimal => Type::named("decimal"),
        Cast::Float { bits: 32 } => Type::of(DataType::Float32),
        Cast::Float { .. } => Type::of(DataType::Float64),
        Cast::Boolean => Type::of(DataType::Boolean),
        Cast::Json => Type::of(DataType::Json),
        Cast::Bytes => Type::named("bytes"),
        Cast::Uuid => Type::named("uuid"),
        Cast::Time(cast) => match cast.to() {
            TimeForm::Iso(parts) => Type::named(parts.logical()),
            TimeForm::Epoch(_) | TimeForm::EpochDays => Type::of(DataType::INT64),
            TimeForm::Pattern(_) => Type::of(DataType::TEXT),
        },
    }
}

/// Most rows have the same fields and types as an earlier row, so they can share its [`Types`].
#[derive(Default)]
pub(super) struct TypeCache {
    hasher: foldhash::quality::RandomState,
    /// Each entry keeps the sent types too, because the hash includes their address.
    shapes: RwLock<foldhash::HashMap<u64, [Types; 2]>>,
}

impl TypeCache {
    /// The types of a row that was `sent` with other types.
    pub fn of_row(&self, row: &Node<'_>, sent: &Types) -> Types {
        let schema = root(sent).1;
        if schema.is_empty() && !is_typed(row) {
            return sent.clone();
        }
        let mut hasher = self.hasher.build_hasher();
        schema.as_ptr().hash(&mut hasher);
        hash_shape(row, &mut hasher);
        let shape = hasher.finish();
        if let Some([_, types]) = self.shapes.read().unwrap_or_else(PoisonError::into_inner).get(&shape) {
            return types.clone();
        }
        let mut records = schema.to_vec();
        let types = Types::Logical(collect(row, !schema.is_empty(), &mut records), records.into());
        let mut shapes = self.shapes.write().unwrap_or_else(PoisonError::into_inner);
        if shapes.len() == MAX_CACHED_SHAPES {
            shapes.clear();
        }
        shapes.insert(shape, [sent.clone(), types.clone()]);
        types
    }
}

fn is_typed(node: &Node<'_>) -> bool {
    node.kind.is_known() || node.fields().iter().any(|(_, inner)| is_typed(inner))
}

fn is_open(node: &Node<'_>) -> bool {
    matches!(node.value, Value::Object(_) | Value::NullRecord(_))
}

fn hash_shape(node: &Node<'_>, hasher: &mut impl Hasher) {
    (node.kind, is_open(node)).hash(hasher);
    for (name, inner) in node.fields().iter().filter(|(_, inner)| is_typed(inner)) {
        (true, name).hash(hasher);
        hash_shape(inner, hasher);
    }
    false.hash(hasher);
}

/// Adds a record for each object that a step has opened. A value with no schema has no positions.
fn collect(node: &Node<'_>, has_positions: bool, records: &mut Vec<Fields>) -> Type {
    if !is_open(node) {
        return node.kind;
    }
    let mut fields = Vec::new();
    for (position, (name, inner)) in (0..).zip(node.fields().iter().filter(|(_, inner)| is_typed(inner))) {
        let kind = collect(inner, has_positions, records);
        fields.push((name.to_string(), Type { position: has_positions.then_some(position), ..kind }));
    }
    Type { fields: Fields::record(fields).add_to(records).fields, ..node.kind }
}
