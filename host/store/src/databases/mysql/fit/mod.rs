//! How values are fitted to MySQL's column types.

mod json;
mod wkt;

use keylane_core::sql::{Column, ColumnKind, Value};
use keylane_core::text::quote;

use crate::target::fit::{
    Bounds, Calendar, Fit, Float, Limit, Numbers, Ranges, Rule, Whole, geometry, into_text, type_size, wkb,
};

pub(super) const RANGES: Ranges = Ranges { calendar: Calendar::WithZeroDates, numbers: Numbers::Finite };

const SPATIAL_TYPES: [&str; 9] = [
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

pub(super) enum MysqlRule {
    Usual(Rule),
    /// `ENUM` and `SET`.
    Labels(Vec<String>),
    /// MySQL's `JSON`, which rounds numbers. MariaDB's JSON is text, and has the usual rule.
    BinaryJson,
    Spatial {
        srid: Option<u32>,
    },
    /// The value is passed on for the database to parse.
    Unknown,
}

impl MysqlRule {
    pub fn of(column: &Column) -> Self {
        let sql_type = column.sql_type.as_str();
        let size = type_size(sql_type);
        let length = size.map(|size| size as usize);
        Self::Usual(match (column.kind, type_name(column)) {
            _ if has_labels(column) => return Self::Labels(labels(sql_type)),
            _ if is_spatial(column) => return Self::Spatial { srid: column.srid },
            (ColumnKind::Json, "json") => return Self::BinaryJson,
            (ColumnKind::Integer, "year") => Rule::Whole(Whole::Year),
            (ColumnKind::Integer, "bit") => Rule::Whole(Whole::Unsigned),
            (ColumnKind::Integer, "bigint") if sql_type.contains("unsigned") => {
                Rule::Whole(Whole::Unsigned64)
            }
            (ColumnKind::Float, name) => Rule::Float(Float {
                is_single: name == "float",
                scale: sql_type.split([',', ')']).nth(1).and_then(|digits| digits.parse().ok()),
            }),
            (ColumnKind::Text, "char") => Rule::Padded { width: length.unwrap_or(1) },
            (ColumnKind::Text, "varchar") => Rule::Text(length.map_or(Limit::None, Limit::Characters)),
            (ColumnKind::Text, "tinytext") => Rule::Text(Limit::Bytes(0xFF)),
            (ColumnKind::Text, "text") => Rule::Text(Limit::Bytes(0xFFFF)),
            (ColumnKind::Text, "mediumtext") => Rule::Text(Limit::Bytes(0xFF_FFFF)),
            (ColumnKind::Bytes, "binary") => Rule::Bytes { width: length.unwrap_or(0) },
            (kind, _) => return Rule::of_kind(kind, size.unwrap_or(0)).map_or(Self::Unknown, Self::Usual),
        })
    }
}

impl Fit for MysqlRule {
    fn fit(&self, value: Value) -> Result<Value, String> {
        match self {
            Self::Usual(rule) => rule.fit(value, RANGES),
            Self::Labels(labels) => label(into_text(value)?, labels).map(Value::Text),
            Self::BinaryJson => match Rule::Json.fit(value, RANGES)? {
                Value::Text(document) => json::check_numbers(&document).map(|()| Value::Text(document)),
                string => Ok(string),
            },
            Self::Spatial { srid } => spatial(value, *srid).map(Value::Bytes),
            Self::Unknown => Ok(value),
        }
    }

    fn fit_key(&self, value: Value) -> Result<Value, String> {
        match self {
            Self::Usual(rule) => rule.fit_key(value, RANGES),
            _ => self.fit(value),
        }
    }

    fn keeps_spelling(&self) -> bool {
        matches!(self, Self::Usual(rule) if rule.keeps_spelling())
    }
}

pub(super) fn bounds(column: &Column) -> Option<Bounds> {
    let sql_type = column.sql_type.as_str();
    let bits = match type_name(column) {
        "tinyint" => 8,
        "smallint" => 16,
        "mediumint" => 24,
        "int" => 32,
        "bigint" => 64,
        "decimal" => return Bounds::of_decimal(sql_type),
        "enum" => return Bounds::of_labels(labels(sql_type)),
        _ => return None,
    };
    Some(if sql_type.contains("unsigned") { Bounds::unsigned(bits) } else { Bounds::signed(bits) })
}

fn type_name(column: &Column) -> &str {
    column.sql_type.split(['(', ' ']).next().unwrap_or_default()
}

pub(super) fn has_labels(column: &Column) -> bool {
    column.kind == ColumnKind::Text && matches!(type_name(column), "enum" | "set")
}

pub(super) fn is_spatial(column: &Column) -> bool {
    column.kind == ColumnKind::Other && SPATIAL_TYPES.contains(&type_name(column))
}

/// The labels in a type such as `enum('a','b')`. Escapes are left as they are, since no label with an escape is compared.
fn labels(sql_type: &str) -> Vec<String> {
    let list = sql_type.split_once("('").and_then(|(_, list)| list.rsplit_once("')"));
    list.map_or("", |(list, _)| list).split("','").map(str::to_owned).collect()
}

/// MySQL refuses an unknown label, unless the label is a number. MySQL reads such a number as a label's position.
fn label(text: String, labels: &[String]) -> Result<String, String> {
    let digits = text.trim().trim_start_matches(['+', '-']);
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) && !labels.contains(&text) {
        return Err(format!("{} is not one of its labels, and would be taken for a position", quote(&text)));
    }
    Ok(text)
}

/// Converts a geometry to MySQL's own format: the SRID in four bytes, and then WKB.
///
/// Debezium sends a struct, Canal sends MySQL's own bytes, and Maxwell sends well-known text, which has no SRID and so
/// gets the column's. All have the longitude first, which is how MySQL stores it whatever the SRID's axis order.
fn spatial(value: Value, column_srid: Option<u32>) -> Result<Vec<u8>, String> {
    let (srid, wkb) = match value {
        Value::Bytes(bytes) => return Ok(bytes),
        Value::Json(json) => {
            let (srid, wkb) = geometry::with_struct(&json, geometry::binary)?;
            (srid.unwrap_or(0), wkb::without_srid(wkb))
        }
        value => {
            let text = into_text(value)?;
            let wkb = wkt::to_wkb(&text)
                .ok_or_else(|| format!("{} is not a geometry such as POINT(1 2)", quote(&text)))?;
            (column_srid.unwrap_or(0), wkb)
        }
    };
    Ok([&srid.to_le_bytes()[..], &wkb].concat())
}
