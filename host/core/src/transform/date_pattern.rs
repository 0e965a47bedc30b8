//! Date patterns, in Java's letters (`dd/MM/yyyy`) or in strftime's (`%d/%m/%Y`).

use std::fmt;
use std::str::FromStr;

use jiff::civil::{DateTime, Time, date};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;

use crate::value::moment::{EPOCH, Moment};

const MAX_PATTERN_BYTES: usize = 200;

/// A time in the afternoon, with two digits in each unit.
const SAMPLE: DateTime = date(2013, 11, 22).at(16, 37, 48, 123_456_789);

/// Stands for the UTC offset in a translated pattern.
const OFFSET: &str = "\0";

/// All the ways in which an offset may be written, whichever of them the pattern asks for.
const OFFSETS: [&str; 6] = ["%:z", "%z", "Z", "%:::z", "UTC", "GMT"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    Date,
    Time,
    Both,
}

impl Parts {
    pub(super) fn logical(self) -> &'static str {
        match self {
            Self::Date => "date",
            Self::Time => "time",
            Self::Both => "timestamp",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DatePattern {
    written: String,
    /// The pattern in strftime's letters, once for each spelling of its offset.
    readers: Vec<String>,
    writer: String,
}

impl FromStr for DatePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > MAX_PATTERN_BYTES || text.contains(char::is_control) {
            return Err(format!(
                "a date pattern has 1 to {MAX_PATTERN_BYTES} bytes, and no control character"
            ));
        }
        let (reader, writer) = match text.contains('%') {
            true => (text.replace("%:z", OFFSET).replace("%z", OFFSET), text.to_owned()),
            false => from_java(text)?,
        };
        let mut readers = OFFSETS.map(|offset| reader.replace(OFFSET, offset)).to_vec();
        readers.dedup();
        let pattern = Self { written: text.to_owned(), readers, writer };
        pattern.write(EPOCH).ok_or("the date pattern has an unknown `%` letter")?;
        if pattern.confuses_month_and_minute() {
            return Err(
                "the date pattern confuses the month, which is `MM` or `%m`, with the minute, which is `mm` \
                        or `%M`"
                    .into(),
            );
        }
        Ok(pattern)
    }
}

impl fmt::Display for DatePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl DatePattern {
    /// A month or a day that the pattern lacks is the first one.
    pub(super) fn read(&self, text: &str) -> Option<Moment> {
        let mut fields = self.fields(text)?;
        if let Some(instant) = fields.timestamp() {
            return Moment::since_1970(instant.as_nanosecond());
        }
        let time = if fields.hour().is_some() { fields.to_time().ok()? } else { Time::midnight() };
        let day = match fields.year() {
            None if fields.offset().is_none() => return Some(Moment::of_time(time)),
            None => EPOCH.date(),
            // `%Y` reads the `26` of `1/3/26` as the year 26.
            Some(year @ ..1_000) if !text.contains(&format!("{year:04}")) => return None,
            Some(_) if fields.day_of_year().is_some() => fields.to_date().ok()?,
            Some(_) => {
                fields.set_month(fields.month().or(Some(1))).ok()?;
                fields.set_day(fields.day().or(Some(1))).ok()?;
                fields.to_date().ok()?
            }
        };
        Moment::new(day.to_datetime(time), fields.offset())
    }

    pub(super) fn write(&self, utc: DateTime) -> Option<String> {
        let mut fields = BrokenDownTime::from(utc);
        fields.set_offset(Some(Offset::UTC));
        fields.to_string(&self.writer).ok()
    }

    pub(super) fn has_offset(&self) -> bool {
        self.readers.len() > 1 || self.written.contains("'Z'")
    }

    /// What the pattern reads. The error says why it would read no time, or a wrong one.
    pub(super) fn parts(&self) -> Result<Parts, &'static str> {
        const NO_PARTS: &str = "a pattern that reads a value needs a year or an hour, as in dd/MM/yyyy";

