//! What a column's type asks of its values.

use keylane_core::sql::ColumnKind;

use super::lists::List;
use super::numbers::Whole;
use super::postgres::Own;
use super::text::{Limit, labels};
use crate::dialect::Dialect;
use crate::postgres;

const MYSQL_SPATIAL_TYPES: [&str; 9] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geomcollection",
    "geometrycollection",
];

pub(super) enum Rule {
    Whole(Whole),
    /// `scale` is how many digits it keeps after the point, where keylane checks that.
    Decimal {
        scale: Option<u32>,
    },
    Float {
        is_single: bool,
    },
    Text(Limit),
    /// `CHAR(n)`, in which trailing spaces mean nothing.
    Padded {
        width: usize,
    },
    /// MySQL's `ENUM` and `SET`.
    Labels(Vec<String>),
    /// Shorter values are filled to `width`.
    Bytes {
        width: usize,
    },
    Json,
    Date,
    Time {
        precision: u32,
        has_zone: bool,
    },
    Timestamp {
        precision: u32,
    },
    /// MySQL's geometries.
    Spatial {
        srid: Option<u32>,
    },
    List(Box<List>),
    Postgres(Own),
    /// The database reads it.
    Unknown,
}

impl Rule {
    pub fn of(kind: ColumnKind, sql_type: &str, srid: Option<u32>, dialect: Dialect) -> Self {
        // An extension's type has its schema before it, if that is not on the search path.
        let name = sql_type.split(['(', ' ']).next().and_then(|name| name.rsplit('.').next());
        let name = name.filter(|_| dialect != Dialect::Sqlite).unwrap_or_default();
        let size = sql_type.split(['(', ')']).nth(1).and_then(|digits| digits.parse::<u32>().ok());
        let precision = size.unwrap_or(if dialect == Dialect::Postgres { 6 } else { 0 });
        let length = size.map(|size| size as usize);
        let is_mysql = dialect == Dialect::Mysql;
        match (kind, name) {
            (ColumnKind::Boolean, _) => Self::Whole(Whole::Boolean),
            (ColumnKind::Integer, "year") => Self::Whole(Whole::Year),
            (ColumnKind::Integer, "bit") => Self::Whole(Whole::Unsigned),
            (ColumnKind::Integer, "bigint") if sql_type.contains("unsigned") => {
                Self::Whole(Whole::Unsigned64)
            }
            (ColumnKind::Integer, _) => Self::Whole(Whole::Integer),
            (ColumnKind::Decimal { scale }, _) => Self::Decimal { scale },
            // `FLOAT(7,2)` rounds to its own digits.
            (ColumnKind::Float, _) => {
                Self::Float { is_single: is_mysql && name == "float" && !sql_type.contains('(') }
            }
            (ColumnKind::Text, "enum" | "set") if is_mysql => Self::Labels(labels(sql_type)),
            (ColumnKind::Text, "char" | "character") if !sql_type.contains("varying") => {
                Self::Padded { width: length.unwrap_or(1) }
            }
            (ColumnKind::Text, "varchar" | "character") => {
                Self::Text(length.map_or(Limit::None, Limit::Characters))
            }
            (ColumnKind::Text, "tinytext") if is_mysql => Self::Text(Limit::Bytes(0xFF)),
            (ColumnKind::Text, "text") if is_mysql => Self::Text(Limit::Bytes(0xFFFF)),
            (ColumnKind::Text, "mediumtext") if is_mysql => Self::Text(Limit::Bytes(0xFF_FFFF)),
            (ColumnKind::Text, _) => Self::Text(Limit::None),
            (ColumnKind::Bytes, _) => Self::Bytes { width: length.filter(|_| name == "binary").unwrap_or(0) },
            (ColumnKind::Json, _) => Self::Json,
            (ColumnKind::Date, _) => Self::Date,
            (ColumnKind::Time, _) => Self::Time { precision, has_zone: false },
            (ColumnKind::Timestamp { precision }, _) => Self::Timestamp { precision },
            (ColumnKind::Other, _) if is_mysql && MYSQL_SPATIAL_TYPES.contains(&name) => {
                Self::Spatial { srid }
            }
            (ColumnKind::Other, _) if dialect != Dialect::Postgres => Self::Unknown,
            (ColumnKind::Other, _) if let Some(item) = sql_type.strip_suffix("[]") => {
                let rule = Self::of(postgres::column_kind(item), item, None, dialect);
                Self::List(List::new(rule, item).into())
            }
            (ColumnKind::Other, "money" | "numeric") => Self::Decimal { scale: None },
            (ColumnKind::Other, "oid") => Self::Whole(Whole::Unsigned),
            (ColumnKind::Other, "time") => Self::Time { precision, has_zone: true },
            (ColumnKind::Other, _) => {
                Own::named(name, length, sql_type.contains("varying")).map_or(Self::Unknown, Self::Postgres)
            }
        }
    }
}
