//! The columns that one record needs.

use std::borrow::Cow;

use keylane_syntax::selector::Selector;
use keylane_syntax::version::{PartKind, VersionSelector};

use crate::Record;
use crate::record::Payload;
use crate::record::context::{Context, DELETE_FLAG, Types};
use crate::sql::Value;
use crate::value::data_type::DataType;
use crate::value::json::Json;
use crate::value::types::Type;
use crate::wanted_table::WantedTable;

/// The longest name that Kafka allows for a topic.
const TOPIC_LENGTH: u32 = 249;

pub(super) struct Wanted<'a> {
    pub name: &'a str,
    /// The field at the top of the value that fills the column, if one does.
    pub field: Option<&'a str>,
    /// The type that the message's schema gives.
    pub declared: Option<DataType>,
    pub value: Seen<'a>,
    /// Whether the column holds a part of the version.
    pub is_version: bool,
    /// Whether the plugin has named the column, and so needs it even if no record has a value for it.
    pub is_named: bool,
}

/// A value, as far as it matters for the type of its column.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Seen<'a> {
    /// The value is null or absent.
    Nothing,
    Boolean,
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// The text of an object or an array.
    Document(Cow<'a, str>),
    Bytes(usize),
}

impl<'a> Seen<'a> {
    fn of_json(json: &'a Json<'_>) -> Self {
        match json {
            Json::Null => Self::Nothing,
            Json::Bool(_) => Self::Boolean,
            Json::Number(text) => Self::Number(Cow::Borrowed(text)),
            Json::String(text) => Self::Text(Cow::Borrowed(text)),
            Json::Array { text, .. } | Json::Object { text, .. } => Self::Document(Cow::Borrowed(text)),
        }
    }

    fn of_value(value: Value) -> Self {
        let text = |value: Value| Cow::Owned(value.into_text().unwrap_or_default());
        match value {
            Value::Null => Self::Nothing,
            Value::Boolean(_) => Self::Boolean,
            Value::Bytes(bytes) => Self::Bytes(bytes.len()),
            Value::Integer(_) | Value::Float(_) | Value::Decimal(_) => Self::Number(text(value)),
            Value::Json(_) => Self::Document(text(value)),
            Value::Text(_) | Value::Date(_) | Value::Time(_) | Value::Timestamp(_) => Self::Text(text(value)),
        }
    }
}

/// A record with its row: the value or, for a delete, the old row.
pub(super) struct Row<'a> {
    record: &'a Record,
    context: Option<&'a Context>,
    json: Json<'a>,
}

impl<'a> Row<'a> {
    pub fn of(record: &'a Record) -> Self {
        let context = record.context.as_deref();
        let text = match record.payload() {
            Some(Payload::Json(text)) => Some(text),
            Some(Payload::Raw(_)) => None,
            None => context.and_then(|context| context.before.as_ref()),
        };
        Self { record, context, json: text.and_then(|text| Json::parse(text).ok()).unwrap_or(Json::Null) }
    }

    /// Whether a table can be created from the record. A tombstone says too little, and so does an old row that has
    /// made-up values and no schema.
    pub fn describes_table(&self) -> bool {
        let is_usable = |context: &Context| has_schema(context) || context.placeholders.columns.is_empty();
        self.record.payload().is_some() || (self.json != Json::Null && self.context.is_some_and(is_usable))
    }

    /// The columns in the order of a new table: those for selectors, then the fields, and last those with a given type.
    pub fn columns<'b>(&'b self, table: &'b WantedTable, version: &[VersionSelector]) -> Vec<Wanted<'b>> {
        let mut columns = Vec::with_capacity(self.json.fields().len() + table.selected.len());
        for (name, selector) in &table.selected {
            let field = selector.value_field().filter(|_| selector.path().len() == 1);
            let (declared, value) = self.find(selector);
            let part = version.iter().find(|part| part.selector == *selector);
            columns.push(
                Wanted { is_named: true, ..Wanted::new(name, field, declared, value) }.for_version(part),
            );
        }
        // `__deleted` is an ordinary field unless the format has read it as a flag.
        let is_ordinary =
            |name: &str| name == DELETE_FLAG && !self.context.is_some_and(|context| context.has_delete_flag);
        let is_free = |name: &str| {
            (is_ordinary(name) || !table.skipped_fields.iter().any(|skipped| skipped == name))
                && !table.selected.iter().any(|(selected, _)| same_name(selected, name))
        };
        for (name, kind, value) in
            self.fields().into_iter().filter(|(name, ..)| table.has_fields && is_free(name))
        {
            let part = version
                .iter()
                .find(|part| matches!(&part.selector, Selector::Value(path) if *path == [name]));
            columns.push(Wanted::new(name, Some(name), declared(kind), value).for_version(part));
        }
        let index_of = |columns: &[Wanted<'_>], name: &str| {
            columns.iter().position(|column| same_name(column.name, name))
        };
        for (name, given) in &table.typed {
            let index = index_of(&columns, name).unwrap_or_else(|| {
                columns.push(Wanted::new(name, None, None, Seen::Nothing));
                columns.len() - 1
            });
            let column = &mut columns[index];
            column.is_named = true;
            column.declared = column.declared.or((column.value == Seen::Nothing).then_some(*given));
        }
        for name in &table.key {
            if index_of(&columns, name).is_none() {
                let (declared, value) = match self.find(&Selector::Value(vec![name.clone()])) {
                    (_, Seen::Nothing) => self.find(&Selector::Key(vec![name.clone()])),
                    found => found,
                };
                columns.push(Wanted::new(name, Some(name), declared, value));
            }
        }
        columns
    }

