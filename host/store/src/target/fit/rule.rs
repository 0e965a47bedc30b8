//! Chooses the rule for a column's values from the column's type.

use std::collections::BTreeMap;

use keylane_core::sql::{Column, ColumnKind, DerivedType};

use super::floats::Float;
use super::lists::List;
use super::nested::{Element, Nested};
use super::numbers::Whole;
use super::postgres::PostgresType;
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
    /// `scale` is the number of decimals, if keylane checks them itself.
    Decimal {
        scale: Option<u32>,
    },
    /// The server checks its decimals. Unlike `numeric`, it has no NaN and no infinity.
    Money,
    Float(Float),
    Text(Limit),
    /// `CHAR(n)`, in which trailing spaces mean nothing.
    Padded {
        width: usize,
    },
    /// MySQL's `ENUM` and `SET`.
    Labels(Vec<String>),
    /// Shorter values are padded to `width`.
    Bytes {
        width: usize,
    },
    Json {
        rounds_numbers: bool,
    },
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
    Nested(Box<Nested>),
    Postgres(PostgresType),
    /// The value is passed on for the database to parse.
    Unknown,
}

impl Rule {
    pub fn of_column(column: &Column, dialect: Dialect) -> Self {
        match &column.casts {
            Some(casts) if column.kind == ColumnKind::Other => {
                Self::of_postgres_type(&column.sql_type, &casts.derived)
            }
            _ => Self::of_scalar(column.kind, &column.sql_type, column.srid, dialect),
        }
    }

    /// Whether `matches` holds for any type inside this one, at any depth.
    pub fn has_element(&self, matches: &dyn Fn(&Element) -> bool) -> bool {
        let Self::Nested(nested) = self else { return false };
        let elements = match &**nested {
            Nested::List(List { items: element, .. }) | Nested::Range(element) => {
                std::slice::from_ref(element)
            }
            Nested::Composite(fields) => fields,
        };
        elements.iter().any(|element| matches(element) || element.rule.has_element(matches))
    }

    pub fn ignores_outer_spaces(&self) -> bool {
        matches!(
            self,
            Self::Whole(_)
                | Self::Decimal { .. }
                | Self::Money
                | Self::Float(_)
                | Self::Date
                | Self::Timestamp { .. }
        )
    }

    fn of_postgres_type(sql_type: &str, derived: &BTreeMap<String, DerivedType>) -> Self {
        let element = |name: &str| {
            let mut sql_type = name.to_owned();
            while let Some(DerivedType::Domain(base)) = derived.get(&sql_type) {
                sql_type.clone_from(base);
            }
            Element { rule: Self::of_postgres_type(&sql_type, derived), sql_type }
        };
        let nested = match (sql_type.strip_suffix("[]"), derived.get(sql_type)) {
            (Some(item), _) => Nested::List(List::new(element(item))),
            (_, Some(DerivedType::Composite(fields))) => {
                Nested::Composite(fields.iter().map(|field| element(field)).collect())
            }
            (_, Some(DerivedType::Range(bound))) => Nested::Range(element(bound)),
            _ => return Self::of_scalar(postgres::column_kind(sql_type), sql_type, None, Dialect::Postgres),
        };
        Self::Nested(nested.into())
    }

    fn of_scalar(kind: ColumnKind, sql_type: &str, srid: Option<u32>, dialect: Dialect) -> Self {
        // An extension's type is qualified with its schema, if that schema is not on the search path.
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
            (ColumnKind::Float, _) => Self::Float(Float {
                is_single: matches!(name, "float" | "real"),
                scale: sql_type
                    .split([',', ')'])
                    .nth(1)
                    .and_then(|digits| digits.parse().ok())
                    .filter(|_| is_mysql),
            }),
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
            (ColumnKind::Json, _) => Self::Json { rounds_numbers: is_mysql && name == "json" },
            (ColumnKind::Date, _) => Self::Date,
            (ColumnKind::Time, _) => Self::Time { precision, has_zone: false },
            (ColumnKind::Timestamp { precision }, _) => Self::Timestamp { precision },
            (ColumnKind::Other, _) if is_mysql && MYSQL_SPATIAL_TYPES.contains(&name) => {
                Self::Spatial { srid }
            }
            (ColumnKind::Other, _) if dialect != Dialect::Postgres => Self::Unknown,
            (ColumnKind::Other, "money") => Self::Money,
            (ColumnKind::Other, "numeric") => Self::Decimal { scale: None },
            (ColumnKind::Other, "oid") => Self::Whole(Whole::Unsigned),
            (ColumnKind::Other, "time") => Self::Time { precision, has_zone: true },
            (ColumnKind::Other, _) => PostgresType::named(name, length, sql_type.contains("varying"))
                .map_or(Self::Unknown, Self::Postgres),
        }
    }
}
