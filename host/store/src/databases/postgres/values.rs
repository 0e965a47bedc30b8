//! Converts values to and from PostgreSQL's protocol.

use std::error::Error;

use bytes::BytesMut;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use keylane_core::sql::{Row, Value};
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// PostgreSQL counts dates and times from this instant.
const ORIGIN: DateTime = date(2000, 1, 1).at(0, 0, 0, 0);

pub(super) struct Parameter {
    pub kind: Type,
    pub value: Box<dyn ToSql + Send + Sync>,
}

impl Parameter {
    fn new(kind: Type, value: impl ToSql + Send + Sync + 'static) -> Self {
        Self { kind, value: Box::new(value) }
    }

    /// Text is sent with no type, like a string literal, so that it also fits a `uuid`, an enum or `jsonb`.
    pub fn one(value: Value) -> Self {
        let kind = match value {
            Value::Boolean(flag) => return Self::new(Type::BOOL, flag),
            Value::Integer(number) => return Self::new(Type::INT8, number),
            Value::Float(number) => return Self::new(Type::FLOAT8, number),
            Value::Bytes(bytes) => return Self::new(Type::BYTEA, bytes),
            Value::Decimal(_) => Type::NUMERIC,
            Value::Date(_) => Type::DATE,
            Value::Time(_) => Type::TIME,
            Value::Timestamp(_) => Type::TIMESTAMPTZ,
            Value::Null | Value::Text(_) | Value::Json(_) => Type::UNKNOWN,
        };
        Self::new(kind, Literal(value.into_text()))
    }

    /// One array for each column of `rows`. The statement must cast each array to `bigint[]`, `bytea[]` or `text[]`.
    pub fn arrays(rows: Vec<Row>) -> impl Iterator<Item = Self> {
        let width = rows.first().map_or(0, Vec::len);
        let mut columns: Vec<Vec<ArrayItem>> = (0..width).map(|_| Vec::with_capacity(rows.len())).collect();
        for row in rows {
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(ArrayItem(value)));
        }
        columns.into_iter().map(|column| Self::new(Type::UNKNOWN, column))
    }
}

/// An item of an array. Any value can be an item of `text[]`, written as PostgreSQL would parse it.
#[derive(Debug)]
struct ArrayItem(Value);

impl ToSql for ArrayItem {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        match (&self.0, kind) {
            (Value::Null, _) => Ok(IsNull::Yes),
            (Value::Integer(number), &Type::INT8) => number.to_sql(kind, out),
            (Value::Bytes(bytes), &Type::BYTEA) => bytes.to_sql(kind, out),
            (Value::Bytes(bytes), &Type::TEXT) => format!("\\x{}", hex::encode(bytes)).to_sql(kind, out),
            (value, &Type::TEXT) => match value.as_text() {
                Some(text) => text.to_sql(kind, out),
                None => value.clone().into_text().to_sql(kind, out),
            },
            _ => Err(format!("a value can't be an item of an array of {kind}").into()),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// Text that the server reads as a value of the parameter's type.
#[derive(Debug)]
struct Literal(Option<String>);

impl ToSql for Literal {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        self.0.to_sql(&Type::TEXT, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

pub(super) struct Cell(pub Value);

impl<'a> FromSql<'a> for Cell {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Converted<Self> {
        let text = |raw| String::from_sql(&Type::TEXT, raw);
        let after =
            |duration| ORIGIN.checked_add(duration).map_err(|_| "a date is infinite, or out of range");
        let date_time = || {
            Ok::<_, Box<dyn Error + Sync + Send>>(after(SignedDuration::from_micros(i64::from_sql(
                kind, raw,
            )?))?)
        };
        Ok(Self(match *kind {
            Type::VOID => Value::Null,
            Type::BOOL => Value::Boolean(bool::from_sql(kind, raw)?),
            Type::INT2 => Value::Integer(i16::from_sql(kind, raw)?.into()),
            Type::INT4 => Value::Integer(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Value::Integer(i64::from_sql(kind, raw)?),
            Type::FLOAT4 => Value::Float(f32::from_sql(kind, raw)?.into()),
            Type::FLOAT8 => Value::Float(f64::from_sql(kind, raw)?),
            Type::NUMERIC => Value::Decimal(numeric(raw).ok_or("a numeric is not a finite number")?),
            Type::BYTEA => Value::Bytes(raw.to_vec()),
            Type::JSON => Value::Json(text(raw)?),
            // The first byte is the version of the encoding.
            Type::JSONB => Value::Json(text(raw.get(1..).unwrap_or_default())?),
            Type::UUID => Value::Text(uuid(raw.try_into()?)),
            Type::DATE => Value::Date(
                after(SignedDuration::from_hours(24 * i64::from(i32::from_sql(kind, raw)?)))?
                    .date()
                    .to_string(),
            ),
            Type::TIME => Value::Time(date_time()?.time().to_string()),
            Type::TIMESTAMP | Type::TIMESTAMPTZ => Value::Timestamp(format!("{}Z", date_time()?)),
            _ if <String as FromSql>::accepts(kind) || matches!(kind.kind(), Kind::Enum(_)) => {
                Value::Text(text(raw)?)
            }
            _ => return Err(format!("keylane can't read the type {kind}; cast it to text").into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Converted<Self> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn uuid(bytes: [u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}

/// Decodes a `numeric`. Its 16-bit words are a count, the power of the first digit, the sign, the scale, and then the
/// digits in base 10,000.
fn numeric(raw: &[u8]) -> Option<String> {
    let words: Vec<i16> = raw.as_chunks().0.iter().copied().map(i16::from_be_bytes).collect();
    let &[_, weight, sign @ (0 | 0x4000), scale, ref digits @ ..] = words.as_slice() else { return None };
    let weight = i32::from(weight);
    let scale = usize::try_from(scale).ok()?;
    let digit = |power: i32| {
        format!(
            "{:04}",
            usize::try_from(weight - power).ok().and_then(|index| digits.get(index)).unwrap_or(&0)
        )
    };
    let whole: String = (0..=weight).rev().map(digit).collect();
    let fraction: String = (1..).take(scale.div_ceil(4)).map(|power: i32| digit(-power)).collect();
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let sign = if sign == 0 { "" } else { "-" };
    let point = if scale == 0 { "" } else { "." };
    Some(format!("{sign}{whole}{point}{}", &fraction[..scale]))
}
