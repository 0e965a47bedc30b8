//! Dates and timestamps.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::{DateTimePrinter, Pieces};

/// Which dates a database can store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Calendar {
    /// The years 0 to 9999.
    FourDigitYears,
    /// The years 0 to 9999, and also dates whose month or day is zero.
    WithZeroDates,
    /// Any year, written with `BC` before the year 1, and also `infinity` and `-infinity`.
    Unbounded,
}

const UNREADABLE: &str = "is not a date with the year first, such as 2026-03-01 or 2026-03-01T10:00:00Z";
const OUT_OF_RANGE: &str = "is out of range";

/// Prefixes of the texts that Debezium sends for infinite dates. They are Java's last and first dates.
const INFINITIES: [(&str, &str); 8] = [
    ("+5877611-06-21", "infinity"),
    ("-5877611-06-21", "infinity"),
    ("-5877611-06-22", "-infinity"),
    ("+292278994-08-1", "infinity"),
    ("-292275055-05-1", "-infinity"),
    ("+292269055-12-0", "-infinity"),
    ("+294247-01-10T04:00:25.2", "infinity"),
    ("-290308-12-21T19:59:27.6", "-infinity"),
];

/// A date and time in any year. The real year is `civil`'s year plus `extra_years`. Both years have the same calendar.
struct AnyDateTime {
    civil: DateTime,
    extra_years: i64,
    /// In seconds east of UTC.
    offset: i32,
}

impl AnyDateTime {
    /// Accepts only dates that start with the year: 01/03/2026 is one day in London and another in New York.
    fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let mut text = if text.contains('/') { Cow::Owned(text.replacen('/', "-", 2)) } else { text.into() };
        let extra_years = normalize_year(&mut text).unwrap_or(0);
        let pieces = Pieces::parse(text.as_bytes()).map_err(|_| UNREADABLE)?;
        let offset = pieces.to_numeric_offset();
        if offset.is_none() && pieces.time_zone_annotation().is_some() {
            return Err(UNREADABLE);
        }
        if text.contains(":60") {
            return Err("is in a leap second, which databases don't have");
        }
        Ok(Self {
            civil: pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight())),
            extra_years,
            offset: offset.map_or(0, |offset| offset.seconds()),
        })
    }

    /// Puts the real year into `printed`, which starts with `civil`'s date. In an unbounded calendar, the year 0 is
    /// called 1 BC.
    fn with_real_year(&self, printed: String, calendar: Calendar) -> Result<String, &'static str> {
        let year = i64::from(self.civil.year()) + self.extra_years;
        if calendar != Calendar::Unbounded && !(0..=9_999).contains(&year) {
            return Err(OUT_OF_RANGE);
        }
        let (year, era) =
            if calendar == Calendar::Unbounded && year <= 0 { (1 - year, " BC") } else { (year, "") };
        if era.is_empty() && self.extra_years == 0 {
            return Ok(printed);
        }
        let (_, after_year) = printed.trim_start_matches('-').split_once('-').ok_or(OUT_OF_RANGE)?;
        Ok(format!("{year:04}-{after_year}{era}"))
    }
}

/// Replaces a year that has a sign, more than four digits or `BC` with one that jiff can parse. The calendar repeats
/// every 400 years. Returns the number of years that were subtracted.
fn normalize_year(text: &mut Cow<'_, str>) -> Option<i64> {
    let digits = text.get(1..)?.find('-')? + 1;
    let is_bc = text.ends_with(" BC");
    if !is_bc && (digits <= 4 || text.len() < digits + "-01-01".len()) {
        return None;
    }
    let year = i64::from(text[..digits].parse::<i32>().ok()?);
    let year = if is_bc { (year > 0).then_some(1 - year)? } else { year };
    let usual = 2_000 + year.rem_euclid(400);
    *text = format!("{usual}{}", text[digits..].trim_end_matches(" BC")).into();
    Some(year - usual)
}

pub(super) fn date(text: &str, calendar: Calendar) -> Result<String, &'static str> {
    with_special_values(text, calendar, |text| {
        let parsed = AnyDateTime::parse(text)?;
        if parsed.civil.time() != Time::midnight() {
            return Err("has a time of day, which would be lost");
        }
        parsed.with_real_year(parsed.civil.date().to_string(), calendar)
    })
}

