//! What a plugin may ask of the database, as data: the WASM host makes requests, and a store answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Failure;
use crate::wanted_table::WantedTables;

/// The names of keylane's own tables start with this prefix. No structured request reaches those tables.
pub const OWN_TABLE_PREFIX: &str = "keylane_";

/// A table as a pipeline or a plugin names it: `name` or `schema.name`, with its letter case kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    pub fn parse(text: &str) -> Self {
        let (schema, name) = Self::split(text);
        Self { schema: schema.map(unquoted), name: unquoted(name) }
    }

    /// Splits `text` at its first dot outside quotes, and keeps the quotes. A part in double quotes or backticks may
    /// contain dots.
    pub fn split(text: &str) -> (Option<&str>, &str) {
        let mut open_quote = None;
        let is_separator = |&(_, character): &(usize, char)| {
            match open_quote {
                None if matches!(character, '"' | '`') => open_quote = Some(character),
                Some(quote) if quote == character => open_quote = None,
                _ => {}
            }
            open_quote.is_none() && character == '.'
        };
        match text.char_indices().find(is_separator) {
            Some((dot, _)) => (Some(&text[..dot]), &text[dot + 1..]),
            None => (None, text),
        }
    }

    /// Whether the name is reserved for keylane's own tables.
    pub fn is_reserved(&self) -> bool {
        self.name.to_lowercase().starts_with(OWN_TABLE_PREFIX)
    }
}

fn unquoted(part: &str) -> String {
    let inside =
        |quote: &str| Some(part.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote));
    inside("\"").or_else(|| inside("`")).unwrap_or_else(|| part.to_owned())
}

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
    /// The value's text, for the variants that hold text.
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

    /// The value written as text. `None` for NULL, and for bytes that are not UTF-8.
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
    /// `scale` is how many digits the column keeps after the point, if that number is fixed.
    Decimal {
        scale: Option<u32>,
    },
    Float,
    Text,
    Bytes,
    Json,
    Date,
    Time,
    /// `precision` is how many fractional digits of a second the column keeps.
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
    /// Set if the database needs each value cast to the column's type.
    pub casts: Option<Casts>,
    pub nullable: bool,
    /// Whether a new row needs a value for this column.
    pub required: bool,
    pub generated: bool,
    /// Whether a timestamp column stores instants, and not local times.
    pub stores_instants: bool,
    /// Whether an INSERT can set this column but an UPDATE cannot.
    pub is_identity: bool,
    /// The column's collation, if it ignores letter case or accents.
    pub folding_collation: Option<String>,
    /// The column's collation as SQL, if a change of its type would replace that collation.
    pub collation: Option<String>,
    /// Whether the column stores trailing spaces but ignores them in comparisons.
    pub ignores_padding: bool,
    /// Whether the column keeps letter case apart, and yet takes some different texts as equal, such as the two
    /// Unicode forms of `é`.
    pub has_inexact_collation: bool,
    /// What the database would store in place of NULL, with no error.
    pub null_replacement: Option<NullReplacement>,
    /// The column's character set, if it may not cover all of Unicode.
    pub narrow_charset: Option<String>,
    /// The spatial reference system that every geometry in the column must have.
    pub srid: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NullReplacement {
    /// The next number of an auto-increment column or a row id.
    NextNumber,
    CurrentTime,
}

/// The types that a column's values are cast to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Casts {
    /// The type without its length limit. A cast would truncate a long value, while an assignment fails.
    pub bare: String,
    /// The type as the table declares it, with its limits and its domain.
    pub declared: String,
    /// A type that reads the value exactly. Set if the declared type would round a value without an error.
    pub exact: Option<String>,
    /// The composites, ranges and domains that the table's columns use, at any depth, by name.
    pub derived: Arc<BTreeMap<String, DerivedType>>,
}

/// A type that is defined in terms of others, which are given by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DerivedType {
    Domain(String),
    Composite(Vec<String>),
    /// A range or a multirange, with the type of its bounds.
    Range(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    pub columns: Vec<Column>,
    /// The unique indexes that cover whole columns of all rows.
    pub unique: Vec<Vec<String>>,
    /// Whether an INSERT can fail where an UPDATE of the same row would not. The causes are a CHECK over several
    /// columns, a trigger, and a unique index that is partial, deferred or on an expression.
    pub has_other_rules: bool,
    /// The tables that this table's foreign keys refer to, each without its schema.
    pub references: Vec<String>,
    /// Whether a write can break a constraint that the database checks only at the commit.
    pub has_deferred_checks: bool,
}

/// The functions of the WIT interfaces `sql`, `rows` and `schema`, which document them.
#[derive(Clone, Debug)]
pub enum Request {
    Describe { table: String },
    Insert { table: String, columns: Vec<String>, rows: Vec<Row> },
    Upsert { table: String, columns: Vec<String>, key: Vec<String>, version: Vec<String>, rows: Vec<Row> },
    Delete { table: String, key: Vec<String>, version: Vec<String>, rows: Vec<Row> },
    Update { table: String, columns: Vec<String>, key: Vec<String>, version: Vec<String>, rows: Vec<Row> },
    SoftDelete { table: String, column: String, key: Vec<String>, version: Vec<String>, rows: Vec<Row> },
    Claim { table: String, source: String },
    EnsureTables(WantedTables),
    Query { statement: String, parameters: Row },
    Execute { statement: String, parameters: Row },
}

impl Request {
    /// The table of a structured request. Raw SQL has none, and `EnsureTables` has several.
    pub fn table(&self) -> Option<&str> {
        match self {
            Self::Describe { table }
            | Self::Insert { table, .. }
            | Self::Upsert { table, .. }
            | Self::Update { table, .. }
            | Self::SoftDelete { table, .. }
            | Self::Claim { table, .. }
            | Self::Delete { table, .. } => Some(table),
            Self::Query { .. } | Self::Execute { .. } | Self::EnsureTables(_) => None,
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
    /// The rows with these indexes were not written, because the table has higher versions. The others were.
    KeptOut(Vec<usize>),
    /// Another source, which has this name, has claimed the table.
    Claimed(String),
    /// The tables fit all records but the `refused`. The deletes in `without_table` have no table, and so no row.
    Ensured {
        without_table: Vec<usize>,
        refused: Vec<(usize, Failure)>,
    },
    Rows(Rows),
    Matched(u64),
}
