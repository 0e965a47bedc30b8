//! Fits a value to a column exactly, or says why not.
//!
//! Databases guess: MySQL rounds 1.5 into an integer and reads the number 20412 as a date in 2002,
//! and SQLite takes anything. Lengths and ranges they do check, so those are left to them.

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use keylane_core::number::Decimal;
use keylane_core::sql::{Column, ColumnKind, Value};
use keylane_core::text::quote;
use serde_json::value::RawValue;

use crate::dialect::Dialect;
use crate::postgres;

/// SQLite keeps a number that isn't a 64-bit integer as a float, which is exact to this many digits.
const SQLITE_DIGITS: usize = 15;

const BARE_TIME: &str = "a number could count days, seconds or milliseconds; send text such as 2026-03-01 or 10:00:00. \
                         From Kafka Connect or Debezium, set value.converter.schemas.enable=true";
const NOT_A_NUMBER: &str = "is not a number. If it is base64 from Kafka Connect or Debezium, set \
                            value.converter.schemas.enable=true, or for a decimal decimal.handling.mode=string";

pub(super) fn fit(value: Value, column: &Column, dialect: Dialect) -> Result<Value, String> {
    fitted(value, column, dialect)
        .map_err(|why| format!("column `{}` ({}): {why}", column.name, column.sql_type))
}

fn fitted(value: Value, column: &Column, dialect: Dialect) -> Result<Value, String> {
    match (column.kind, value) {
        (_, Value::Null) => Ok(Value::Null),
        (ColumnKind::Other, value) if dialect == Dialect::Postgres => other(value, column),
        (ColumnKind::Other, value)
        | (
            ColumnKind::Boolean | ColumnKind::Integer | ColumnKind::Decimal { .. },
            value @ Value::Integer(_),
        )
        | (ColumnKind::Bytes, value @ Value::Bytes(_)) => Ok(value),
        (ColumnKind::Boolean | ColumnKind::Integer, Value::Boolean(value)) => {
            Ok(Value::Integer(value.into()))
        }
        (
            ColumnKind::Json,
            Value::Text(text) | Value::Date(text) | Value::Time(text) | Value::Timestamp(text),
        ) => Ok(Value::Json(serde_json::Value::String(text).to_string())),
        (
            ColumnKind::Date | ColumnKind::Time | ColumnKind::Timestamp { .. },
            Value::Integer(_) | Value::Decimal(_) | Value::Float(_),
        ) => Err(BARE_TIME.to_owned()),
        (ColumnKind::Time, Value::Text(text) | Value::Time(text)) if dialect != Dialect::Sqlite => {
            time(text, &column.sql_type, dialect).map(Value::Text)
        }
        (_, value) => match value.into_text() {
            Some(text) => from_text(text, column.kind, dialect),
            None => Err("the bytes are not UTF-8 text".to_owned()),
        },
    }
}

fn from_text(text: String, kind: ColumnKind, dialect: Dialect) -> Result<Value, String> {
    let fitted = match kind {
        ColumnKind::Text | ColumnKind::Json | ColumnKind::Time | ColumnKind::Other => {
            return Ok(Value::Text(text));
        }
        ColumnKind::Bytes => return Ok(Value::Bytes(text.into_bytes())),
        ColumnKind::Boolean if text.eq_ignore_ascii_case("true") => Ok(Value::Integer(1)),
        ColumnKind::Boolean if text.eq_ignore_ascii_case("false") => Ok(Value::Integer(0)),
        ColumnKind::Boolean | ColumnKind::Integer => exact(&text, Some(0), dialect),
        ColumnKind::Decimal { scale } => exact(&text, scale, dialect),
        ColumnKind::Float => {
            text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float).ok_or(NOT_A_NUMBER)
        }
        ColumnKind::Date => date(&text).map(Value::Date),
        ColumnKind::Timestamp { precision } => timestamp(&text, precision).map(Value::Timestamp),
    };
    fitted.map_err(|why| format!("{} {why}", quote(&text)))
}

fn exact(text: &str, scale: Option<u32>, dialect: Dialect) -> Result<Value, &'static str> {
    let number = Decimal::parse(text).ok_or(NOT_A_NUMBER)?;
    match (number.to_integer().and_then(|whole| whole.try_into().ok()), scale) {
        (Some(whole), _) => Ok(Value::Integer(whole)),
        (_, Some(0)) if number.scale() > 0 => Err("is not a whole number"),
        (_, Some(scale)) if number.scale() > scale.into() => {
            Err("has more digits after the point than the column keeps")
        }
        _ if dialect == Dialect::Sqlite && (number.precision() > SQLITE_DIGITS || scale == Some(0)) => {
            Err("has more digits than SQLite keeps in a number; use a TEXT column")
        }
        _ => number.to_plain().map(Value::Decimal).ok_or("is out of range"),
    }
}

