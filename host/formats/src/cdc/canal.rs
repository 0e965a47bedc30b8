//! Canal's flat messages. One has many rows, whose values are all strings, beside each column's MySQL type.

use std::sync::Arc;

use bytes::Bytes;
use keylane_core::Message;
use keylane_core::record::context::{Source, Types};
use keylane_core::text::quote;
use keylane_core::value::json::Json;

use super::{Changes, RowChange, as_it_was, names, parse};
use crate::document::Document;
use crate::write::Out;

const NO_KEY: &str = "the table has no primary key, so name its key's columns, as in `key: [value.id]`";

/// Each record keeps its message, in the buffer and when it is held. Where all those copies would come to
/// more than this, each keeps a message of its own row alone.
const MAX_SHARED_BYTES: usize = 256 << 10;

/// The most that those may come to.
const MAX_SPLIT_BYTES: usize = 256 << 20;

/// In a message of one row, its place in the message that it is from.
const ROW_NUMBER: &str = "keylaneRow";

pub(super) fn read(document: &Document<'_>, changes: &mut Changes<'_>) -> Result<(), String> {
    let event = &document.json;
    let kind = event.text("type").filter(|_| event.field("isDdl").is_some());
    let kind = kind.ok_or(
        "not a Canal message, since it has no `type` and `isDdl`; Canal needs canal.mq.flatMessage=true",
    )?;
    let source = || Source {
        database: event.text("database").map(str::to_owned),
        schema: None,
        table: event.text("table").unwrap_or_default().to_owned(),
        key: Err(NO_KEY.into()),
        position: Err("Canal has none"),
        sent: None,
    };
    let [rows, olds] = ["data", "old"].map(|name| event.field(name).map_or(&[][..], Json::items));
    let is_ddl = event.field("isDdl") == Some(&Json::Bool(true));
    match kind {
        "TRUNCATE" => {
            changes.truncate(source());
            return Ok(());
        }
        "INSERT" | "UPDATE" | "DELETE" | "INIT" if !is_ddl && !rows.is_empty() => {}
        // A heartbeat, a transaction's mark or the text of a statement has no `data`. The server's own
        // heartbeat has no table either, and Canal's default type, which is UPDATE.
        _ if is_ddl
            || (!["INSERT", "UPDATE", "DELETE"].contains(&kind) || event.text("table") == Some(""))
                && event.field("data").is_none_or(|data| *data == Json::Null) =>
        {
            return Ok(());
        }
        _ => {
            let why = format!("a message of the type {} has no list of rows that keylane knows", quote(kind));
            changes.refuse(0, source(), why);
            return Ok(());
        }
    }

    let (columns, key_columns) =
        (event.field("mysqlType").unwrap_or(&Json::Null), names(event.field("pkNames")));
    let logical = |(name, _): &(std::borrow::Cow<'_, str>, _)| {
        Some((name.to_string(), Column::of(columns, name).logical()?))
    };
    changes.context.types = Types::logical(columns.fields().iter().filter_map(logical));
    let (whole, mut split_bytes) = (Arc::clone(&changes.message), 0);
    let first = event
        .integer(ROW_NUMBER)
        .and_then(|number| u32::try_from(number).ok())
        .filter(|number| *number < 1 << 24);
    for (place, (number, row)) in (first.unwrap_or(0)..).zip(rows).enumerate() {
        let old = olds.get(place).filter(|_| kind == "UPDATE");
        if rows.len() > 1 && rows.len() * whole.size() > MAX_SHARED_BYTES {
            changes.message =
                Arc::new(Message { value: Some(alone(event, number, row, old)?), ..Message::clone(&whole) });
            split_bytes += changes.message.size();
            if split_bytes > MAX_SPLIT_BYTES {
                return Err(format!(
                    "more than {} MiB, once each row has the rest of the message",
                    MAX_SPLIT_BYTES >> 20
                ));
            }
        }
        let change = RowChange { number, before: None, after: None, key_columns: &key_columns };
        if let Err(why) = read_row(change, kind, (row, old), columns, source(), changes) {
            changes.refuse(
                number,
                source(),
                format!("row {} of the message can't be read: {why}", number + 1),
            );
        }
    }
    Ok(())
}

