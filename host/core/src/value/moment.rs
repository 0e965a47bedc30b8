//! A date and time that has been read from a value.

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, date};
use jiff::tz::Offset;

pub const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// jiff's own instants end before the last day of the year 9999, which is a common value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Utc(DateTime),
    /// It has no UTC offset.
    Local(DateTime),
}

impl Moment {
    pub fn new(written: DateTime, offset: Option<Offset>) -> Option<Self> {
        let Some(offset) = offset else { return Some(Self::Local(written)) };
        written.checked_sub(SignedDuration::from_secs(offset.seconds().into())).ok().map(Self::Utc)
    }

    /// Reads ISO 8601. A date is its midnight.
    pub fn parse(text: &str) -> Option<Self> {
        let (written, offset) = crate::zones::parse(text)?;
        Self::new(written, offset)
    }

    pub fn since_1970(nanoseconds: i128) -> Option<Self> {
        EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanoseconds)?).ok().map(Self::Utc)
    }

    /// As in Kafka Connect, a time of day is on the first day of 1970.
    pub fn of_time(time: Time) -> Self {
        Self::Utc(EPOCH.date().to_datetime(time))
    }

    pub fn civil(self) -> DateTime {
        let (Self::Utc(civil) | Self::Local(civil)) = self;
        civil
    }
}