    /// The index in `columns` of each column of the key. The columns of the source's primary key get the source's order.
    pub fn key(&self, table: &WantedTable, columns: &[Wanted<'_>]) -> Vec<usize> {
        let index_of = |name: &String| columns.iter().position(|column| same_name(column.name, name));
        let mut key: Vec<usize> = table.key.iter().filter_map(index_of).collect();
        let in_source = self.context.map_or(&[][..], |context| &context.key_columns);
        key.sort_by_key(|&index| {
            in_source.iter().position(|name| Some(name.as_str()) == columns[index].field)
        });
        key
    }

    /// If the null `field` may stand for a flattened object, the start of the names that its fields would have.
    pub fn flattened_prefix(&self, field: &str) -> Option<&str> {
        let (_, prefix) = self.context?.null_objects().iter().find(|(name, _)| name == field)?;
        self.json
            .fields()
            .iter()
            .all(|(name, _)| !name.starts_with(prefix.as_str()))
            .then_some(prefix.as_str())
    }

    /// Whether a missing field shows that the source has no such column.
    pub fn is_whole(&self) -> bool {
        self.context
            .is_some_and(|context| has_schema(context) || (context.source.is_some() && !context.is_partial))
    }

    /// The fields of the row and of its schema, in the schema's order, or else in the order of the text.
    fn fields(&self) -> Vec<(&str, Type, Seen<'_>)> {
        let typed = self.context.map_or(&[][..], |context| context.types.record());
        let mut fields = Vec::with_capacity(self.json.fields().len().max(typed.len()));
        for (name, value) in self.json.fields_as_written() {
            let index = typed.binary_search_by(|(field, _)| field.as_str().cmp(name));
            fields.push((name, index.map(|index| typed[index].1).unwrap_or_default(), Seen::of_json(value)));
        }
        let absent =
            typed.iter().filter(|(name, kind)| kind.position.is_some() && self.json.field(name).is_none());
        fields.extend(absent.map(|(name, kind)| (name.as_str(), *kind, Seen::Nothing)));
        fields.sort_by_key(|(_, kind, _)| kind.position.unwrap_or(u32::MAX));
        fields
    }

    fn find(&self, selector: &Selector) -> (Option<DataType>, Seen<'_>) {
        let type_in = |types: fn(&Context) -> &Types, path: &[String]| {
            types(self.context?).type_at(path).and_then(declared)
        };
        let declared = match selector {
            Selector::Value(_) if matches!(self.record.payload(), Some(Payload::Raw(_))) => {
                Some(DataType::BYTES)
            }
            Selector::Value(path) => type_in(|context| &context.types, path),
            Selector::Key(path) if path.is_empty() => type_in(|context| &context.key_types, path),
            Selector::Key(path) => type_in(|context| &context.key_types, path)
                .or_else(|| type_in(|context| &context.types, path)),
            Selector::Topic => Some(DataType::Text { length: Some(TOPIC_LENGTH) }),
            Selector::Partition => Some(DataType::signed(32)),
            Selector::Offset => Some(DataType::INT64),
            Selector::Timestamp => Some(DataType::Timestamp { precision: 3, has_zone: true }),
            Selector::Header(_) => Some(DataType::TEXT),
            Selector::Source(_) | Selector::Envelope(_) => None,
        };
        let value = match selector {
            Selector::Value(path) if self.json != Json::Null => self.json.get(path).map(Seen::of_json),
            _ => self.record.select(std::slice::from_ref(selector)).pop().flatten().map(Seen::of_value),
        };
        (declared, value.unwrap_or(Seen::Nothing))
    }
}

impl<'a> Wanted<'a> {
    fn new(name: &'a str, field: Option<&'a str>, declared: Option<DataType>, value: Seen<'a>) -> Self {
        Self { name, field, declared, value, is_version: false, is_named: false }
    }

    /// A version that arrives as text gets a column that sorts as the guard sorts that version.
    fn for_version(mut self, part: Option<&VersionSelector>) -> Self {
        let Some(part) = part else { return self };
        self.is_version = true;
        if let (None | Some(DataType::Text { .. }), Seen::Text(text)) = (self.declared, &self.value) {
            match part.kind {
                PartKind::Integer => {
                    self.value = Seen::Number(text.clone());
                    self.declared = None;
                }
                PartKind::Timestamp if text.contains([':', '-']) => self.declared = Some(DataType::INSTANT),
                PartKind::Timestamp | PartKind::Text | PartKind::Position => {}
            }
        }
        self
    }
}

/// A step may give a field a type too, but only a schema gives it a position.
fn has_schema(context: &Context) -> bool {
    context.types.record().iter().any(|(_, kind)| kind.position.is_some())
}

fn declared(kind: Type) -> Option<DataType> {
    kind.declared.or_else(|| DataType::of_logical(kind.logical?))
}

/// Fields are matched to columns in any letter case.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

/// The form of a name that is equal for all letter cases.
pub(super) fn folded(name: &str) -> Cow<'_, str> {
    let is_folded = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_folded { name.into() } else { name.to_lowercase().into() }
}
