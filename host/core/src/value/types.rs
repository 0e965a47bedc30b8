//! Logical types: what a schema says of a value that its JSON doesn't show.

use std::sync::Arc;

/// The logical types that a plugin must know of in a list's items, each with the name of such a list.
const LISTS: [(&str, &str); 4] =
    [("bytes", "bytes[]"), ("interval", "interval[]"), ("json", "json[]"), ("time-parts", "time-parts[]")];

/// What is known of a value that JSON doesn't show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Types {
    #[default]
    Plain,
    /// The value's own type, and the records of its schema. Types refer to those by index, since a
    /// record may contain itself.
    Logical(Type, Arc<[Fields]>),
    /// This format has sent no schema, so only a target's column tells what a value is.
    Schemaless(&'static str),
}

/// The type of a value or of a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Type {
    pub logical: Option<&'static str>,
    /// The index of its [`Fields`], if it is a record or a map.
    pub fields: Option<usize>,
}

/// The types inside a record or a map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fields {
    /// In the order of their names. Those of which there is nothing to say are left out.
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

    /// Adds itself to a schema's `records`, and returns the type that refers to it.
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
    /// For a record with no others inside it.
    pub fn logical(fields: impl IntoIterator<Item = (String, &'static str)>) -> Self {
        let fields = Fields::record(fields.into_iter().map(|(name, logical)| (name, Type::named(logical))));
        Self::Logical(Type { logical: None, fields: Some(0) }, [fields].into())
    }

    /// The logical type of what is at `path`.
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

    /// The value's own fields that have a logical type, in the order of their names.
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
