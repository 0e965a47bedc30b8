//! Logical types: what a schema says that a number or some bytes mean, and how that reads as plain JSON.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use num_bigint::BigInt;

use crate::write::Out;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// Writing a decimal takes the square of its length. These are about a thousand digits.
const MAX_DECIMAL_BYTES: usize = 416;
const MAX_SCALE: i64 = 1_000;

/// What Debezium sends for PostgreSQL's infinite timestamps, in any unit.
const INFINITIES: [(i64, &str); 2] =
    [(9_223_372_036_825_200_000, "infinity"), (-9_223_372_036_832_400_000, "-infinity")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Logical {
    /// Big-endian two's complement, with so many digits after the point.
    Decimal(i64),
    /// A record of a `scale` and such a `value`.
    VariableDecimal,
    /// Days since 1970.
    Date,
    /// Since midnight, in units of so many nanoseconds.
    Time(i64),
    /// Since 1970, likewise.
    Timestamp(i64),
    /// Text that ends in `Z`.
    ZonedTime,
    /// Up to 64 of them, in little-endian bytes.
    Bits,
    /// 16 bytes, or its text.
    Uuid,
    /// One that is plain as it is, and only has this name.
    Named(&'static str),
}

/// A value as its encoding has it.
pub(crate) enum Raw<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
    Text(&'a str),
}

pub(crate) const MILLISECOND: i64 = 1_000_000;
pub(crate) const MICROSECOND: i64 = 1_000;

impl Logical {
    pub const BYTES: Self = Self::Named("bytes");

    /// From the name of a Kafka Connect schema, and its parameters.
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
            "data.Timestamp" | "time.Timestamp" => Self::Timestamp(MILLISECOND),
            "time.MicroTimestamp" => Self::Timestamp(MICROSECOND),
            "time.NanoTimestamp" => Self::Timestamp(1),
            "time.ZonedTimestamp" | "time.IsoTimestamp" => Self::Named("timestamp"),
            "time.IsoDate" => Self::Date,
            "data.Bits" if parameter("length")? <= 64 => Self::Bits,
            "data.Uuid" => Self::Uuid,
            "data.Json" => Self::Named("json"),
            "data.Enum" => Self::Named("enum"),
            "data.EnumSet" => Self::Named("set"),
            _ => return None,
        })
    }

    /// What a plugin is told.
    pub fn name(self) -> &'static str {
        match self {
            Self::Decimal(_) | Self::VariableDecimal => "decimal",
            Self::Date => "date",
            Self::Time(_) | Self::ZonedTime => "time",
            Self::Timestamp(_) => "timestamp",
            Self::Bits => "bits",
            Self::Uuid => "uuid",
            Self::Named(name) => name,
        }
    }

    pub fn write(self, raw: Raw<'_>, out: &mut Out) -> Result<(), String> {
        let nanoseconds = |count: i64, unit: i64| i128::from(count) * i128::from(unit);
        match (self, raw) {
            (Self::Decimal(scale), Raw::Bytes(bytes)) => return decimal(bytes, scale, out),
            (Self::Date, Raw::Integer(days)) => {
                out.display(format_args!(
                    "\"{}\"",
                    moment(nanoseconds(days, 86_400_000 * MILLISECOND))?.date()
                ));
            }
            (Self::Time(unit), Raw::Integer(count)) => time(nanoseconds(count, unit), out),
            (Self::Timestamp(unit), Raw::Integer(count)) => {
                match INFINITIES.iter().find(|(at, _)| *at == count) {
                    Some((_, name)) => out.string(name),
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
            (Self::Uuid | Self::Named(_), Raw::Text(text)) => out.string(text),
            (Self::Named(_), Raw::Bytes(bytes)) => out.base64(bytes),
            _ => return Err(self.mismatch()),
        }
        Ok(())
    }

    pub fn mismatch(self) -> String {
        format!("the value is not the {} that its schema says", self.name())
    }
}

pub(crate) fn decimal(bytes: &[u8], scale: i64, out: &mut Out) -> Result<(), String> {
    if bytes.is_empty() || bytes.len() > MAX_DECIMAL_BYTES || !(-MAX_SCALE..=MAX_SCALE).contains(&scale) {
        return Err(format!("a decimal has from 1 to {MAX_SCALE} digits"));
    }
    let text = BigInt::from_signed_bytes_be(bytes).to_string();
    let (sign, digits) = text.split_at(text.starts_with('-').into());
    match scale as usize {
        _ if scale < 0 => out.display(format_args!("{text}e{}", -scale)),
        0 => out.raw(&text),
        scale if scale >= digits.len() => out.display(format_args!("{sign}0.{digits:0>scale$}")),
        scale => {
            let (whole, fraction) = text.split_at(text.len() - scale);
            [whole, ".", fraction].into_iter().for_each(|piece| out.raw(piece));
        }
    }
    Ok(())
}

/// Civil time reaches 9999-12-31, which tables use for "never", and `jiff::Timestamp` doesn't.
fn moment(nanoseconds: i128) -> Result<DateTime, String> {
    let since = SignedDuration::try_from_nanos_i128(nanoseconds);
    let moment = since.and_then(|since| EPOCH.checked_add(since).ok());
    moment.ok_or_else(|| "the date is beyond the year 9999".to_owned())
}

pub(crate) fn timestamp(nanoseconds: i128, out: &mut Out) -> Result<(), String> {
    out.display(format_args!("\"{}Z\"", moment(nanoseconds)?));
    Ok(())
}

/// MySQL's TIME is a length too, so it may be negative, or more than a day.
pub(crate) fn time(nanoseconds: i128, out: &mut Out) {
    let (sign, length) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.unsigned_abs());
    let (seconds, fraction) = (length / 1_000_000_000, format!(".{:09}", length % 1_000_000_000));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let (hours, minutes, seconds) = (seconds / 3_600, seconds / 60 % 60, seconds % 60);
    out.display(format_args!("\"{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}\""));
}