fn read_row(
    change: RowChange<'_>,
    kind: &str,
    (row, old): (&Json<'_>, Option<&Json<'_>>),
    columns: &Json<'_>,
    source: Source,
    changes: &mut Changes<'_>,
) -> Result<(), String> {
    if !matches!(row, Json::Object { .. }) {
        return Err("it is not an object".into());
    }
    let text = typed(as_it_was(row, &Json::Null), columns)?;
    let old_text = old.map(|old| typed(as_it_was(row, old), columns)).transpose()?;
    let (json, old) = (parse(&text)?, old_text.as_ref().map(parse).transpose()?);
    let (before, after) = match kind {
        "DELETE" => (Some((&json, &text)), None),
        _ => (old.as_ref().zip(old_text.as_ref()), Some((&json, &text))),
    };
    changes.context.added_bytes = text.len() + old_text.as_ref().map_or(0, Bytes::len);
    changes.row(&RowChange { before, after, ..change }, source);
    Ok(())
}

fn alone(event: &Json<'_>, number: u32, row: &Json<'_>, old: Option<&Json<'_>>) -> Result<Bytes, String> {
    let mut out = Out::new(1_024);
    let others = event.fields().iter().filter(|(name, _)| name != "sql" && name != ROW_NUMBER);
    let fields = others.map(|(name, value)| (name.as_ref(), value)).chain([(ROW_NUMBER, &Json::Null)]);
    out.object(fields, |out, name, value| {
        match name {
            "data" | "old" => {
                out.raw("[");
                out.json(if name == "data" { row } else { old.unwrap_or(&Json::Null) });
                out.raw("]");
            }
            ROW_NUMBER => out.integer(number),
            _ => out.json(value),
        }
        Ok(())
    })?;
    Ok(out.finish())
}

fn typed<'a>(
    fields: impl Iterator<Item = (&'a str, &'a Json<'a>)>,
    columns: &Json<'_>,
) -> Result<Bytes, String> {
    let mut out = Out::new(256);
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
    /// A place among these labels, from 1.
    Enum(&'a str),
    /// A bit for each of them.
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

    fn write(&self, text: &str, out: &mut Out) -> Result<(), String> {
        let unfit = || format!("{} doesn't fit the column's type", quote(text));
        match self {
            Self::Number(_) if matches!(Json::parse(text.as_bytes()), Ok(Json::Number(_))) => out.raw(text),
            Self::Bytes => out
                .base64(&text.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>().map_err(|_| unfit())?),
            Self::Enum(list) if let Ok(place) = text.parse::<usize>() => {
                let labels = labels(list);
                out.string(if place == 0 { "" } else { labels.get(place - 1).ok_or_else(unfit)? });
            }
            // A set of 64 members may come as a negative number.
            Self::Set(list) if let Ok(bits) = text.parse::<i128>() => {
                let (labels, bits) = (labels(list), bits as u64);
                let members =
                    (0..64).filter(|place| bits >> place & 1 == 1).map(|place| labels.get(place).cloned());
                out.string(&members.collect::<Option<Vec<_>>>().ok_or_else(unfit)?.join(","));
            }
            Self::Text(Some("timestamp")) if let Some((date, time)) = text.split_once(' ') => {
                out.string(&[date, "T", time, "Z"].concat());
            }
            _ => out.string(text),
        }
        Ok(())
    }
}

/// From `('a','it''s')`.
fn labels(list: &str) -> Vec<String> {
    let (mut labels, mut pieces) = (Vec::<String>::new(), list.split('\''));
    while let (Some(between), Some(text)) = (pieces.next(), pieces.next()) {
        match labels.last_mut() {
            Some(label) if between.is_empty() => label.extend(["'", text]),
            _ => labels.push(text.to_owned()),
        }
    }
    labels.iter().map(|label| label.replace(r"\\", r"\")).collect()
}
