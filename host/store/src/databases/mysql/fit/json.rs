//! Finds the numbers that MySQL's `JSON` type would round.

use keylane_core::text::quote;

use crate::target::fit::Float;

/// MySQL's `JSON` keeps integers of 64 bits, and rounds every other number to a double.
pub(super) fn check_numbers(json: &str) -> Result<(), String> {
    let is_rounded = |number: &&str| {
        Float::may_exceed_double(number)
            && number.parse::<i64>().is_err()
            && number.parse::<u64>().is_err()
            && Float::DOUBLE.loses_digits(number)
    };
    match json_numbers(json).find(is_rounded) {
        Some(number) => Err(format!(
            "the number {} would be rounded, because MySQL's JSON stores it as a double; send it as a string, or use \
             a text column",
            quote(number)
        )),
        None => Ok(()),
    }
}

/// The numbers in a JSON text. This does not check the syntax, which the server does.
fn json_numbers(json: &str) -> impl Iterator<Item = &str> {
    let mut bytes = json.bytes().enumerate().peekable();
    let is_in_number = |(_, byte): &(usize, u8)| byte.is_ascii_digit() || b".eE+-".contains(byte);
    std::iter::from_fn(move || {
        let mut in_string = false;
        loop {
            match bytes.next()? {
                (_, b'"') => in_string = !in_string,
                (_, b'\\') => _ = bytes.next(),
                (start, b'-' | b'0'..=b'9') if !in_string => {
                    while bytes.next_if(is_in_number).is_some() {}
                    return Some(&json[start..bytes.peek().map_or(json.len(), |(end, _)| *end)]);
                }
                _ => {}
            }
        }
    })
}
