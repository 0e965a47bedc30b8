//! `source.position`: where a captured row stands in its database's log.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;

use crate::LogId;

/// The place of a snapshot that names none. No change is known to be after it.
pub const UNPLACED: [i64; 3] = [i64::MAX; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    pub capture: Capture,
    /// Most significant first: a binary log's file, byte and row, or an LSN and zeros.
    pub place: [i64; 3],
    /// Milliseconds since 1970, by the source database's clock.
    pub time: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    /// Read from `log`. Where transactions are numbered, that order holds on every replica, whatever its files.
    Change { log: LogId, transaction: i64 },
    /// Read from the table, with every change before its place and none after. It names no log.
    Snapshot,
    /// The same, but a transaction that was open then may still bring changes from before its place.
    LooseSnapshot,
}

impl SourcePosition {
    /// `None` where only the times at which the connector sent the two can tell.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        use Capture::{Change, LooseSnapshot};
        if let (Change { log, transaction }, Change { log: their_log, transaction: theirs }) =
            (self.capture, other.capture)
        {
            return match log == their_log {
                true => Some((transaction, self.place).cmp(&(theirs, other.place))),
                false => Some(self.time.cmp(&other.time)).filter(|order| order.is_ne()),
            };
        }
        // A snapshot may be of another server, so its place counts only while the clock doesn't object.
        // MySQL stamps a change with a whole second.
        let by_time = self.time.div_euclid(1_000).cmp(&other.time.div_euclid(1_000));
        let rank = |position: &Self| (position.place, matches!(position.capture, Change { .. }));
        match (rank(self).cmp(&rank(other)), self.capture, other.capture) {
            (Equal, ..) => (self.place != UNPLACED || self == other).then_some(Equal),
            (Greater, LooseSnapshot, _) | (Less, _, LooseSnapshot) => None,
            (by_place, ..) => (by_time != by_place.reverse()).then_some(by_place),
        }
    }

    /// A letter, and numbers.
    pub(crate) fn encode(&self) -> String {
        let Self { capture, place: [a, b, c], time } = self;
        match capture {
            Capture::Change { log, transaction } => format!("c{a} {b} {c} {time} {} {transaction}", log.0),
            Capture::Snapshot => format!("r{a} {b} {c} {time}"),
            Capture::LooseSnapshot => format!("l{a} {b} {c} {time}"),
        }
    }

    pub(crate) fn decode(letter: &str, numbers: &[i64]) -> Option<Self> {
        let (&[a, b, c, time], rest) = numbers.split_first_chunk()?;
        let capture = match (letter, rest) {
            ("c", &[log, transaction]) => Capture::Change { log: LogId(log), transaction },
            ("r", []) => Capture::Snapshot,
            ("l", []) => Capture::LooseSnapshot,
            _ => return None,
        };
        Some(Self { capture, place: [a, b, c], time })
    }
}

impl fmt::Display for SourcePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            UNPLACED => f.write_str("snapshot"),
            [lsn, 0, 0] => write!(f, "{lsn}"),
            [a, b, c] => write!(f, "{a}.{b}.{c}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Version;
    use crate::version::Part;

    fn change(log: i64, transaction: i64, file: i64, time: i64) -> SourcePosition {
        at(Capture::Change { log: LogId(log), transaction }, file, time)
    }

    fn at(capture: Capture, file: i64, time: i64) -> SourcePosition {
        SourcePosition { capture, place: [file, 4, 0], time }
    }

    #[test]
    fn each_pair_has_one_order_from_either_side() {
        let (exact, loose) = (Capture::Snapshot, Capture::LooseSnapshot);
        let unplaced = |time| SourcePosition { capture: loose, place: UNPLACED, time };
        for (case, a, b, expected) in [
            ("one log ignores clocks", change(1, 0, 9, 5_000), change(1, 0, 10, 0), Some(Less)),
            ("another replica's files", change(1, 7, 900, 0), change(1, 8, 3, 0), Some(Less)),
            ("a failover", change(1, 0, 900, 1_000), change(2, 0, 3, 2_000), Some(Less)),
            ("a failover in one instant", change(1, 0, 900, 1_000), change(2, 0, 3, 1_000), None),
            ("the first change", at(exact, 3, 1_300), change(1, 0, 3, 1_000), Some(Less)),
            ("a second snapshot", change(1, 0, 3, 1_000), at(exact, 4, 9_000), Some(Less)),
            ("a snapshot again", at(exact, 3, 1_000), at(exact, 3, 9_000), Some(Equal)),
            ("a snapshot of another server", change(1, 0, 900, 1_000), at(exact, 3, 9_000), None),
            ("a transaction that was open", change(1, 0, 2, 1_000), at(loose, 3, 9_000), None),
            ("a change after that", at(loose, 3, 1_000), change(1, 0, 4, 9_000), Some(Less)),
            ("no place", change(1, 0, 2, 1_000), unplaced(9_000), None),
            ("two with none", unplaced(1_000), unplaced(9_000), None),
            ("one of those again", unplaced(1_000), unplaced(1_000), Some(Equal)),
        ] {
            assert_eq!((a.compare(&b), b.compare(&a)), (expected, expected.map(Ordering::reverse)), "{case}");
        }
    }

    #[test]
    fn the_stored_encoding_never_changes() {
        let positions = [change(-2, 7, 3, 9), at(Capture::Snapshot, 3, 9), at(Capture::LooseSnapshot, 3, 9)];
        let version = Version::from_iter(positions.map(|position| Part::Source(position.into())));
        assert_eq!(version.encode(), b"c3 4 0 9 -2 7\xffr3 4 0 9\xffl3 4 0 9");
        assert_eq!(Version::decode(&version.encode()), Some(version));
    }
}
