//! Casts between epoch numbers, date patterns, and the logical types `timestamp`, `date` and `time`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::Offset;

use super::date_pattern::{DatePattern, Parts};
use super::row::{Node, Value};
use crate::value::moment::{EPOCH, Moment};
use crate::value::number::Decimal;
use crate::zones::Zones;

const DAY_NANOSECONDS: i128 = 86_400 * 1_000_000_000;

/// The units of an epoch number, each with the power of ten that turns it into nanoseconds.
const UNITS: [(&str, u32); 4] =
    [("epoch_seconds", 9), ("epoch_millis", 6), ("epoch_micros", 3), ("epoch_nanos", 0)];

/// One way to write a time.
#[derive(Clone, Debug, PartialEq)]
pub enum TimeForm {
    /// ISO 8601 text.
    Iso(Parts),
    /// A number of units since 1970. A unit is this power of ten of nanoseconds.
    Epoch(u32),
    EpochDays,
    Pattern(DatePattern),
}

impl FromStr for TimeForm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "timestamp" | "iso" => Self::Iso(Parts::Both),
            "date" => Self::Iso(Parts::Date),
            "time" => Self::Iso(Parts::Time),
            "epoch_days" => Self::EpochDays,
            word if let Some((_, power)) = UNITS.iter().find(|(name, _)| *name == word) => {
                Self::Epoch(*power)
            }
            _ => Self::Pattern(text.parse()?),
        })
    }
}

impl fmt::Display for TimeForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Iso(parts) => write!(f, "ISO 8601 {}", parts.logical()),
            Self::Epoch(power) => {
                f.write_str(UNITS.iter().find(|unit| unit.1 == *power).map_or("epoch", |unit| unit.0))
            }
            Self::EpochDays => f.write_str("epoch_days"),
            Self::Pattern(pattern) => write!(f, "`{pattern}`"),
        }
    }
}

impl TimeForm {
    fn read(&self, value: &Value<'_>) -> Option<Moment> {
        let (Value::Text(text) | Value::Number(text)) = value else { return None };
        let text = text.trim();
        match self {
            Self::Iso(_) if matches!(value, Value::Number(_)) => None,
            Self::Iso(parts) => iso(text, *parts),
            Self::Epoch(power) => {
                let nanoseconds = match text.parse::<i64>() {
                    Ok(count) => i128::from(count) * 10_i128.pow(*power),
                    Err(_) => Decimal::parse(text)?.truncated(*power)?,
                };
                Moment::since_1970(nanoseconds)
            }
            Self::EpochDays => {
                let nanoseconds = Decimal::parse(text)?.to_integer()?.checked_mul(DAY_NANOSECONDS)?;
                Some(Moment::Local(Moment::since_1970(nanoseconds)?.civil()))
            }
            Self::Pattern(pattern) => pattern.read(text),
        }
    }

    fn write(&self, moment: Moment, zones: &Zones) -> Result<Value<'static>, Cow<'static, str>> {
        let utc = || match moment {
            Moment::Utc(utc) => Ok(utc),
            Moment::Local(local) => in_source_zone(local, zones),
        };
        let count = |time: DateTime, unit: i128| {
            Value::Number(time.duration_since(EPOCH).as_nanos().div_euclid(unit).to_string().into())
        };
        let text = match self {
            Self::Iso(Parts::Both) => {
                let mut text = String::with_capacity(32);
                // Writing to a string can't fail.
                let _ = DateTimePrinter::new().print_datetime(&utc()?, &mut text);
                text + "Z"
            }
            Self::Iso(Parts::Date) => moment.civil().date().to_string(),
            Self::Iso(Parts::Time) => moment.civil().time().to_string(),
            Self::Epoch(power) => return Ok(count(utc()?, 10_i128.pow(*power))),
            Self::EpochDays => return Ok(count(moment.civil(), DAY_NANOSECONDS)),
            Self::Pattern(pattern) => {
                let time = if pattern.has_offset() { utc()? } else { moment.civil() };
                pattern.write(time).ok_or("can't be written in that pattern")?
            }
        };
        Ok(Value::Text(text.into()))
    }

    /// Which parts of a date and time a value of this form has.
    fn parts(&self) -> Result<Parts, String> {
        match self {
            Self::Iso(parts) => Ok(*parts),
            Self::Epoch(_) => Ok(Parts::Both),
            Self::EpochDays => Ok(Parts::Date),
            Self::Pattern(pattern) => Ok(pattern.parts()?),
        }
    }
}

fn in_source_zone(local: DateTime, zones: &Zones) -> Result<DateTime, Cow<'static, str>> {
    if zones.of_messages().is_none() {
        return Ok(local);
    }
    // The zone's own error quotes the value.
    match zones.instant(&local.to_string()) {
        Ok(instant) => Ok(instant.map_or(local, |instant| Offset::UTC.to_datetime(instant))),
        Err(_) if local.year().abs() == 9_999 => Err("is out of range in `source.time_zone`".into()),
        Err(_) => {
            Err("is a time that `source.time_zone` skips or repeats; set `source.ambiguous_times`".into())
        }
    }
}

fn iso(text: &str, parts: Parts) -> Option<Moment> {
    let is_time = parts == Parts::Time && text.contains(':') && !text.contains(['+', '-']);
    if is_time { text.parse::<Time>().ok().map(Moment::of_time) } else { Moment::parse(text) }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TimeCast {
    /// The first form that fits a value is used.
    from: Vec<TimeForm>,
    to: TimeForm,
}

impl TimeCast {
    /// Without `from`, the value is ISO 8601 text. Without `to`, the result has the parts that `from` has.
    pub fn new(mut from: Vec<TimeForm>, to: Option<TimeForm>) -> Result<Self, String> {
        let parts = from.iter().map(TimeForm::parts).collect::<Result<Vec<_>, _>>()?;
        let shared = parts.into_iter().reduce(|a, b| if a == b { a } else { Parts::Both });
        let to = to.unwrap_or(TimeForm::Iso(shared.unwrap_or(Parts::Both)));
        if from.is_empty() {
            from.push(TimeForm::Iso(if let TimeForm::Iso(parts) = to { parts } else { Parts::Both }));
        }
        Ok(Self { from, to })
    }

    pub(super) fn reads_text(&self) -> bool {
        self.from.iter().any(|form| matches!(form, TimeForm::Iso(_) | TimeForm::Pattern(_)))
    }

    pub(super) fn to(&self) -> &TimeForm {
        &self.to
    }

    /// A value whose schema says that it is a time has been decoded to ISO 8601 text, whatever `from` says.
    pub(super) fn convert<'a>(&self, node: &Node<'a>, zones: &Zones) -> Result<Value<'a>, Cow<'static, str>> {
        let moment = match (node.kind.logical, &node.value) {
            (_, Value::Text(text)) if node.kind.is_local => iso(text.trim_end_matches('Z'), Parts::Both),
            (Some("timestamp" | "date"), Value::Text(text)) => iso(text, Parts::Both),
            (Some("time"), Value::Text(text)) => iso(text, Parts::Time),
            (_, value) => self.from.iter().find_map(|form| form.read(value)),
        };
        self.to.write(moment.ok_or_else(|| format!("can't be read as {}", self.forms()))?, zones)
    }

    fn forms(&self) -> String {
        self.from.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
    }
}

/// This spelling is saved in stores, so it must never change.
impl fmt::Display for TimeCast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.forms(), self.to)
    }
}
