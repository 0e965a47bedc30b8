//! Logical types: converts a number or bytes to the plain JSON for what the schema says they mean.

use std::fmt::Display;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use keylane_core::value::types::Type;
use num_bigint::BigInt;

use super::writer::JsonWriter;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// The calendar repeats every 400 years, which have this many days.
const DAYS_IN_400_YEARS: i128 = 146_097;
const DAY: i64 = 86_400_000 * MILLISECOND;

/// Java's last year, which is later than any database's.
const MAX_YEAR: i128 = 999_999_999;

/// The maximum bytes and scale of a decimal that is written as a JSON number. Both are about a thousand digits,
/// because JSON parsers refuse numbers that are much longer.
const MAX_NUMBER: (usize, u64) = (416, 1_000);

/// The same limits for a decimal that is written as a string. They are PostgreSQL's: 131,072 digits before the point,
/// and 16,383 after it.
const MAX_DECIMAL: (usize, u64) = (61_232, 16_383);

/// What Debezium sends for PostgreSQL's infinite timestamps, in any unit.
const INFINITIES: [(i64, &str); 2] =
    [(9_223_372_036_825_200_000, "infinity"), (-9_223_372_036_832_400_000, "-infinity")];

/// What Debezium sends for PostgreSQL's infinite dates. The number depends on Debezium's version, and on whether it is
/// reading a snapshot. None of these is a valid date in PostgreSQL.
const INFINITE_DAYS: [(i64, &str); 7] = [
    (2_146_033_979, "infinity"),
    (-2_147_472_692, "infinity"),
    (-2_147_472_691, "-infinity"),
    (-622_191_234, "infinity"),
    (-622_191_233, "infinity"),
    (-625_821_272, "-infinity"),
    (-625_821_271, "-infinity"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Logical {
    /// Big-endian two's complement, with this scale.
    Decimal(i64),
    /// A record of a `scale` and an unscaled `value`.
    VariableDecimal,
    /// Days since 1970.
    Date,
    /// Time since midnight, in units of this many nanoseconds.
    Time(i64),
    /// Time since 1970, in units of this many nanoseconds.
    Timestamp(i64),
    /// The same on a clock that has no zone, or as text.
    LocalTimestamp(i64),
    /// Text that ends in `Z`.
    ZonedTime,
    /// Up to 64 bits, in little-endian bytes.
    Bits,
    /// 16 bytes, or text.
    Uuid,
    /// A type that needs no conversion, and only has this name.
    Named(&'static str),
}

/// A value before its logical type is applied.
pub(crate) enum Raw<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
    Text(&'a str),
}

pub(crate) const MILLISECOND: i64 = 1_000_000;
pub(crate) const MICROSECOND: i64 = 1_000;

impl Logical {
    pub const BYTES: Self = Self::Named("bytes");

    /// The logical type for the name and the parameters of a Kafka Connect schema.
    pub fn of_connect(name: &str, parameter: impl Fn(&str) -> Option<i64>) -> Option<Self> {
        let name = name.strip_prefix("org.apache.kafka.connect.").or(name.strip_prefix("io.debezium."))?;
        Some(match name {
            "data.Decimal" => Self::Decimal(parameter("scale")?),
            "data.VariableScaleDecimal" => Self::VariableDecimal,
            "data.Date" | "time.Date" => Self::Date,
            "data.Time" | "time.Time" => Self::Time(MILLISECOND),
            "time.MicroTime" => Self::Time(MICROSECOND),
            "time.NanoTime" => Self::Time(1),
            "time.ZonedTime" | "time.IsoTime" => Self::ZonedTime,
            "data.Timestamp" => Self::Timestamp(MILLISECOND),
            "time.Timestamp" => Self::LocalTimestamp(MILLISECOND),
            "time.MicroTimestamp" => Self::LocalTimestamp(MICROSECOND),
            "time.NanoTimestamp" | "time.IsoTimestamp" => Self::LocalTimestamp(1),
            "time.ZonedTimestamp" => Self::Named("timestamp"),
            "time.IsoDate" => Self::Date,
            "data.Bits" if parameter("length")? <= 64 => Self::Bits,
            "data.Uuid" => Self::Uuid,
            "data.Json" => Self::Named("json"),
            "data.Enum" => Self::Named("enum"),
            "data.EnumSet" => Self::Named("set"),
            _ => return None,
        })
    }

    /// The name of the logical type, for the Kafka Connect schemas whose values are passed on unchanged.
    pub fn label(name: &str) -> Option<&'static str> {
        match name.strip_prefix("io.debezium.")? {
            "time.MicroDuration" => Some("interval"),
            "time.Year" => Some("year"),
            name if name.starts_with("time.Structured") => Some("time-parts"),
            name if name.starts_with("data.geometry.") => Some("geometry"),
            _ => None,
        }
    }

    pub fn to_type(self) -> Type {
        Type { is_local: matches!(self, Self::LocalTimestamp(_)), ..Type::named(self.name()) }
    }

    /// The name that plugins see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Decimal(_) | Self::VariableDecimal => "decimal",
            Self::Date => "date",
            Self::Time(_) | Self::ZonedTime => "time",
            Self::Timestamp(_) | Self::LocalTimestamp(_) => "timestamp",
            Self::Bits => "bits",
            Self::Uuid => "uuid",
            Self::Named(name) => name,
        }
    }

    pub fn write(self, raw: Raw<'_>, out: &mut JsonWriter) -> Result<(), String> {
        let nanoseconds = |count: i64, unit: i64| i128::from(count) * i128::from(unit);
        match (self, raw) {
            (Self::Decimal(scale), Raw::Bytes(bytes)) => return decimal(bytes, scale, out),
            (Self::Date, Raw::Integer(days)) => match INFINITE_DAYS.iter().find(|(at, _)| *at == days) {
                Some((_, name)) => out.string(name),
                None => date_time(nanoseconds(days, DAY), |moment| moment.date(), "", out)?,
            },
            (Self::Time(unit), Raw::Integer(count)) => time(nanoseconds(count, unit), out),
            (Self::Timestamp(unit) | Self::LocalTimestamp(unit), Raw::Integer(count)) => {
                match infinity(count, unit) {
                    Some(name) => out.string(name),
                    None => return timestamp(nanoseconds(count, unit), out),
                }
            }
            (Self::Date | Self::ZonedTime, Raw::Text(text)) => out.string(text.trim_end_matches('Z')),
            (Self::Bits, Raw::Bytes(bytes)) if bytes.len() <= 8 => {
                out.integer(bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte)));
            }
            (Self::Uuid, Raw::Bytes(bytes)) if let Ok(uuid) = apache_avro::Uuid::from_slice(bytes) => {
                out.display(format_args!("\"{uuid}\""));
            }
            (Self::Uuid | Self::LocalTimestamp(_) | Self::Named(_), Raw::Text(text)) => out.string(text),
            (Self::Named(_), Raw::Bytes(bytes)) => out.base64(bytes),
            _ => return Err(self.mismatch()),
        }
        Ok(())
    }

    pub fn mismatch(self) -> String {
        format!("the value is not the {} that its schema says", self.name())
    }
}

