//! What the name of a type, as `format_type` writes it, says about the type.

use keylane_core::sql::ColumnKind;

const CATALOGUE_TYPES: [&str; 11] = [
    "regclass",
    "regcollation",
    "regconfig",
    "regdictionary",
    "regnamespace",
    "regoper",
    "regoperator",
    "regproc",
    "regprocedure",
    "regrole",
    "regtype",
];

/// A type that reads a value exactly, for a type whose values the server must check in a statement of their own.
///
/// How `money` rounds depends on the locale, and how `interval day` rounds depends on how the value is written. A type
/// such as `regclass` looks its value up in the catalogue, and a missing name raises the same errors as a wrong statement.
pub(super) fn exact_type(sql_type: &str) -> Option<String> {
    let (item, brackets) = sql_type.strip_suffix("[]").map_or((sql_type, ""), |item| (item, "[]"));
    match item.split(['(', ' ']).next()? {
        _ if item.ends_with("[]") => None,
        "money" => Some(format!("numeric{brackets}")),
        "numeric" if item.contains(",-") => Some(format!("numeric{brackets}")),
        name if CATALOGUE_TYPES.contains(&name) => Some(sql_type.to_owned()),
        "interval" if item != "interval" => Some(format!("interval{brackets}")),
        _ => None,
    }
}

pub(super) fn column_kind(sql_type: &str) -> ColumnKind {
    let (head, rest) = sql_type.split_once('(').unwrap_or((sql_type, ")"));
    let (modifiers, tail) = rest.split_once(')').unwrap_or_default();
    let mut modifiers = modifiers.split(',').map(|number| number.parse::<u32>().ok());
    match ([head, tail].concat().as_str(), modifiers.next().flatten(), modifiers.next()) {
        ("boolean", ..) => ColumnKind::Boolean,
        ("smallint" | "integer" | "bigint", ..) => ColumnKind::Integer,
        ("numeric", _, scale @ (None | Some(Some(_)))) => ColumnKind::Decimal { scale: scale.flatten() },
        ("real" | "double precision", ..) => ColumnKind::Float,
        ("text" | "character varying" | "character" | "bpchar", ..) => ColumnKind::Text,
        ("bytea", ..) => ColumnKind::Bytes,
        ("json" | "jsonb", ..) => ColumnKind::Json,
        ("date", ..) => ColumnKind::Date,
        ("time without time zone", ..) => ColumnKind::Time,
        ("timestamp without time zone" | "timestamp with time zone", precision, _) => {
            ColumnKind::Timestamp { precision: precision.unwrap_or(6) }
        }
        _ => ColumnKind::Other,
    }
}
