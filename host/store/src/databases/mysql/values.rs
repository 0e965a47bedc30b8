//! Converts values to and from MySQL's text and binary protocols.

use keylane_core::sql::Value;
use mysql_async::consts::ColumnType;
use mysql_async::{Column, Value as Wire};

const BINARY_CHARACTER_SET: u16 = 63;

pub(super) fn to_mysql(value: Value) -> Wire {
    match value {
        Value::Null => Wire::NULL,
        Value::Boolean(value) => Wire::Int(value.into()),
        Value::Integer(number) => Wire::Int(number),
        Value::Float(number) => Wire::Double(number),
        Value::Bytes(bytes) => Wire::Bytes(bytes),
        // Sent as text, the number's characters would become the bits of a BIT column.
        Value::Decimal(text) if let Ok(number) = text.parse() => Wire::UInt(number),
        Value::Decimal(text)
        | Value::Text(text)
        | Value::Json(text)
        | Value::Date(text)
        | Value::Time(text)
        | Value::Timestamp(text) => Wire::Bytes(text.into_bytes()),
    }
}

pub(super) fn from_mysql((value, column): (Wire, &Column)) -> Value {
    let fraction = |micros: u32| if micros == 0 { String::new() } else { format!(".{micros:06}") };
    let text = |bytes, make: fn(String) -> Value| {
        String::from_utf8(bytes).map_or_else(|error| Value::Bytes(error.into_bytes()), make)
    };
    match (value, column.column_type()) {
        (Wire::NULL, _) => Value::Null,
        (Wire::Int(number), _) => Value::Integer(number),
        (Wire::UInt(number), _) => {
            number.try_into().map_or_else(|_| Value::Decimal(number.to_string()), Value::Integer)
        }
        (Wire::Float(number), _) => Value::Float(number.into()),
        (Wire::Double(number), _) => Value::Float(number),
        (Wire::Bytes(bytes), ColumnType::MYSQL_TYPE_NEWDECIMAL) => text(bytes, Value::Decimal),
        // The text protocol sends integers as digits.
        (Wire::Bytes(digits), kind)
            if kind.is_numeric_type()
                && let Some(number) = str::from_utf8(&digits).ok().and_then(|digits| digits.parse().ok()) =>
        {
            Value::Integer(number)
        }
        (Wire::Bytes(bytes), ColumnType::MYSQL_TYPE_JSON) => text(bytes, Value::Json),
        (Wire::Bytes(bytes), _) if column.character_set() == BINARY_CHARACTER_SET => Value::Bytes(bytes),
        (Wire::Bytes(bytes), _) => text(bytes, Value::Text),
        (Wire::Date(year, month, day, ..), ColumnType::MYSQL_TYPE_DATE) => {
            Value::Date(format!("{year:04}-{month:02}-{day:02}"))
        }
        (Wire::Date(year, month, day, hour, minute, second, micros), _) => {
            let fraction = fraction(micros);
            Value::Timestamp(format!(
                "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}Z"
            ))
        }
        (Wire::Time(negative, days, hours, minutes, seconds, micros), _) => {
            let sign = if negative { "-" } else { "" };
            let hours = u64::from(days) * 24 + u64::from(hours);
            Value::Time(format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{}", fraction(micros)))
        }
    }
}
