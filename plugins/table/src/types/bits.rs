//! PostgreSQL's bit strings, which Debezium sends as a number.

use keylane_sdk::Value;

/// The bytes are little-endian. A number has no leading zeros, so they can be restored only for `bit(n)`.
pub fn from_bytes(bytes: &[u8], sql_type: &str) -> Value {
    let digits: String = bytes.iter().rev().map(|byte| format!("{byte:08b}")).collect();
    let digits = digits.trim_start_matches('0');
    let length = sql_type.strip_prefix("bit(").and_then(|rest| rest.strip_suffix(')')?.parse().ok());
    Value::Text("0".repeat(length.unwrap_or(1_usize).saturating_sub(digits.len())) + digits)
}

pub fn from_number(value: Value, sql_type: &str) -> Value {
    let number = match &value {
        Value::Integer(number) => u64::try_from(*number).ok(),
        Value::Decimal(digits) | Value::Text(digits) => digits.parse().ok(),
        _ => None,
    };
    number.map_or(value, |number| from_bytes(&number.to_le_bytes(), sql_type))
}
