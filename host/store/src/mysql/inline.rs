//! Writes values into a statement, to save preparing it. A batch's statements differ in length, so a
//! prepared one would mostly run once.

use keylane_core::sql::Value;

use crate::statement::size;

/// Hex doubles a value, so larger ones travel as parameters.
pub(super) const MAX_BYTES: usize = 1 << 20;

/// `sql` has no `?` but its parameters. Bytes and text go in hex, so nothing in them is ever read as SQL.
/// `None` if a value has no exact spelling.
pub(super) fn inline(sql: &str, values: &[Value]) -> Option<Vec<u8>> {
    let (mut text, mut pieces) = (Vec::with_capacity(sql.len() + 2 * size(values)), sql.split('?'));
    for value in values {
        text.extend(pieces.next()?.as_bytes());
        match value {
            Value::Null => text.extend(b"NULL"),
            Value::Integer(number) => text.extend(itoa::Buffer::new().format(*number).as_bytes()),
            Value::Bytes(bytes) => push_hex(&mut text, b"x'", bytes)?,
            Value::Text(words) => push_hex(&mut text, b"_utf8mb4 x'", words.as_bytes())?,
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
    fn nothing_of_a_value_stands_in_the_statement() {
        let values = [Value::Null, Value::Integer(-1), Value::Bytes(vec![]), "'?\\".into()];
        assert_eq!(inline("(?,?,?,?)", &values).unwrap(), b"(NULL,-1,x'',_utf8mb4 x'273f5c')");
        assert_eq!([inline("?", &values), inline("?,?", &values[..1])], [None, None]);
    }
}
