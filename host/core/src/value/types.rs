//! Logical types: what a schema says about a value, beyond what the value's JSON shows.

use std::sync::Arc;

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Type {
    pub logical: Option<&'static str>,
    /// For a record or a map, the index of its [`Fields`].
    pub fields: Option<usize>,
}

/// The types inside a record or a map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fields {
    /// Sorted by name. A field is left out if it has no logical type and no fields of its own.
    Record(Vec<(String, Type)>),
    Map(Type),
}

impl Type {
    pub fn named(logical: &'static str) -> Self {
        Self { logical: Some(logical), fields: None }
    }

    /// The type of a list of such items.
    pub fn list(self) -> Self {
        let list = LISTS.iter().find(|(item, _)| Some(*item) == self.logical);
        Self { logical: list.map(|(_, list)| *list), fields: None }
    }
}

impl Fields {
    pub fn record(fields: impl IntoIterator<Item = (String, Type)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().filter(|(_, kind)| *kind != Type::default()).collect();
        fields.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Self::Record(fields)
    }

    /// Adds these fields to a schema's `records`, and returns the type that refers to them.
    pub fn add_to(self, records: &mut Vec<Self>) -> Type {
        records.push(self);
        Type { logical: None, fields: Some(records.len() - 1) }
    }

    fn get(&self, name: &str) -> Option<Type> {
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
        let fields = Fields::record(fields.into_iter().map(|(name, logical)| (name, Type::named(logical))));
        Self::Logical(Type { logical: None, fields: Some(0) }, [fields].into())
    }

    /// The logical type of the field at `path`.
    pub fn at(&self, path: &[impl AsRef<str>]) -> Option<&'static str> {
        self.find(path)?.logical
    }

    /// The types of one field's value.
    pub fn of_field(&self, name: &str) -> Self {
        match (self, self.find(&[name])) {
            (Self::Logical(_, records), kind) => Self::Logical(kind.unwrap_or_default(), Arc::clone(records)),
            _ => self.clone(),
        }
    }

    /// The value's top-level fields that have a logical type, sorted by name.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let fields = match self {
            Self::Logical(root, records) => root.fields.and_then(|index| records.get(index)),
            _ => None,
        };
        let fields = if let Some(Fields::Record(fields)) = fields { fields.as_slice() } else { &[] };
        fields.iter().filter_map(|(name, kind)| Some((name.as_str(), kind.logical?)))
    }

    fn find(&self, path: &[impl AsRef<str>]) -> Option<Type> {
        let Self::Logical(root, records) = self else { return None };
        path.iter().try_fold(*root, |outer, name| records.get(outer.fields?)?.get(name.as_ref()))
    }
}
