//! Floating-point columns, and the numbers in MySQL's JSON, which are doubles.

use keylane_core::sql::Value;
use keylane_core::text::quote;
use keylane_core::value::number::Decimal;

use super::numbers::{NOT_A_NUMBER, OUT_OF_RANGE, TOO_MANY_DECIMALS, non_finite};
use crate::dialect::Dialect;

/// This many significant digits are enough to write any double.
const MAX_DOUBLE_DIGITS: usize = 17;

/// A double keeps every number of up to this many digits.
const EXACT_DOUBLE_DIGITS: usize = 15;

#[derive(Clone, Copy)]
pub(super) struct Float {
    pub is_single: bool,
    /// The number of decimals that MySQL's `DOUBLE(7,2)` or `FLOAT(7,2)` rounds to.
    pub scale: Option<usize>,
}

impl Float {
    const DOUBLE: Self = Self { is_single: false, scale: None };

    /// MySQL would refuse the largest `FLOAT` as it is usually written, and store 0 for a number that is too small.
    pub fn fit(self, text: &str, dialect: Dialect) -> Result<Value, &'static str> {
        match self.parse(text) {
            Some(number) if number.is_finite() && number != 0.0 => match self.scale {
                None => Ok(Value::Float(number)),
                Some(scale) if self.has_scale(number, scale) => Ok(Value::Float(number)),
                Some(_) => Err(TOO_MANY_DECIMALS),
            },
            _ if let Some(name) = non_finite(text, dialect) => name.map(|name| Value::Text(name.into())),
            Some(zero) if Decimal::parse(text).is_some_and(|number| number.precision() == 0) => {
                Ok(Value::Float(zero))
            }
            Some(_) => Err(OUT_OF_RANGE),
            None => Err(NOT_A_NUMBER),
        }
    }

    /// Whether `text` is a number with digits that this type loses.
    pub fn loses_digits(self, text: &str) -> bool {
        let Some((given, stored)) = Decimal::parse(text).zip(self.parse(text)) else { return false };
        let reads_back = |written: String| Decimal::parse(&written).as_ref() == Some(&given);
        let digits = given.precision().clamp(1, MAX_DOUBLE_DIGITS);
        !reads_back(format!("{stored:e}")) && !reads_back(format!("{stored:.*e}", digits - 1))
    }

    fn parse(self, text: &str) -> Option<f64> {
        if self.is_single { text.parse::<f32>().ok().map(f64::from) } else { text.parse().ok() }
    }

    /// MySQL rounds such a column in floating point, so a source's own values can be off in their last bits.
    fn has_scale(self, number: f64, scale: usize) -> bool {
        let rounded = self.parse(&format!("{number:.scale$}")).unwrap_or(0.0);
        let epsilon = if self.is_single { f32::EPSILON.into() } else { 2.0 * f64::EPSILON };
        rounded != 0.0 && (number - rounded).abs() <= epsilon * number.abs() + f64::EPSILON
    }
}

/// MySQL's `JSON` keeps integers of 64 bits, and rounds every other number to a double.
pub(super) fn check_mysql_json(json: &str) -> Result<(), String> {
    let is_rounded = |number: &&str| {
        (number.len() > EXACT_DOUBLE_DIGITS || number.contains(['e', 'E']))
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
