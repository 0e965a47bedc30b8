//! Writes values into a statement, to save preparing it. A batch's statements differ in length, so a
//! prepared one would mostly run once.

use std::fmt::Write;

use keylane_core::sql::Value;

/// Hex doubles a value, so larger ones travel as parameters.
pub(super) const MAX_BYTES: usize = 1 << 20;

/// `sql` has no `?` but its parameters. Bytes and text go in hex, so nothing in them is ever read as SQL.
/// `None` if a value has no exact spelling.
pub(super) fn inline(sql: &str, values: &[Value]) -> Option<String> {
    let (mut text, mut pieces) = (String::with_capacity(8 * sql.len()), sql.split('?'));
    for value in values {
        text.push_str(pieces.next()?);
        match value {
            Value::Null => text.write_str("NULL"),
            Value::Boolean(flag) => text.write_str(if *flag { "1" } else { "0" }),
            Value::Integer(number) => write!(text, "{number}"),
            Value::Bytes(bytes) => write!(text, "x'{}'", hex::encode(bytes)),
            Value::Text(words) => write!(text, "_utf8mb4 x'{}'", hex::encode(words)),
            _ => return None,
        }
        .ok()?;
    }
    text.push_str(pieces.next()?);
    pieces.next().is_none().then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_a_value_stands_in_the_statement() {
        let values = [Value::Null, Value::Integer(-1), Value::Bytes(vec![]), "'?\\".into()];
        assert_eq!(inline("(?,?,?,?)", &values).unwrap(), "(NULL,-1,x'',_utf8mb4 x'273f5c')");
        assert_eq!([inline("?", &values), inline("?,?", &values[..1])], [None, None]);
    }
}
