//! Exact decimal numbers, so that no key, version or amount passes through a float.

use std::borrow::Cow;
use std::cmp::Ordering;

/// The most digits that a number may have when written without an exponent.
const MAX_PLAIN_DIGITS: u64 = 1_000;

/// `digits × 10^exponent`, with no leading or trailing zero, so that equal numbers are identical.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal<'a> {
    negative: bool,
    digits: Cow<'a, str>,
    exponent: i64,
}

impl<'a> Decimal<'a> {
    /// Reads an optional sign, digits with an optional point, and an optional exponent.
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if mantissa.len() == usize::from(whole.len() < mantissa.len())
            || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
        {
            return None;
        }
        let (digits, shift) = match (whole.trim_start_matches('0'), fraction.trim_end_matches('0')) {
            ("", "") => return Some(Self { negative: false, digits: "".into(), exponent: 0 }),
            ("", fraction) => (fraction.trim_start_matches('0').into(), -(fraction.len() as i64)),
            (whole, "") => {
                let digits = whole.trim_end_matches('0');
                (digits.into(), (whole.len() - digits.len()) as i64)
            }
            (whole, fraction) => ([whole, fraction].concat().into(), -(fraction.len() as i64)),
        };
        Some(Self { negative: text.starts_with('-'), digits, exponent: i64::from(exponent) + shift })
    }

    /// How many digits the number needs after the decimal point.
    pub fn scale(&self) -> u64 {
        self.exponent.min(0).unsigned_abs()
    }

    /// How many digits the number needs before the decimal point.
    pub fn whole_digits(&self) -> u64 {
        (self.digits.len() as u64).saturating_add_signed(self.exponent)
    }

    /// How many significant digits the number has.
    pub fn precision(&self) -> usize {
        self.digits.len()
    }

    /// The number, if it is an integer and has at most 38 digits.
    pub fn to_integer(&self) -> Option<i128> {
        if self.digits.is_empty() {
            return Some(0);
        }
        let zeros = u32::try_from(self.exponent).ok()?;
        if self.digits.len() as u64 + u64::from(zeros) > 38 {
            return None;
        }
        let magnitude = self.digits.parse::<i128>().ok()? * 10_i128.pow(zeros);
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// The number times `10^power`, without its fraction. `None` if that has more than 38 digits.
    pub fn truncated(&self, power: u32) -> Option<i128> {
        let exponent = self.exponent + i64::from(power);
        let whole_digits = self.digits.len().saturating_sub(exponent.min(0).unsigned_abs() as usize);
        let digits = Cow::Borrowed(&self.digits[..whole_digits]);
        Decimal { negative: self.negative, digits, exponent: exponent.max(0) }.to_integer()
    }

    /// The shortest text without an exponent. `None` if that would have more than about 1,000 digits.
    pub fn to_plain(&self) -> Option<String> {
        if self.digits.len() as u64 + self.exponent.unsigned_abs() > MAX_PLAIN_DIGITS {
            return None;
        }
        let sign = if self.negative { "-" } else { "" };
        let shift = self.exponent.unsigned_abs() as usize;
        Some(if self.exponent >= 0 {
            format!("{sign}{:0<width$}", self.digits, width = (self.digits.len() + shift).max(1))
        } else {
            let padded = format!("{:0>width$}", self.digits, width = shift + 1);
            let (whole, fraction) = padded.split_at(padded.len() - shift);
            format!("{sign}{whole}.{fraction}")
        })
    }

    /// Appends an encoding that is the same for two numbers only if they are equal.
    pub(crate) fn write_canonical(&self, out: &mut Vec<u8>) {
        out.push(if self.negative { b'-' } else { b'+' });
        out.extend_from_slice(self.digits.as_bytes());
        out.push(b'e');
        out.extend_from_slice(&self.exponent.to_be_bytes());
    }
}

impl Ord for Decimal<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        // Zero has no digits, and so no magnitude.
        let magnitude =
            |number: &Self| (!number.digits.is_empty()).then(|| number.exponent + number.digits.len() as i64);
        let by_size = magnitude(self).cmp(&magnitude(other)).then_with(|| self.digits.cmp(&other.digits));
        other.negative.cmp(&self.negative).then(if self.negative { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Decimal<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn plain_text_is_shortest() {
        for (text, plain) in [
            ("0", "0"),
            ("-0.00", "0"),
            ("42.0", "42"),
            ("+4.2e1", "42"),
            ("1E3", "1000"),
            ("0.10", "0.1"),
            ("-.05", "-0.05"),
            ("007", "7"),
            ("123456789012345678901234.5", "123456789012345678901234.5"),
        ] {
            assert_eq!(Decimal::parse(text).unwrap().to_plain().unwrap(), plain, "{text}");
        }
    }

    #[test]
    fn rejects_what_is_not_a_number() {
        for text in ["", "-", ".", "1,5", "1.2.3", "--1", "0x10", "1e", "e5", " 1", "NaN", "1e99999999999"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
    }

    #[test]
    fn numbers_compare_and_truncate_exactly() {
        let rising = [
            "-1e30",
            "-10",
            "-9.5",
            "-0.001",
            "0",
            "1e-30",
            "0.5",
            "2",
            "10",
            "9007199254740992",
            "9007199254740993",
        ];
        assert!(rising.map(|text| Decimal::parse(text).unwrap()).is_sorted_by(|a, b| a < b));
        let truncated = |text, power| Decimal::parse(text).unwrap().truncated(power);
        assert_eq!(
            [truncated("-1.99", 0), truncated("0.009", 2), truncated("1.5", 3)],
            [Some(-1), Some(0), Some(1_500)]
        );
        assert_eq!(truncated("1e30", 9), None);
    }

    #[test]
    fn huge_exponents_cost_nothing() {
        let huge = Decimal::parse("1e2000000000").unwrap();
        assert_eq!((huge.to_plain(), huge.to_integer()), (None, None));
    }

    #[test]
    fn integers_are_exact_to_38_digits() {
        let integer = |text: &str| Decimal::parse(text).unwrap().to_integer();
        assert_eq!(integer(&"9".repeat(38)), Some(10_i128.pow(38) - 1));
        assert_eq!(integer("1e38"), None);
        assert_eq!(integer("1.5"), None);
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn the_plain_text_is_the_same_number(text in r"[-+]?[0-9]{1,30}(\.[0-9]{0,30})?(e-?[0-9]{1,2})?") {
            let number = Decimal::parse(&text).unwrap();
            let plain = number.to_plain().unwrap();
            prop_assert_eq!(plain.parse::<f64>().unwrap(), text.parse::<f64>().unwrap());
            prop_assert_eq!(Decimal::parse(&plain), Some(number));
        }
    }
}
