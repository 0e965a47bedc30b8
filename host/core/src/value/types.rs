//! Logical types: what a schema says about a value, beyond what the value's JSON shows.

use std::sync::Arc;

use crate::value::data_type::DataType;

/// The item types that a plugin must be told about, each with the type name of a list of such items.
const LISTS: [(&str, &str); 4] =
    [("bytes", "bytes[]"), ("interval", "interval[]"), ("json", "json[]"), ("time-parts", "time-parts[]")];

/// The logical types of a value and of its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Types {
    #[default]
    Plain,
    /// The value's own type, and the records of its schema. Types refer to records by index, because a
    /// record may contain itself.
    Logical(Type, Arc<[Fields]>),
    /// The named format sent no schema, so only the type of the target's column says what a value means.
    Schemaless(&'static str),
}

/// The type of a value or of a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Type {
    pub logical: Option<&'static str>,
    /// The value is a timestamp with no zone. Its text ends in `Z` all the same, because digests depend on that.
    pub is_local: bool,
    /// For a record or a map, the index of its [`Fields`].
    pub fields: Option<usize>,
    /// The type with its sizes, from which a column is created.
    pub declared: Option<DataType>,
    /// The field's index in its schema.
    pub position: Option<u32>,
}

/// The types inside a record or a map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fields {
    /// Sorted by name. A field is left out if nothing is known about it.
    Record(Vec<(String, Type)>),
    Map(Type),
}

impl Type {
    pub fn named(logical: &'static str) -> Self {
        Self { logical: Some(logical), ..Self::default() }
    }

    pub fn of(declared: DataType) -> Self {
        Self { declared: Some(declared), ..Self::default() }
    }

    /// This type, for the field at `position` of a schema that gives that field the type `declared`.
    pub fn declared_at(self, position: u32, declared: Option<DataType>) -> Self {
        Self { declared, position: Some(position), ..self }
    }

    /// Whether this says anything about a value.
    pub fn is_known(&self) -> bool {
        let Self { logical, is_local, fields, declared, position } = self;
        logical.is_some() | is_local | fields.is_some() | declared.is_some() | position.is_some()
    }

    /// The type of a list of such items.
    pub fn list(self) -> Self {
        let list = LISTS.iter().find(|(item, _)| Some(*item) == self.logical);
        Self { logical: list.map(|(_, list)| *list), ..Self::default() }
    }
}

impl Fields {
    pub fn record(fields: impl IntoIterator<Item = (String, Type)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().filter(|(_, kind)| kind.is_known()).collect();
        fields.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Self::Record(fields)
    }

    /// Adds these fields to a schema's `records`, and returns the type that refers to them.
    pub fn add_to(self, records: &mut Vec<Self>) -> Type {
        records.push(self);
        Type { fields: Some(records.len() - 1), ..Type::default() }
    }

    pub(crate) fn get(&self, name: &str) -> Option<Type> {
        match self {
            Self::Record(fields) => {
                let index = fields.binary_search_by(|(field, _)| field.as_str().cmp(name)).ok()?;
                Some(fields[index].1)
            }
            Self::Map(values) => Some(*values),
        }
    }
}

impl Types {
    /// The types of a record that has no nested records.
    pub fn logical(fields: impl IntoIterator<Item = (String, &'static str)>) -> Self {
        Self::flat(fields.into_iter().map(|(name, logical)| (name, Type::named(logical))))
    }

    /// Like [`Types::logical`], with each field's whole type.
    pub fn flat(fields: impl IntoIterator<Item = (String, Type)>) -> Self {
        Self::Logical(Type { fields: Some(0), ..Type::default() }, [Fields::record(fields)].into())
    }

    /// The logical type of the field at `path`.
    pub fn at(&self, path: &[impl AsRef<str>]) -> Option<&'static str> {
        self.type_at(path)?.logical
    }

    /// The types of one field's value.
    pub fn of_field(&self, name: &str) -> Self {
        match (self, self.type_at(&[name])) {
            (Self::Logical(_, records), kind) => Self::Logical(kind.unwrap_or_default(), Arc::clone(records)),
            _ => self.clone(),
        }
    }

    /// The value's top-level fields that have a logical type, sorted by name.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.record().iter().filter_map(|(name, kind)| Some((name.as_str(), kind.logical?)))
    }

    /// The value's top-level fields, sorted by name.
    pub fn record(&self) -> &[(String, Type)] {
        let fields = match self {
            Self::Logical(root, records) => root.fields.and_then(|index| records.get(index)),
            _ => None,
        };
        if let Some(Fields::Record(fields)) = fields { fields } else { &[] }
    }

    pub fn type_at(&self, path: &[impl AsRef<str>]) -> Option<Type> {
        let Self::Logical(root, records) = self else { return None };
        path.iter().try_fold(*root, |outer, name| records.get(outer.fields?)?.get(name.as_ref()))
    }
}
