//! Converts Canal's strings to JSON values, according to each column's MySQL type.

use bytes::Bytes;
use keylane_core::record::context::Types;
use keylane_core::text::quote;
use keylane_core::value::data_type::DataType;
use keylane_core::value::json::Json;
use keylane_core::value::types::Type;

use crate::document::declared::LONG;
use crate::document::writer::JsonWriter;

/// `columns` is the message's `mysqlType`.
pub(super) fn logical_types(columns: &Json<'_>) -> Types {
    let names = columns.fields().iter().map(|(name, _)| name);
    Types::flat(
        names.filter_map(|name| {
            Some((name.to_string(), typed_as(Some(Column::of(columns, name).logical()?))))
        }),
    )
}

/// Canal writes a `timestamp` in its own zone, so that is a local time too.
fn typed_as(logical: Option<&'static str>) -> Type {
    Type { logical, is_local: logical == Some("timestamp"), ..Type::default() }
}

/// Like [`logical_types`], with what is needed to create each column. That costs more, and is done for every message.
pub(super) fn declared_types(columns: &Json<'_>) -> Types {
    Types::flat(columns.fields_as_written().zip(0..).map(|((name, _), position)| {
        let logical = Column::of(columns, name).logical();
        let declared = declared(columns.text(name).unwrap_or_default(), logical);
        (name.to_owned(), typed_as(logical).declared_at(position, declared))
    }))
}

/// Some versions of Canal leave the sizes out of a type, so a missing size says nothing.
fn declared(sql_type: &str, logical: Option<&str>) -> Option<DataType> {
    let has_size = sql_type.contains('(');
    let starts_with =
        |start: &str| sql_type.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    Some(match (sql_type.parse::<DataType>().ok(), logical) {
        (Some(DataType::Boolean), _) => DataType::signed(8),
        (Some(DataType::Float32), _) if starts_with("real") => DataType::Float64,
        (Some(DataType::Time { .. }), _) if !has_size => DataType::TIME,
        (Some(DataType::Timestamp { .. }), _) if !has_size => {
            DataType::Timestamp { precision: 6, has_zone: false }
        }
        (Some(DataType::TEXT), _) if sql_type.to_ascii_lowercase().contains("text") => {
            DataType::Text { length: LONG }
        }
        (Some(DataType::Bytes { length: Some(length) }), _) if starts_with("binary") => {
            DataType::PaddedBytes { length }
        }
        (Some(declared), _) => declared,
        (None, Some("bits")) => match sql_type.split(['(', ')']).nth(1)?.parse().ok()? {
            1 => DataType::Boolean,
            bits @ 2..=64 => DataType::unsigned(bits),
            _ => return None,
        },
        (None, Some("geometry")) => DataType::BYTES,
        (None, None) if starts_with("year") => DataType::signed(16),
        (None, _) => return None,
    })
}

/// Writes a row as a JSON object with typed values.
pub(super) fn typed<'a>(
    fields: impl Iterator<Item = (&'a str, &'a Json<'a>)>,
    columns: &Json<'_>,
) -> Result<Bytes, String> {
    let mut out = JsonWriter::new(256);
    out.object(fields, |out, name, value| match value {
        Json::String(text) => Column::of(columns, name).write(text, out),
        other => {
            out.json(other);
            Ok(())
        }
    })?;
    Ok(out.finish())
}

/// What a MySQL type means for the string that Canal sends.
enum Column<'a> {
    Number(Option<&'static str>),
    /// One character for each byte.
    Bytes,
    /// An index into these labels, from 1.
    Enum(&'a str),
    /// One bit for each of these labels.
    Set(&'a str),
    Text(Option<&'static str>),
}

impl<'a> Column<'a> {
    fn of(columns: &'a Json<'_>, name: &str) -> Self {
        let sql_type = columns.text(name).unwrap_or_default();
        let (word, labels) = sql_type.split_at(sql_type.bytes().take_while(u8::is_ascii_alphabetic).count());
        let mut lowered = [0; "geometrycollection".len()];
        let Some(lowered) = lowered.get_mut(..word.len()) else { return Self::Text(None) };
        lowered.copy_from_slice(word.as_bytes());
        lowered.make_ascii_lowercase();
        match &*lowered {
            b"tinyint" | b"smallint" | b"mediumint" | b"int" | b"integer" | b"bigint" | b"year" => {
                Self::Number(None)
            }
            b"float" | b"double" | b"real" => Self::Number(None),
            b"decimal" | b"numeric" => Self::Number(Some("decimal")),
            b"bit" => Self::Number(Some("bits")),
            b"binary" | b"varbinary" | b"tinyblob" | b"blob" | b"mediumblob" | b"longblob" => Self::Bytes,
            b"enum" => Self::Enum(labels),
            b"set" => Self::Set(labels),
            b"json" => Self::Text(Some("json")),
            b"date" => Self::Text(Some("date")),
            b"time" => Self::Text(Some("time")),
            b"datetime" | b"timestamp" => Self::Text(Some("timestamp")),
            b"geometry"
            | b"point"
            | b"linestring"
            | b"polygon"
            | b"multipoint"
            | b"multilinestring"
            | b"multipolygon"
            | b"geomcollection"
            | b"geometrycollection" => Self::Text(Some("geometry")),
            _ => Self::Text(None),
        }
    }

    fn logical(&self) -> Option<&'static str> {
        match self {
            Self::Number(name) | Self::Text(name) => *name,
            Self::Bytes => Some("bytes"),
            Self::Enum(_) => Some("enum"),
            Self::Set(_) => Some("set"),
        }
    }

    fn write(&self, text: &str, out: &mut JsonWriter) -> Result<(), String> {
        let mismatch = || format!("{} doesn't fit the column's type", quote(text));
        match self {
            Self::Number(_) if matches!(Json::parse(text.as_bytes()), Ok(Json::Number(_))) => out.raw(text),
            Self::Bytes => out.base64(
                &text.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>().map_err(|_| mismatch())?,
            ),
            Self::Enum(list) if let Ok(index) = text.parse::<usize>() => {
                let labels = labels(list);
                out.string(if index == 0 { "" } else { labels.get(index - 1).ok_or_else(mismatch)? });
            }
            // A set of 64 members may come as a negative number.
            Self::Set(list) if let Ok(bits) = text.parse::<i128>() => {
                let labels = labels(list);
                let bits = bits as u64;
                let members =
                    (0..64).filter(|index| bits >> index & 1 == 1).map(|index| labels.get(index).cloned());
                out.string(&members.collect::<Option<Vec<_>>>().ok_or_else(mismatch)?.join(","));
            }
            Self::Text(Some("timestamp")) if let Some((date, time)) = text.split_once(' ') => {
                out.string(&[date, "T", time, "Z"].concat());
            }
            _ => out.string(text),
        }
        Ok(())
    }
}

/// The labels in a list such as `('a','it''s')`.
fn labels(list: &str) -> Vec<String> {
    let mut labels = Vec::<String>::new();
    let mut pieces = list.split('\'');
    while let Some((between, text)) = pieces.next().zip(pieces.next()) {
        match labels.last_mut() {
            Some(label) if between.is_empty() => label.extend(["'", text]),
            _ => labels.push(text.to_owned()),
        }
    }
    labels.iter().map(|label| label.replace(r"\\", r"\")).collect()
}
