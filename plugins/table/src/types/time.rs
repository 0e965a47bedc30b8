//! Debezium's special encodings of times and durations.

use keylane_sdk::Value;
use keylane_sdk::sql::ColumnKind;
use serde::Deserialize;

const SECOND: u64 = 1_000_000;
const DAY: u64 = 86_400 * SECOND;

/// Debezium's month: a twelfth of 365.25 days.
const MONTH: u64 = 2_629_800 * SECOND;

/// In nanoseconds, PostgreSQL's infinities are the first and the last instant that 64 bits can count.
pub fn timestamp(text: String, sql_type: &str) -> Value {
    match text.as_str() {
        "2262-04-11T23:47:16.854775807Z" if sql_type.ends_with(" time zone") => "infinity".into(),
        "1677-09-21T00:12:43.145224192Z" if sql_type.ends_with(" time zone") => "-infinity".into(),
        _ => Value::Text(text),
    }
}

/// Converts microseconds. A column that stores only months or only days would drop hours, so it gets that unit.
pub fn interval(value: Value, sql_type: &str) -> Value {
    let microseconds = match &value {
        Value::Integer(number) => *number,
        Value::Text(digits) if let Ok(number) = digits.parse() => number,
        _ => return value,
    };
    let sign = if microseconds < 0 { "-" } else { "" };
    let length = corrected(microseconds.unsigned_abs(), sql_type);
    Value::Text(match sql_type {
        "interval year" | "interval month" | "interval year to month" if length.is_multiple_of(MONTH) => {
            format!("{sign}{} months", length / MONTH)
        }
        _ if sql_type.starts_with("interval day") => {
            format!("{sign}{} days {sign}{}", length / DAY, clock(length % DAY))
        }
        _ => format!("{sign}{}", clock(length)),
    })
}

/// Debezium counts in floating point and truncates the result, so 4.35 s may arrive as 4.349999 s. If the column
/// keeps fewer digits, that error can be detected and corrected.
fn corrected(length: u64, sql_type: &str) -> u64 {
    let digits =
        sql_type.strip_prefix("interval").and_then(|rest| rest.split(['(', ')']).nth(1)?.parse().ok());
    let step = 10_u64.pow(6_u32.saturating_sub(digits.unwrap_or(6)));
    length + u64::from(step > 1 && (length + 1).is_multiple_of(step))
}

fn clock(microseconds: u64) -> String {
    let seconds = microseconds / SECOND;
    format!("{}:{:02}:{:02}.{:06}", seconds / 3_600, seconds / 60 % 60, seconds % 60, microseconds % SECOND)
}

/// What `time.precision.mode=structured` sends. A duration has the fields whose names end in `s`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parts {
    special_value: Option<String>,
    year: Option<i32>,
    month: Option<u8>,
    day: Option<u8>,
    hour: Option<u8>,
    minute: Option<u8>,
    second: Option<u8>,
    nanos: Option<i32>,
    offset_seconds: Option<i32>,
    years: Option<i32>,
    months: Option<i32>,
    days: Option<i32>,
    hours: Option<i32>,
    minutes: Option<i32>,
    seconds: Option<i64>,
}

pub fn from_parts(json: &str, kind: ColumnKind) -> Result<String, String> {
    let parts: Parts =
        serde_json::from_str(json).map_err(|error| format!("the struct is not a valid time: {error}"))?;
    Ok(match (parts.special_value.as_deref(), parts.date(), parts.time()) {
        (Some("POSITIVE_INFINITY"), ..) => "infinity".to_owned(),
        (Some("NEGATIVE_INFINITY"), ..) => "-infinity".to_owned(),
        (None, Some(date), Some(time)) => format!("{date}T{time}"),
        (None, Some(only), None) | (None, None, Some(only)) => only,
        _ => parts.duration(kind).ok_or("the struct is not a valid time")?,
    })
}

impl Parts {
    fn date(&self) -> Option<String> {
        let year = self.year?;
        let year = if (0..=9_999).contains(&year) { format!("{year:04}") } else { format!("{year:+07}") };
        Some(format!("{year}-{:02}-{:02}", self.month?, self.day?))
    }

    fn time(&self) -> Option<String> {
        let zone = self.offset_seconds.map(|offset| match offset.unsigned_abs() {
            0 => "Z".to_owned(),
            size => format!(
                "{}{:02}:{:02}:{:02}",
                if offset < 0 { '-' } else { '+' },
                size / 3_600,
                size / 60 % 60,
                size % 60
            ),
        });
        let nanos = self.nanos.unwrap_or(0);
        Some(format!(
            "{:02}:{:02}:{:02}.{nanos:09}{}",
            self.hour?,
            self.minute?,
            self.second?,
            zone.unwrap_or_default()
        ))
    }

    /// MySQL's `TIME` is also a duration.
    fn duration(&self, kind: ColumnKind) -> Option<String> {
        let minutes = i128::from(self.hours?) * 60 + i128::from(self.minutes?);
        let seconds = minutes * 60 + i128::from(self.seconds?);
        let microseconds = seconds * i128::from(SECOND) + i128::from(self.nanos.unwrap_or(0) / 1_000);
        let sign = if microseconds < 0 { "-" } else { "+" };
        let time = format!("{sign}{}", clock(microseconds.unsigned_abs().try_into().ok()?));
        Some(match [self.years?, self.months?, self.days?] {
            [0, 0, 0] if kind == ColumnKind::Time => time.trim_start_matches('+').to_owned(),
            [years, months, days] => format!("{years:+} years {months:+} months {days:+} days {time}"),
        })
    }
}
