//! What a plugin may ask of the database, as data: the WASM host makes requests, and a store answers.

use std::sync::Arc;

/// keylane's own tables start with this, and no structured request reaches them.
pub const OWN_TABLE_PREFIX: &str = "keylane_";

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Decimal(String),
    Text(String),
    Bytes(Vec<u8>),
    Json(String),
    Date(String),
    Time(String),
    Timestamp(String),
}

impl Value {
    /// Its text, if it is kept as text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Decimal(text)
            | Self::Text(text)
            | Self::Json(text)
            | Self::Date(text)
            | Self::Time(text)
            | Self::Timestamp(text) => Some(text),
            Self::Null | Self::Boolean(_) | Self::Integer(_) | Self::Float(_) | Self::Bytes(_) => None,
        }
    }

    /// It written as text. NULL has none, and neither have bytes that aren't UTF-8.
    pub fn into_text(self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Boolean(value) => Some(value.to_string()),
            Self::Integer(number) => Some(number.to_string()),
            Self::Float(number) => Some(number.to_string()),
            Self::Bytes(bytes) => String::from_utf8(bytes).ok(),
            Self::Decimal(text)
            | Self::Text(text)
            | Self::Json(text)
            | Self::Date(text)
            | Self::Time(text)
            | Self::Timestamp(text) => Some(text),
        }
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(bytes.to_vec())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub type Row = Vec<Value>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ColumnKind {
    Boolean,
    Integer,
    /// `scale` is how many digits it keeps after the point, where that is fixed.
    Decimal {
        scale: Option<u32>,
    },
    Float,
    Text,
    Bytes,
    Json,
    Date,
    Time,
    /// `precision` is how many digits of a second it keeps.
    Timestamp {
        precision: u32,
    },
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnKind,
    pub sql_type: String,
    /// In a database that wants values cast to their column's type.
    pub casts: Option<Casts>,
    pub nullable: bool,
    /// Whether a new row needs a value for it.
    pub required: bool,
    pub generated: bool,
    /// Whether only a new row can be given a value for it.
    pub is_identity: bool,
    /// Its collation, if that takes texts with different letters as equal.
    pub folding_collation: Option<String>,
    /// Whether it keeps trailing spaces, and yet ignores them when it compares.
    pub ignores_padding: bool,
    /// Its character set, if that may lack characters.
    pub narrow_charset: Option<String>,
    /// The spatial reference system that all of its geometries must have.
    pub srid: Option<u32>,
}

/// The types that a column's values are cast to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Casts {
    /// With no limit on length, since a cast would cut a value short where assigning it fails.
    pub bare: String,
    /// As the table has it, with its limits and its domain.
    pub declared: String,
    /// One that reads the value exactly, if the column's own would round it with no error.
    pub exact: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    pub columns: Vec<Column>,
    /// The unique indexes that cover whole columns of all rows.
    pub unique: Vec<Vec<String>>,
    /// Whether an insert meets rules that an update needn't: a CHECK over several columns, a trigger, or an odd unique index.
    pub has_other_rules: bool,
}

/// The functions of the WIT interface `sql`, which documents them.
#[derive(Clone, Debug)]
pub enum Request {
    Describe { table: String },
    Insert { table: String, columns: Vec<String>, rows: Vec<Row> },
    Upsert { table: String, columns: Vec<String>, key: Vec<String>, version: Vec<String>, rows: Vec<Row> },
    Delete { table: String, key: Vec<String>, version: Vec<String>, rows: Vec<Row> },
    Query { statement: String, parameters: Row },
    Execute { statement: String, parameters: Row },
}

impl Request {
    /// The table of a structured request. Raw SQL has none.
    pub fn table(&self) -> Option<&str> {
        match self {
            Self::Describe { table }
            | Self::Insert { table, .. }
            | Self::Upsert { table, .. }
            | Self::Delete { table, .. } => Some(table),
            Self::Query { .. } | Self::Execute { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Table(Arc<Table>),
    Written,
    Rows(Rows),
    Matched(u64),
}
