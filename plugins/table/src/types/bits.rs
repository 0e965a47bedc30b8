//! PostgreSQL's strings of bits, which Debezium sends as a number.

use keylane_sdk::Value;

/// From little-endian bytes. A number has no leading zeros, so only `bit(n)` gets its own back.
pub fn spell(bytes: &[u8], sql_type: &str) -> Value {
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
    number.map_or(value, |number| spell(&number.to_le_bytes(), sql_type))
}
