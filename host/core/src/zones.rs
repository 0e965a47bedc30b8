//! Time zones for times that have no UTC offset: those in messages, and those in columns such as `DATETIME`.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use crate::text::quote;

/// A zone of the IANA database, or a fixed offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone(TimeZone);

/// What to do with a local time that a change of the clocks skips or repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ambiguous {
    #[default]
    Hold,
    Earlier,
    Later,
}

/// A pipeline's zones. With none, a time without an offset is in UTC, and can't be a version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Zones {
    /// The zone of messages, and the zone of columns.
    zones: Option<(Zone, Zone)>,
    ambiguous: Ambiguous,
}

impl Zone {
    const UTC: Self = Self(TimeZone::UTC);

    fn of_offset(offset: Offset) -> Self {
        if offset.is_zero() { Self::UTC } else { Self(TimeZone::fixed(offset)) }
    }

    /// The offset that a local time has.
    fn offset_of(&self, local: DateTime, ambiguous: Ambiguous) -> Result<Offset, String> {
        let (earlier, later, what) = match self.0.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => return Ok(offset),
            AmbiguousOffset::Gap { before, after } => (after, before, "doesn't exist"),
            AmbiguousOffset::Fold { before, after } => (before, after, "happens twice"),
        };
        match ambiguous {
            Ambiguous::Earlier => Ok(earlier),
            Ambiguous::Later => Ok(later),
            Ambiguous::Hold => Err(format!("the time {local} {what} in {self}, because the clocks change")),
        }
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let upper = text.to_ascii_uppercase();
        // As in Java, `GMT+8` is east of Greenwich.
        let offset = upper.strip_prefix("UTC").or(upper.strip_prefix("GMT")).unwrap_or(&upper);
        let zone = match offset {
            "" | "Z" if !text.is_empty() => Some(Self::UTC),
            _ if offset.starts_with(['+', '-']) => parse_offset(offset).map(Self::of_offset),
            _ => TimeZoneDatabase::bundled().get(text).ok().filter(|zone| !zone.is_unknown()).map(Self),
        };
        zone.ok_or_else(|| "expected a time zone such as Europe/Berlin, UTC or \"+08:00\"".into())
    }
}

/// Reads `+8`, `+08`, `+0800` or `+08:00`.
fn parse_offset(text: &str) -> Option<Offset> {
    let (sign, size) = text.split_at_checked(1)?;
    let (hours, minutes) = match size.split_once(':') {
        Some(parts) => parts,
        None if size.len() == 4 => size.split_at_checked(2)?,
        None => (size, "00"),
    };
    let number = |digits: &str, limit| {
        digits.parse().ok().filter(|number: &i32| *number <= limit && !digits.starts_with(['+', '-']))
    };
    let seconds = number(hours, 18)? * 3_600 + number(minutes, 59).filter(|_| minutes.len() == 2)? * 60;
    Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()
}

/// The canonical name. It is saved in stores.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.0.iana_name() {
            return f.write_str(name);
        }
        let minutes = self.0.to_offset(Timestamp::UNIX_EPOCH).seconds() / 60;
        let sign = if minutes < 0 { '-' } else { '+' };
        write!(f, "{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)
    }
}

impl Zones {
    /// The zone of messages defaults to that of the columns, so that a local time is stored as it was written.
    pub fn new(messages: Option<Zone>, columns: Option<Zone>, ambiguous: Ambiguous) -> Self {
        let messages = messages.or_else(|| columns.clone());
        Self { zones: messages.map(|messages| (messages, columns.unwrap_or(Zone::UTC))), ambiguous }
    }

    pub fn are_set(&self) -> bool {
        self.zones.is_some()
    }

    /// The zone of messages, unless that is UTC.
    pub fn of_messages(&self) -> Option<&Zone> {
        self.zones.as_ref().map(|(zone, _)| zone).filter(|zone| **zone != Zone::UTC)
    }

    /// The zone of columns that have none of their own, unless that is UTC.
    pub fn of_columns(&self) -> Option<&Zone> {
        self.zones.as_ref().map(|(_, zone)| zone).filter(|zone| **zone != Zone::UTC)
    }

    /// Whether a later instant is always a later time in a column that has no zone.
    pub fn columns_keep_order(&self) -> bool {
        self.of_columns().is_none_or(|zone| zone.0.iana_name().is_none())
    }

    /// The instant that a message means by a local time. `None` if `text` is not a local time, or no zone is set.
    pub fn instant(&self, text: &str) -> Result<Option<Timestamp>, String> {
        let (Some((zone, _)), Some((local, None))) = (&self.zones, parse(text)) else { return Ok(None) };
        let offset = zone.offset_of(local, self.ambiguous).map_err(with_advice)?;
        offset.to_timestamp(local).map(Some).map_err(|_| out_of_range(text))
    }