/// Only spellings that start with the year: 01/03/2026 is one day in London and another in New York.
fn civil(text: &str) -> Result<(DateTime, i32), &'static str> {
    const UNREADABLE: &str = "is not a date with the year first, such as 2026-03-01 or 2026-03-01T10:00:00Z";
    let text = text.trim().replacen('/', "-", 2);
    let pieces = Pieces::parse(&text).map_err(|_| UNREADABLE)?;
    let offset = pieces.to_numeric_offset();
    if pieces.date().year() < 0 || (offset.is_none() && pieces.time_zone_annotation().is_some()) {
        return Err(UNREADABLE);
    }
    Ok((
        pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight())),
        offset.map_or(0, |offset| offset.seconds()),
    ))
}

fn date(text: &str) -> Result<String, &'static str> {
    let (moment, _) = civil(text)?;
    (moment.time() == Time::midnight())
        .then(|| moment.date().to_string())
        .ok_or("has a time of day, which would be lost")
}

/// Cut to the digits that the type keeps, because 23:59:59.9 would be rounded to 24:00:00. PostgreSQL
/// would also drop an offset, carry a leap second over, and take `now` for a time.
fn time(mut text: String, sql_type: &str, dialect: Dialect) -> Result<String, String> {
    if !text.trim().bytes().all(|byte| byte.is_ascii_digit() || b"-:. ".contains(&byte))
        || text.rfind('-') > Some(0)
        || text.contains(":60")
    {
        return Err(format!("{} is not a time with no zone, such as 10:00:00", quote(&text)));
    }
    let precision = sql_type.split(['(', ')']).nth(1).and_then(|digits| digits.parse().ok());
    let precision = precision.unwrap_or(if dialect == Dialect::Postgres { 6 } else { 0 });
    if let Some((whole, _)) = text.split_once('.') {
        text.truncate(text.floor_char_boundary(whole.len() + if precision == 0 { 0 } else { 1 + precision }));
    }
    Ok(text)
}

/// PostgreSQL reads these from text itself. What it would bend is refused.
fn other(value: Value, column: &Column) -> Result<Value, String> {
    let name = column.sql_type.split(['(', ' ', '[']).next().unwrap_or_default();
    match (name, value) {
        ("money" | "name" | "\"char\"", _) => {
            Err("keylane can't write that type exactly; use numeric or text".into())
        }
        (_, Value::Json(list)) if column.sql_type.ends_with("[]") => array(&list, column).map(Value::Text),
        ("numeric", _) => Err("it would be rounded".into()),
        ("interval" | "bit", Value::Integer(_) | Value::Decimal(_) | Value::Float(_)) => {
            Err("a number is ambiguous there; send text such as PT90S or 0101".into())
        }
        (_, value) => Ok(value),
    }
}