pub(super) fn timestamp(text: &str, precision: u32, calendar: Calendar) -> Result<String, &'static str> {
    with_special_values(text, calendar, |text| utc(text, precision, calendar))
}

/// The timestamp in UTC, truncated to `precision` digits, because a database may round 23:59:59.9 into the next day.
pub(crate) fn utc(text: &str, precision: u32, calendar: Calendar) -> Result<String, &'static str> {
    let parsed = AnyDateTime::parse(text)?;
    let excess = parsed.civil.subsec_nanosecond() % 10_i32.pow(9 - precision.min(9));
    let civil = match SignedDuration::new(parsed.offset.into(), excess) {
        SignedDuration::ZERO => parsed.civil,
        shift => parsed.civil.checked_sub(shift).map_err(|_| OUT_OF_RANGE)?,
    };
    let printed = DateTimePrinter::new().separator(b' ').datetime_to_string(&civil);
    AnyDateTime { civil, ..parsed }.with_real_year(printed, calendar)
}

/// Handles infinite dates, and dates whose month or day is zero. All other dates go to `fit`.
fn with_special_values(
    text: &str,
    calendar: Calendar,
    fit: impl Fn(&str) -> Result<String, &'static str>,
) -> Result<String, &'static str> {
    if let Some(name) = infinity(text) {
        return if calendar == Calendar::Unbounded {
            Ok(name.into())
        } else {
            Err("is not a date that this database has")
        };
    }
    fit(text).or_else(|reason| {
        let (date, time) = text.split_at_checked("0000-00-00".len()).ok_or(reason)?;
        if calendar != Calendar::WithZeroDates || !date.contains("-00") || time.contains(['+', '-']) {
            return Err(reason);
        }
        let fitted = fit(&[&date.replace("-00", "-01"), time].concat())?;
        Ok([date, fitted.get(date.len()..).unwrap_or_default()].concat())
    })
}

fn infinity(text: &str) -> Option<&'static str> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let named = ["infinity", "-infinity"].into_iter().find(|name| name.eq_ignore_ascii_case(text));
    named.or_else(|| INFINITIES.iter().find(|(start, _)| text.starts_with(start)).map(|(_, name)| *name))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn instants_are_stored_in_utc_however_they_are_spelled() {
        let fitted = |text| timestamp(text, 3, Calendar::WithZeroDates);
        for text in [
            "2026-03-01T10:00:00+08:00",
            "2026-03-01t02:00:00z",
            "2026/03/01 02:00:00",
            "2026-03-01T02:00:00.0009Z",
            "20260228T210000-05:00",
        ] {
            assert_eq!(fitted(text).unwrap(), "2026-03-01 02:00:00", "{text}");
        }
        assert_eq!(fitted("9999-12-31T23:59:59.9999Z").unwrap(), "9999-12-31 23:59:59.999");
        assert!(fitted("01/03/2026").unwrap_err().contains("year first"));
        assert!(date("2026-03-01T10:00:00Z", Calendar::WithZeroDates).unwrap_err().contains("would be lost"));
    }

    proptest! {
        #![proptest_config(keylane_core::fixtures::seeded())]

        #[test]
        fn an_instant_is_stored_in_utc_from_any_offset(seconds in 0..4_000_000_000_i64, quarters in -48..=56) {
            let instant = jiff::Timestamp::from_second(seconds).unwrap();
            let written = instant.display_with_offset(jiff::tz::Offset::from_seconds(quarters * 900).unwrap());
            prop_assert_eq!(timestamp(&written.to_string(), 6, Calendar::WithZeroDates), Ok(instant.strftime("%F %T").to_string()));
        }

        #[test]
        fn a_time_that_is_accepted_reads_back_as_itself(
            text in r"(2026|0000|0001|9999|-0044|\+12345)[-/.é](00|0?2|12)[-/.](00|1|29|31)([Tt é](0|23|24):[056]0(:59(\.[0-9]{0,10})?)?)?( ?(Z|z|UTC|[-+]08(:?30)?|é))?( BC)?"
        ) {
            for calendar in [Calendar::WithZeroDates, Calendar::Unbounded] {
                if let Ok(stored) = timestamp(&text, 6, calendar) {
                    prop_assert_eq!(timestamp(&stored, 6, calendar), Ok(stored));
                }
            }
        }
    }
}
