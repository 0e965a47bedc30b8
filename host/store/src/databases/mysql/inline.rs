//! Writes values into a statement's text, which saves preparing it. The statements of different batches differ in
//! length, so a prepared statement would usually run only once.

use keylane_core::sql::Value;

use crate::session::size;

/// Hex doubles a value's size, so a statement with more bytes than this is sent with parameters.
pub(super) const MAX_BYTES: usize = 1 << 20;

/// Every `?` in `sql` must be a placeholder. Bytes and text are written in hex, so they can never be read as SQL.
/// Returns `None` if a value has no exact literal.
pub(super) fn inline(sql: &str, values: &[Value]) -> Option<Vec<u8>> {
    let mut text = Vec::with_capacity(sql.len() + 2 * size(values));
    let mut pieces = sql.split('?');
    for value in values {
        text.extend(pieces.next()?.as_bytes());
        match value {
            Value::Null => text.extend(b"NULL"),
            Value::Integer(number) => text.extend(itoa::Buffer::new().format(*number).as_bytes()),
            Value::Bytes(bytes) => push_hex(&mut text, b"x'", bytes)?,
            Value::Text(string) => push_hex(&mut text, b"_utf8mb4 x'", string.as_bytes())?,
            _ => return None,
        }
    }
    text.extend(pieces.next()?.as_bytes());
    pieces.next().is_none().then_some(text)
}

fn push_hex(text: &mut Vec<u8>, opening: &[u8], bytes: &[u8]) -> Option<()> {
    text.extend(opening);
    let start = text.len();
    text.resize(start + 2 * bytes.len(), 0);
    hex::encode_to_slice(bytes, &mut text[start..]).ok()?;
    text.push(b'\'');
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_written_only_as_numbers_and_hex() {
        let values = [Value::Null, Value::Integer(-1), Value::Bytes(vec![]), "'?\\".into()];
        assert_eq!(inline("(?,?,?,?)", &values).unwrap(), b"(NULL,-1,x'',_utf8mb4 x'273f5c')");
        assert_eq!([inline("?", &values), inline("?,?", &values[..1])], [None, None]);
    }
}