/// A JSON list as PostgreSQL spells an array of one dimension, with each item fitted as a column of its type would be.
fn array(json: &str, column: &Column) -> Result<String, String> {
    let items: Vec<&RawValue> =
        serde_json::from_str(json).map_err(|_| format!("{} is not a list", quote(json)))?;
    let sql_type = column.sql_type.trim_end_matches("[]").to_owned();
    let element = Column { kind: postgres::column_kind(&sql_type), sql_type, ..column.clone() };
    let spelled = |item: &RawValue| {
        let value = match serde_json::from_str::<Option<String>>(item.get()) {
            Ok(None) => return Ok("NULL".to_owned()),
            _ if element.kind == ColumnKind::Bytes => {
                return Err("bytes in a list have no known encoding".to_owned());
            }
            Ok(Some(text)) => Value::Text(text),
            Err(_) if Decimal::parse(item.get()).is_some() => Value::Decimal(item.get().to_owned()),
            Err(_) => Value::Json(item.get().to_owned()),
        };
        let text = fitted(value, &element, Dialect::Postgres)?.into_text().unwrap_or_default();
        Ok(format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")))
    };
    Ok(format!("{{{}}}", items.into_iter().map(spelled).collect::<Result<Vec<_>, _>>()?.join(",")))
}

/// In UTC, and cut to `precision` digits, because MySQL would round 23:59:59.9 into the next day.
pub(super) fn timestamp(text: &str, precision: u32) -> Result<String, &'static str> {
    let (moment, offset) = civil(text)?;
    let utc =
        moment.checked_sub(jiff::SignedDuration::from_secs(offset.into())).map_err(|_| "is out of range")?;
    let digits = format!(".{:09}", utc.subsec_nanosecond());
    let fraction = digits[..=precision.min(9) as usize].trim_end_matches('0').trim_end_matches('.');
    Ok(format!("{} {:02}:{:02}:{:02}{fraction}", utc.date(), utc.hour(), utc.minute(), utc.second()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn fitted(kind: ColumnKind, value: impl Into<Value>) -> Result<String, String> {
        let (name, sql_type) = ("c".into(), "t".into());
        let column = Column {
            name,
            kind,
            sql_type,
            bare_type: None,
            nullable: true,
            required: false,
            generated: false,
            folding_collation: None,
        };
        fit(value.into(), &column, Dialect::Mysql).map(|value| value.into_text().unwrap())
    }

    #[test]
    fn instants_are_stored_in_utc_however_they_are_spelled() {
        let kind = ColumnKind::Timestamp { precision: 3 };
        for text in [
            "2026-03-01T10:00:00+08:00",
            "2026-03-01t02:00:00z",
            "2026/03/01 02:00:00",
            "2026-03-01T02:00:00.0009Z",
        ] {
            assert_eq!(fitted(kind, text).unwrap(), "2026-03-01 02:00:00", "{text}");
        }
        assert_eq!(fitted(kind, "9999-12-31T23:59:59.9999Z").unwrap(), "9999-12-31 23:59:59.999");
        assert!(fitted(kind, "01/03/2026").unwrap_err().contains("year first"));
        assert!(fitted(kind, 20_412).unwrap_err().contains("could count days"));
        assert!(fitted(ColumnKind::Date, "2026-03-01T10:00:00Z").unwrap_err().contains("would be lost"));
    }

    #[test]
    fn a_time_of_day_is_cut_and_not_rounded() {
        assert_eq!(fitted(ColumnKind::Time, "23:59:59.9").unwrap(), "23:59:59");
        assert_eq!(time("-838:59:58.9999".into(), "time(3)", Dialect::Mysql).unwrap(), "-838:59:58.999");
        assert_eq!(time("10:00:00.5".into(), "time", Dialect::Postgres).unwrap(), "10:00:00.5");
        assert!(
            ["now", "10:00:00-02", "10:00+02"].iter().all(|text| fitted(ColumnKind::Time, *text).is_err())
        );
    }

    #[test]
    fn numbers_are_never_rounded() {
        let money = ColumnKind::Decimal { scale: Some(2) };
        assert_eq!(fitted(money, Value::Decimal("1.250e1".into())).unwrap(), "12.5");
        assert!(fitted(money, Value::Decimal("0.125".into())).unwrap_err().contains("after the point"));
        assert_eq!(fitted(ColumnKind::Integer, "18446744073709551615").unwrap(), "18446744073709551615");
        assert!(fitted(ColumnKind::Integer, "1.5").unwrap_err().contains("not a whole number"));
        assert!(fitted(ColumnKind::Integer, "12abc").unwrap_err().contains("not a number"));
        assert!(fitted(ColumnKind::Float, "NaN").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_instant_is_stored_in_utc_from_any_offset(seconds in 0..4_000_000_000_i64, quarters in -48..=56) {
            let instant = jiff::Timestamp::from_second(seconds).unwrap();
            let written = instant.display_with_offset(jiff::tz::Offset::from_seconds(quarters * 900).unwrap());
            prop_assert_eq!(timestamp(&written.to_string(), 6), Ok(instant.strftime("%F %T").to_string()));
        }

        #[test]
        fn a_time_that_is_accepted_reads_back_as_itself(
            text in r"(2026|0001|9999)[-/.é](0?2|12)[-/.](1|29|31)([Tt é](0|23|24):[056]0(:59(\.[0-9]{0,10})?)?)?( ?(Z|z|UTC|[-+]08(:?30)?|é))?"
        ) {
            if let Ok(stored) = timestamp(&text, 6) {
                prop_assert_eq!(timestamp(&stored, 6), Ok(stored));
            }
        }
    }
}