fn infinity(count: i64, unit: i64) -> Option<&'static str> {
    // Some versions of Debezium treat the number as microseconds, and convert it for a column of milliseconds.
    let matches = |at: i64| at == count || (unit == MILLISECOND && at / 1_000 == count);
    match count {
        // In nanoseconds these are ordinary dates, and stored digests were computed from those dates.
        i64::MAX if unit > 1 => Some("infinity"),
        i64::MIN if unit > 1 => Some("-infinity"),
        _ => INFINITIES.iter().find(|(at, _)| matches(*at)).map(|(_, name)| *name),
    }
}

pub(crate) fn decimal(bytes: &[u8], scale: i64, out: &mut JsonWriter) -> Result<(), String> {
    let is_within = |(length, digits)| bytes.len() <= length && scale.unsigned_abs() <= digits;
    if bytes.is_empty() || !is_within(MAX_DECIMAL) {
        return Err("a decimal has from 1 to 147455 digits, and at most 16383 after the point".into());
    }
    let text = BigInt::from_signed_bytes_be(bytes).to_string();
    let (sign, digits) = text.split_at(text.starts_with('-').into());
    let quote_mark = if is_within(MAX_NUMBER) { "" } else { "\"" };
    out.raw(quote_mark);
    match scale as usize {
        _ if scale < 0 => out.display(format_args!("{text}e{}", -scale)),
        0 => out.raw(&text),
        scale if scale >= digits.len() => out.display(format_args!("{sign}0.{digits:0>scale$}")),
        scale => {
            let (whole, fraction) = text.split_at(text.len() - scale);
            [whole, ".", fraction].into_iter().for_each(|piece| out.raw(piece));
        }
    }
    out.raw(quote_mark);
    Ok(())
}

/// Writes `part` of a date and time, followed by `zone`. jiff's years end at 9999, and PostgreSQL's don't. So for a
/// year out of that range, the month and day come from a year after 1970 that has the same calendar.
fn date_time<T: Display>(
    nanoseconds: i128,
    part: impl Fn(DateTime) -> T,
    zone: &str,
    out: &mut JsonWriter,
) -> Result<(), String> {
    let civil = |nanoseconds| EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanoseconds)?).ok();
    if let Some(moment) = civil(nanoseconds) {
        out.display(format_args!("\"{}{zone}\"", part(moment)));
        return Ok(());
    }
    let cycle = DAYS_IN_400_YEARS * i128::from(DAY);
    let same_calendar = civil(nanoseconds.rem_euclid(cycle)).unwrap_or(EPOCH);
    let year = i128::from(same_calendar.year()) + 400 * nanoseconds.div_euclid(cycle);
    if year.abs() > MAX_YEAR {
        return Err(format!("the date is beyond the year {MAX_YEAR}"));
    }
    out.display(format_args!("\"{year:+07}{}{zone}\"", &part(same_calendar).to_string()["1970".len()..]));
    Ok(())
}

pub(crate) fn timestamp(nanoseconds: i128, out: &mut JsonWriter) -> Result<(), String> {
    date_time(nanoseconds, |moment| moment, "Z", out)
}

/// MySQL's TIME is also a duration, so it may be negative, or more than a day.
pub(crate) fn time(nanoseconds: i128, out: &mut JsonWriter) {
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let duration = nanoseconds.unsigned_abs();
    let fraction = format!(".{:09}", duration % 1_000_000_000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let total_seconds = duration / 1_000_000_000;
    let hours = total_seconds / 3_600;
    let minutes = total_seconds / 60 % 60;
    let seconds = total_seconds % 60;
    out.display(format_args!("\"{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}\""));
}