        let fields = self.read_back().ok_or(NO_PARTS)?;
        if fields.timestamp().is_some() {
            return Ok(Parts::Both);
        }
        if fields.hour().is_some_and(|hour| hour != SAMPLE.hour()) {
            return Err(
                "`hh` and `%I` count the hours from 1 to 12, so they need `a` or `%p`. `HH` and `%H` count to 23",
            );
        }
        let has_gap = (fields.day().is_some() && fields.month().is_none())
            || (fields.second().is_some() && fields.minute().is_none())
            || (fields.subsec_nanosecond().is_some() && fields.second().is_none());
        let has_day = fields.month().or(fields.day()).is_some();
        match (fields.year(), fields.hour()) {
            (None, hour) if hour.is_none() || has_day => Err(NO_PARTS),
            _ if has_gap => Err("the date pattern leaves out a unit. Write it as in yyyy-MM-dd HH:mm:ss.SSS"),
            (None, _) => Ok(Parts::Time),
            (Some(_), Some(_)) => Ok(Parts::Both),
            (Some(_), None) => Ok(Parts::Date),
        }
    }

    /// `yyyy-mm-dd` would put every date in January, and `HH:MM` would replace the month.
    fn confuses_month_and_minute(&self) -> bool {
        let has_month_as_minute =
            ["H:%m", "I:%m", "H:%-m", "I:%-m", "%H%m"].iter().any(|wrong| self.writer.contains(wrong));
        has_month_as_minute
            || self.read_back().is_some_and(|fields| {
                let lacks_month = fields.month().is_none() && fields.day_of_year().is_none();
                fields.year().is_some()
                    && fields.minute().is_some()
                    && (lacks_month || fields.hour().is_none())
            })
    }

    /// The fields that survive being written and read in this pattern.
    fn read_back(&self) -> Option<BrokenDownTime> {
        self.fields(&self.write(SAMPLE)?)
    }

    fn fields(&self, text: &str) -> Option<BrokenDownTime> {
        let mut fields = self.readers.iter().find_map(|reader| strtime::parse(reader, text).ok())?;
        // The offset was a word for UTC.
        if fields.offset().is_none() && self.has_offset() {
            fields.set_offset(Some(Offset::UTC));
        }
        Some(fields)
    }
}

/// Translates a pattern of Java's `SimpleDateFormat`. Returns the pattern for reading and the pattern for writing.
fn from_java(pattern: &str) -> Result<(String, String), String> {
    let mut reader = String::new();
    let mut writer = String::new();
    let mut is_quoted = false;
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let run = rest.len() - rest.trim_start_matches(first).len();
        let (length, piece) = match first {
            '\'' if run > 1 => (2, "'"),
            '\'' => {
                is_quoted = !is_quoted;
                (1, "")
            }
            _ if is_quoted || !first.is_ascii_alphabetic() || first == 'T' => (run, &rest[..run]),
            'X' | 'x' | 'Z' | 'z' => {
                reader += OFFSET;
                writer += match (first, run) {
                    ('X', _) => "Z",
                    ('z', _) => "UTC",
                    ('x', 3..) => "+00:00",
                    _ => "+0000",
                };
                (run, "")
            }
            _ => (run, directive(first, run)?),
        };
        reader += piece;
        writer += piece;
        rest = &rest[length..];
    }
    if is_quoted { Err("the date pattern has a `'` that is not closed".into()) } else { Ok((reader, writer)) }
}

fn directive(letter: char, count: usize) -> Result<&'static str, String> {
    Ok(match (letter, count) {
        ('y' | 'u', 2) => "%y",
        ('y' | 'u', _) => "%Y",
        ('M', 1) => "%-m",
        ('M', 2) => "%m",
        ('M', 3) => "%b",
        ('M', _) => "%B",
        ('d', 1) => "%-d",
        ('d', 2) => "%d",
        ('D', 3) => "%j",
        ('E', ..=3) => "%a",
        ('E', _) => "%A",
        ('H', 1) => "%-H",
        ('H', 2) => "%H",
        ('h', 1) => "%-I",
        ('h', 2) => "%I",
        ('a', 1) => "%p",
        ('m', 1) => "%-M",
        ('m', 2) => "%M",
        ('s', 1) => "%-S",
        ('s', 2) => "%S",
        ('S', 1..=9) => ["%1f", "%2f", "%3f", "%4f", "%5f", "%6f", "%7f", "%8f", "%9f"][count - 1],
        _ => {
            return Err(format!(
                "a date pattern can't have {count} of the letter `{letter}`. Write it as in yyyy-MM-dd'T'HH:mm:ss.SSSXXX"
            ));
        }
    })
}
