//! Times of day, and durations that are written like them.

const NOT_A_TIME: &str = "is not a time with no zone, such as 10:00:00";
const NOT_A_ZONED_TIME: &str = "is not a time such as 10:00:00+02:00";

/// Truncates to `precision` digits, because 23:59:59.9 would be rounded to 24:00:00. Refuses text at which a database
/// would guess: it may read `1030` as ten and a half minutes, drop an offset, carry over a leap second, or read `now`.
pub(super) fn time(text: &str, precision: u32, has_zone: bool) -> Result<String, &'static str> {
    let text = text.trim();
    let (sign, unsigned) = text.split_at(text.starts_with('-').into());
    let is_zone = |c: char| !c.is_ascii_digit() && !":. ".contains(c);
    let (clock, zone) = unsigned.split_at(unsigned.find(is_zone).unwrap_or(unsigned.len()));
    let (whole, fraction) = clock.trim_end().split_once('.').unwrap_or((clock.trim_end(), ""));
    // A duration such as `2 10:00:00` starts with days.
    let parts: Vec<&str> = whole.split_once(' ').map_or(whole, |(_, hours)| hours).split(':').collect();
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_below_sixty = |text: &&str| text.parse().is_ok_and(|number: u8| number < 60);
    let is_time = matches!((parts.len(), fraction), (3, _) | (2, ""))
        && !parts[0].is_empty()
        && is_number(parts[0])
        && is_number(fraction)
        && parts[1..].iter().all(is_below_sixty);
    if !is_time || !(has_zone || zone.is_empty()) {
        return Err(if has_zone { NOT_A_ZONED_TIME } else { NOT_A_TIME });
    }
    let fraction = &fraction[..fraction.len().min(precision as usize)];
    Ok([sign, whole, if fraction.is_empty() { "" } else { "." }, fraction, zone].concat())
}

/// How many digits the fraction of a second in a time or a timestamp has, without its trailing zeros.
pub(super) fn fraction_digits(text: &str) -> usize {
    let fraction = text.split_once(['.', ',']).map_or("", |(_, fraction)| fraction);
    let digits = fraction.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    digits.trim_end_matches('0').len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_truncated_and_not_rounded() {
        assert_eq!(time("23:59:59.9", 0, false).unwrap(), "23:59:59");
        assert_eq!(time("-838:59:58.9999", 3, false).unwrap(), "-838:59:58.999");
        assert_eq!(time("10:00:00.5", 6, false).unwrap(), "10:00:00.5");
        assert_eq!(time("10:00:00.59-02:30", 1, true).unwrap(), "10:00:00.5-02:30");
    }

    #[test]
    fn what_a_database_would_guess_at_is_refused() {
        for text in [
            "now",
            "10:00:00-02",
            "10:00+02",
            "1030",
            "10",
            "10:30.5",
            "1 10",
            ":30",
            "",
            "1:2:3:4",
            "10:00:60",
        ] {
            assert_eq!(time(text, 6, false), Err(NOT_A_TIME), "{text}");
        }
    }
}
