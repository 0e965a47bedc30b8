//! Values to and from PostgreSQL's protocol.

use std::error::Error;

use bytes::BytesMut;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use keylane_core::sql::Value;
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// Where its dates and times count from.
const EPOCH: DateTime = date(2000, 1, 1).at(0, 0, 0, 0);

pub(super) struct Parameter {
    pub kind: Type,
    pub value: Box<dyn ToSql + Send + Sync>,
}

impl Parameter {
    fn new(kind: Type, value: impl ToSql + Send + Sync + 'static) -> Self {
        Self { kind, value: Box::new(value) }
    }

    /// Text has no type, as a literal has none, so it fits a `uuid`, an enum or `jsonb` too.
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
        Self::new(kind, Spelled(value.into_text()))
    }

    /// For a column of keylane's own tables, whose values are of one kind. `None` if all are NULL.
    pub fn array(values: Vec<Value>) -> Option<Self> {
        let integer = |value| if let Value::Integer(number) = value { Some(number) } else { None };
        let bytes = |value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None };
        Some(match values.iter().find(|value| **value != Value::Null)? {
            Value::Integer(_) => {
                Self::new(Type::INT8_ARRAY, values.into_iter().map(integer).collect::<Vec<_>>())
            }
            Value::Bytes(_) => {
                Self::new(Type::BYTEA_ARRAY, values.into_iter().map(bytes).collect::<Vec<_>>())
            }
            _ => Self::texts(values),
        })
    }

    pub fn texts(values: Vec<Value>) -> Self {
        let spelled = |value| match value {
            Value::Bytes(bytes) => Some(format!("\\x{}", hex::encode(bytes))),
            other => other.into_text(),
        };
        Self::new(Type::TEXT_ARRAY, values.into_iter().map(spelled).collect::<Vec<_>>())
    }
}

/// Text that the server reads as a value of the parameter's type.
#[derive(Debug)]
struct Spelled(Option<String>);

impl ToSql for Spelled {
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
        let after = |duration| EPOCH.checked_add(duration).map_err(|_| "a date is infinite, or out of range");
        let moment = || {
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
            // After the number of its format.
            Type::JSONB => Value::Json(text(raw.get(1..).unwrap_or_default())?),
            Type::UUID => Value::Text(uuid(raw.try_into()?)),
            Type::DATE => Value::Date(
                after(SignedDuration::from_hours(24 * i64::from(i32::from_sql(kind, raw)?)))?
                    .date()
                    .to_string(),
            ),
            Type::TIME => Value::Time(moment()?.time().to_string()),
            Type::TIMESTAMP | Type::TIMESTAMPTZ => Value::Timestamp(format!("{}Z", moment()?)),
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

/// It is words of 16 bits: a count, the power of the first digit, a sign, a scale, and digits in base 10,000.
fn numeric(raw: &[u8]) -> Option<String> {
    let words: Vec<i16> = raw.as_chunks().0.iter().copied().map(i16::from_be_bytes).collect();
    let &[_, weight, sign @ (0 | 0x4000), scale, ref digits @ ..] = words.as_slice() else { return None };
    let (weight, scale) = (i32::from(weight), usize::try_from(scale).ok()?);
    let digit = |power: i32| {
        format!(
            "{:04}",
            usize::try_from(weight - power).ok().and_then(|place| digits.get(place)).unwrap_or(&0)
        )
    };
    let whole: String = (0..=weight).rev().map(digit).collect();
    let fraction: String = (1..).take(scale.div_ceil(4)).map(|place: i32| digit(-place)).collect();
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let [sign, point] = [(sign != 0, "-"), (scale > 0, ".")].map(|(has, mark)| if has { mark } else { "" });
    Some(format!("{sign}{whole}{point}{}", &fraction[..scale]))
}