    /// What to write for `text` to a timestamp column, which stores either instants or local times. `None` leaves the
    /// text as it is. Two keys must never get the same text.
    pub fn for_column(
        &self,
        text: &str,
        stores_instants: bool,
        is_key: bool,
    ) -> Result<Option<String>, String> {
        let (Some((messages, columns)), Some((written, offset))) = (&self.zones, parse(text)) else {
            return Ok(None);
        };
        let as_key = |error| format!("{error}, so as a key it could share a row with another key");
        let offset = match offset {
            Some(_) if stores_instants => return Ok(None),
            Some(offset) => offset,
            None if !stores_instants && messages == columns => return Ok(None),
            None if is_key => messages.offset_of(written, Ambiguous::Hold).map_err(as_key)?,
            None => messages.offset_of(written, self.ambiguous).map_err(with_advice)?,
        };
        // The last day of the year 9999 is a common value, and is beyond jiff's last instant.
        let nearest = if written.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
        let instant = offset.to_timestamp(written).unwrap_or(nearest);
        let wanted = if stores_instants { Offset::UTC } else { columns.0.to_offset(instant) };
        let shift = SignedDuration::from_secs((wanted.seconds() - offset.seconds()).into());
        let stored = written.checked_add(shift).map_err(|_| out_of_range(text))?;
        if is_key && !stores_instants {
            columns.offset_of(stored, Ambiguous::Hold).map_err(as_key)?;
        }
        Ok(Some(stored.to_string()))
    }
}

/// A date and time with its offset, if it has one. `None` for all else, such as `infinity`, a date with zeros or a
/// leap second. A column has its own rules for those.
pub(crate) fn parse(text: &str) -> Option<(DateTime, Option<Offset>)> {
    let text = text.trim().replacen('/', "-", 2);
    let pieces = Pieces::parse(&text).ok().filter(|_| !text.contains(":60"))?;
    let offset = pieces.to_numeric_offset();
    let written = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    (offset.is_some() || pieces.time_zone_annotation().is_none()).then_some((written, offset))
}

fn with_advice(error: String) -> String {
    format!("{error}; set `source.ambiguous_times` to `earlier` or `later`")
}

fn out_of_range(text: &str) -> String {
    format!("{} is out of range", quote(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zones(messages: &str, columns: &str, ambiguous: Ambiguous) -> Zones {
        Zones::new(messages.parse().ok(), columns.parse().ok(), ambiguous)
    }

    #[test]
    fn a_zone_has_one_name_however_it_is_written() {
        for (text, name) in [
            (" europe/berlin", "Europe/Berlin"),
            ("utc", "UTC"),
            ("Z", "UTC"),
            ("+00:00", "UTC"),
            ("GMT+8", "+08:00"),
            ("+0545", "+05:45"),
            ("UTC-03:30", "-03:30"),
        ] {
            assert_eq!(text.parse::<Zone>().unwrap().to_string(), name);
        }
        for text in ["", "Berlin", "8", "+", "+19", "+8:5", "+-1", "+éé", "../UTC", "Etc/Unknown"] {
            assert!(text.parse::<Zone>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_skipped_or_repeated_time_needs_a_choice() {
        for (text, error, earlier, later) in [
            ("2026-03-29 02:30:00", "doesn't exist", "2026-03-29T00:30:00Z", "2026-03-29T01:30:00Z"),
            ("2026-10-25 02:30:00", "happens twice", "2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"),
        ] {
            let instant = |ambiguous| zones("Europe/Berlin", "", ambiguous).instant(text);
            assert!(instant(Ambiguous::Hold).unwrap_err().contains(error));
            assert_eq!(instant(Ambiguous::Earlier), Ok(earlier.parse().ok()));
            assert_eq!(instant(Ambiguous::Later), Ok(later.parse().ok()));
        }
    }

    #[test]
    fn each_kind_of_time_is_converted_for_each_kind_of_column() {
        let berlin = "Europe/Berlin";
        for (messages, columns, text, stores_instants, stored) in [
            ("", "", "2026-07-01 12:00:00", true, None),
            (berlin, "", "2026-07-01 12:00:00.5", true, Some("2026-07-01T10:00:00.5")),
            (berlin, "", "2026/01/01 12:00", false, Some("2026-01-01T11:00:00")),
            (berlin, "", "2090-07-01 12:00:00", true, Some("2090-07-01T10:00:00")),
            (berlin, "", "9999-12-31 23:59:59", true, Some("9999-12-31T22:59:59")),
            (berlin, "", "2026-07-01T12:00:00+08:00", true, None),
            (berlin, "+08:00", "2026-07-01 12:00:00", false, Some("2026-07-01T18:00:00")),
            ("", berlin, "2026-07-01T10:00:00Z", false, Some("2026-07-01T12:00:00")),
            ("", berlin, "2026-03-29 02:30:00", false, None),
            ("", berlin, "2026-07-01 12:00:00", true, Some("2026-07-01T10:00:00")),
            (berlin, "", "0000-00-00 00:00:00", false, None),
            (berlin, "", "infinity", true, None),
        ] {
            let converted =
                zones(messages, columns, Ambiguous::Hold).for_column(text, stores_instants, false);
            assert_eq!(converted.unwrap().as_deref(), stored, "{text} from {messages} to {columns}");
        }
    }

    #[test]
    fn two_keys_never_become_one() {
        let zones = zones("", "Europe/Berlin", Ambiguous::Earlier);
        assert!(zones.for_column("2026-10-25T00:30:00Z", false, true).unwrap_err().contains("as a key"));
        assert!(zones.for_column("2026-03-29 02:30:00", true, true).unwrap_err().contains("as a key"));
        assert!(zones.for_column("2026-10-25T00:30:00Z", false, false).is_ok());
    }
}
