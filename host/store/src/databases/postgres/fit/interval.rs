//! Finds the intervals that PostgreSQL would round while it parses them.
//!
//! An `interval` is whole months, days and microseconds. The server can't be asked, since it has no more exact type.

use keylane_core::value::number::Decimal;

const MICROS_PER_SECOND: u128 = 1_000_000;
const MICROS_PER_DAY: u128 = 86_400 * MICROS_PER_SECOND;

/// How each unit's names start, and its size: in months from a year up, and otherwise in microseconds. The first match
/// counts.
const UNITS: [(&[&str], u128); 12] = [
    (&["us", "mic"], 1),
    (&["ms", "millis"], 1_000),
    (&["mil"], 12_000),
    (&["c"], 1_200),
    (&["dec"], 120),
    (&["y"], 12),
    (&["mo"], 30 * MICROS_PER_DAY),
    (&["w"], 7 * MICROS_PER_DAY),
    (&["d"], MICROS_PER_DAY),
    (&["h"], 3_600 * MICROS_PER_SECOND),
    (&["m"], 60 * MICROS_PER_SECOND),
    (&[""], MICROS_PER_SECOND),
];

/// Whether any number in `text` has a fraction that is not a whole number of months or microseconds.
pub(super) fn would_round(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut rest = text.as_str();
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit() || c == '.') {
        let (number, after) = split_number(&rest[start..]);
        // In ISO 8601, an `M` before the `T` means months.
        let is_iso_date = text.starts_with('p') && !text[..text.len() - after.len()].contains('t');
        let unit = match after.trim_start() {
            unit if is_iso_date && unit.starts_with('m') => "months",
            unit if is_iso_date && unit.starts_with('-') => "years",
            unit => unit,
        };
        let size = UNITS.iter().find(|(names, _)| names.iter().any(|name| unit.starts_with(name)));
        if let Some((number, (_, size))) = Decimal::parse(number).zip(size)
            && !is_whole_multiple(&number, *size)
        {
            return true;
        }
        rest = after;
    }
    false
}

/// Splits `text` after its first number, which may have an exponent.
fn split_number(text: &str) -> (&str, &str) {
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    let after = text.trim_start_matches(is_digit);
    let exponent = after.strip_prefix('e').map(|exponent| exponent.trim_start_matches(['+', '-']));
    let after = exponent.map_or(after, |digits| digits.trim_start_matches(is_digit));
    text.split_at(text.len() - after.len())
}

fn is_whole_multiple(number: &Decimal<'_>, size: u128) -> bool {
    let remainder = || {
        let fraction: u128 = number.to_plain()?.split_once('.')?.1.parse().ok()?;
        Some(fraction.checked_mul(size)? % 10_u128.checked_pow(number.scale().try_into().ok()?)?)
    };
    number.scale() == 0 || remainder() == Some(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fraction_is_judged_by_its_unit() {
        for text in [
            "PT0.123456S",
            "1 day -00:00:00.1234560",
            "1.5 years",
            "P0.5M",
            "1.001 ms",
            "PT0.0000001M",
            "1-2",
        ] {
            assert!(!would_round(text), "{text}");
        }
        for text in [
            "PT0.1234567S",
            "0:00:00.0000001",
            "1.01 years",
            "P1.01Y",
            "1.5 us",
            "PT1e-7S",
            "PT1e-999999999S",
        ] {
            assert!(would_round(text), "{text}");
        }
    }
}
