//! Parses times and durations as people type them.

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

const ABSOLUTE: &str =
    "write a time with its zone, such as 2026-03-01T10:00:00Z, or a date, which means midnight UTC";

/// A time of day with no zone is an error, since a wrong guess would skip hours of records.
pub fn absolute(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim().to_uppercase().replace('/', "-").replace(" UTC", "Z").replace(" +", "+");
    let day =
        || Offset::UTC.to_timestamp(text.parse::<Date>().ok().filter(|_| text.len() == 10)?.into()).ok();
    text.parse().ok().or_else(day).ok_or(ABSOLUTE)
}

/// A duration with its unit, such as `90m`. A day is 24 hours.
pub fn duration(text: &str) -> Option<SignedDuration> {
    let span: Span = text.trim().to_lowercase().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

/// A time as in [`absolute`], or a duration before now.
pub fn absolute_or_ago(text: &str) -> Result<Timestamp, String> {
    let ago = || Timestamp::now().checked_sub(duration(text)?.abs()).ok();
    absolute(text).ok().or_else(ago).ok_or_else(|| format!("{ABSOLUTE}, or how long ago, such as 90m"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_the_same_time_or_an_error() {
        for text in [
            "2026-03-01",
            "2026/03/01",
            "2026-03-01t00:00z",
            "2026-03-01 08:00:00 +08:00",
            "2026-03-01 00:00:00 UTC",
        ] {
            assert_eq!(absolute(text).unwrap().to_string(), "2026-03-01T00:00:00Z", "{text}");
        }
        for text in ["2026-03-01 10:00:00", "01/03/2026", "1772323200", "2h"] {
            assert_eq!(absolute(text), Err(ABSOLUTE), "{text}");
        }
        assert!(absolute_or_ago("2h ago").unwrap() < absolute_or_ago("119m").unwrap());
    }
}
