//! Floating-point columns.

use keylane_core::sql::Value;
use keylane_core::value::number::Decimal;

use super::numbers::{
    EXACT_DOUBLE_DIGITS, NOT_A_NUMBER, Numbers, OUT_OF_RANGE, TOO_MANY_DECIMALS, non_finite,
};

/// This many significant digits are enough to write any double.
const MAX_DOUBLE_DIGITS: usize = 17;

#[derive(Clone, Copy)]
pub(crate) struct Float {
    pub is_single: bool,
    /// The number of decimals that a type such as `DOUBLE(7,2)` or `FLOAT(7,2)` rounds to.
    pub scale: Option<usize>,
}

impl Float {
    pub const DOUBLE: Self = Self { is_single: false, scale: None };

    /// Given the text, a database may refuse the largest `FLOAT` as it is usually written, or store 0 for a number that is too small.
    pub fn fit(self, text: &str, numbers: Numbers) -> Result<Value, &'static str> {
        match self.parse(text) {
            Some(number) if number.is_finite() && number != 0.0 => match self.scale {
                None => Ok(Value::Float(number)),
                Some(scale) if self.has_scale(number, scale) => Ok(Value::Float(number)),
                Some(_) => Err(TOO_MANY_DECIMALS),
            },
            _ if let Some(name) = non_finite(text, numbers) => name.map(|name| Value::Text(name.into())),
            Some(zero) if Decimal::parse(text).is_some_and(|number| number.precision() == 0) => {
                Ok(Value::Float(zero))
            }
            Some(_) => Err(OUT_OF_RANGE),
            None => Err(NOT_A_NUMBER),
        }
    }

    /// A quick test that is false for most numbers of which a double keeps every digit.
    pub fn may_exceed_double(text: &str) -> bool {
        text.len() > EXACT_DOUBLE_DIGITS || text.contains(['e', 'E'])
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

    /// The database rounds such a column in floating point, so a source's own values can be off in their last bits.
    fn has_scale(self, number: f64, scale: usize) -> bool {
        let rounded = self.parse(&format!("{number:.scale$}")).unwrap_or(0.0);
        let epsilon = if self.is_single { f32::EPSILON.into() } else { 2.0 * f64::EPSILON };
        rounded != 0.0 && (number - rounded).abs() <= epsilon * number.abs() + f64::EPSILON
    }
}
