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
    /// Read from PostgreSQL's `log`, in the transaction `txid`, which committed after the LSN `previous_commit`.
    /// A change's own LSN is not commit order: an insert is logged first, and then waits for a rival's delete.
    Committed { log: LogId, txid: i64, previous_commit: i64 },
    /// Read from the table, with every change before its place and none after. It names no log.
    Snapshot,
    /// The same, but a transaction that was open then may still bring changes from before its place.
    LooseSnapshot,
}

impl SourcePosition {
    /// `None` where the two positions alone can't tell.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self.log(), other.log()) {
            (Some(log), Some(theirs)) if log == theirs => self.compare_in_one_log(other),
            (Some(_), Some(_)) => self.compare_times(other),
            _ => self.compare_with_snapshot(other),
        }
    }

    /// A snapshot has none.
    pub(crate) fn log(&self) -> Option<LogId> {
        match self.capture {
            Capture::Change { log, .. } | Capture::Committed { log, .. } => Some(log),
            Capture::Snapshot | Capture::LooseSnapshot => None,
        }
    }

    /// Its number by GTID, or zero.
    fn transaction(&self) -> i64 {
        if let Capture::Change { transaction, .. } = self.capture { transaction } else { 0 }
    }

    /// From MariaDB 11.4, events in a transaction have no end position, and connectors compute a negative one.
    pub fn lacks_byte(&self) -> bool {
        self.place[1] < 0
    }

    /// Whether two changes in one log have places that say nothing of their order.
    pub(crate) fn is_unplaced_beside(&self, other: &Self) -> bool {
        let is_same_file = self.place[0] == other.place[0];
        // A transaction is never split between files, so one that has two was read from two replicas.
        let is_from_two_replicas = self.transaction() != 0 && !is_same_file;
        self.transaction() == other.transaction()
            && (is_from_two_replicas || is_same_file && (self.lacks_byte() || other.lacks_byte()))
    }

    /// Whether two changes in one log differ at most in their row numbers.
    pub(crate) fn shares_event_with(&self, other: &Self) -> bool {
        self.transaction() == other.transaction() && self.place[..2] == other.place[..2]
    }

    fn compare_in_one_log(&self, other: &Self) -> Option<Ordering> {
        use Capture::Committed;
        let by_place = (self.transaction(), self.place).cmp(&(other.transaction(), other.place));
        let by_commit = self.earliest_commit().cmp(&other.earliest_commit()).then(by_place);
        match (self.capture, other.capture) {
            _ if self.is_unplaced_beside(other) => (self == other).then_some(Equal),
            _ if by_place == Equal => Some(Equal),
            // A restarted connector may name another previous commit in the middle of a transaction.
            (Committed { txid, .. }, Committed { txid: theirs, .. })
                if (txid, self.time) == (theirs, other.time) =>
            {
                Some(by_place)
            }
            (Committed { .. }, Committed { .. }) => Some(by_commit),
            // One of the two names no previous commit, as in format 1. PostgreSQL's time is that of the commit.
            (Committed { .. }, _) | (_, Committed { .. }) if by_commit != by_place => {
                self.compare_times(other)
            }
            _ => Some(by_place),
        }
    }

    /// An LSN that its transaction's commit is after. For the next transaction to commit, that is after this commit.
    fn earliest_commit(&self) -> i64 {
        match self.capture {
            Capture::Committed { previous_commit, .. } => previous_commit.max(self.place[0]),
            _ => self.place[0],
        }
    }

    fn compare_times(&self, other: &Self) -> Option<Ordering> {
        Some(self.time.cmp(&other.time)).filter(|order| order.is_ne())
    }

    /// A snapshot may be of another server, so its place counts only while the clock doesn't object.
    fn compare_with_snapshot(&self, other: &Self) -> Option<Ordering> {
        // MySQL stamps a change with a whole second.
        let by_time = self.time.div_euclid(1_000).cmp(&other.time.div_euclid(1_000));
        let rank = |position: &Self| (position.place, position.log().is_some());
        match (rank(self).cmp(&rank(other)), self.capture, other.capture) {
            (Equal, ..) => (self.place != UNPLACED || self == other).then_some(Equal),
            _ if (self.lacks_byte() || other.lacks_byte()) && self.place[0] == other.place[0] => None,
            (Greater, Capture::LooseSnapshot, _) | (Less, _, Capture::LooseSnapshot) => None,
            (by_place, ..) => (by_time != by_place.reverse()).then_some(by_place),
        }
    }

    /// The position without what only orders it. Two deliveries of one change have the same.
    pub(crate) fn identity(&self) -> Self {
        match self.capture {
            Capture::Committed { log, .. } => {
                Self { capture: Capture::Change { log, transaction: 0 }, ..*self }
            }
            _ => *self,
        }
    }

    /// A letter, and numbers.
    pub(crate) fn encode(&self) -> String {
        let Self { capture, place: [a, b, c], time } = self;
        match capture {
            Capture::Change { log, transaction } => format!("c{a} {b} {c} {time} {} {transaction}", log.0),
            Capture::Committed { log, txid, previous_commit } => {
                format!("w{a} {b} {c} {time} {} {txid} {previous_commit}", log.0)
            }
            Capture::Snapshot => format!("r{a} {b} {c} {time}"),
            Capture::LooseSnapshot => format!("l{a} {b} {c} {time}"),
        }
    }

    pub(crate) fn decode(letter: &str, numbers: &[i64]) -> Option<Self> {
        let (&[a, b, c, time], rest) = numbers.split_first_chunk()?;
        let capture = match (letter, rest) {
            ("c", &[log, transaction]) => Capture::Change { log: LogId(log), transaction },
            ("w", &[log, txid, previous_commit]) => {
                Capture::Committed { log: LogId(log), txid, previous_commit }
            }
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
    use crate::record::version::Part;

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

    fn committed(txid: i64, previous_commit: i64, lsn: i64, time: i64) -> SourcePosition {
        let capture = Capture::Committed { log: LogId(1), txid, previous_commit };
        SourcePosition { capture, place: [lsn, 0, 0], time }
    }

    #[test]
    fn postgresql_is_ordered_by_commit_and_still_compares_with_a_bare_lsn() {
        let delete = committed(7, 100, 300, 1_000);
        let insert_that_waited = committed(8, 400, 200, 1_001);
        for (case, a, b, expected) in [
            ("an insert that waited", delete, insert_that_waited, Some(Less)),
            ("one transaction", committed(7, 900, 250, 1_000), delete, Some(Less)),
            ("one change, sent again", committed(7, 90, 300, 1_000), delete, Some(Equal)),
            ("the same change in format 1", delete.identity(), delete, Some(Equal)),
            ("a later change", delete.identity(), committed(9, 500, 600, 900), Some(Less)),
            ("an earlier change", committed(6, 50, 60, 2_000), delete.identity(), Some(Less)),
            ("an insert that format 1 dropped", delete.identity(), insert_that_waited, Some(Less)),
            (
                "a delete before an insert in format 1",
                committed(7, 250, 150, 1_000),
                insert_that_waited.identity(),
                Some(Less),
            ),
            ("one millisecond", delete.identity(), committed(8, 400, 200, 1_000), None),
        ] {
            assert_eq!((a.compare(&b), b.compare(&a)), (expected, expected.map(Ordering::reverse)), "{case}");
        }
    }

    #[test]
    fn a_negative_byte_orders_nothing_but_files_and_gtids_still_do() {
        let unplaced = |transaction, file, byte| SourcePosition {
            place: [file, byte, 0],
            ..change(1, transaction, 0, 0)
        };
        for (case, a, b, expected) in [
            ("one file", unplaced(0, 3, -50), unplaced(0, 3, -41), None),
            ("one transaction", unplaced(7, 3, -50), unplaced(7, 3, -41), None),
            ("two transactions", unplaced(7, 3, -41), unplaced(8, 3, -50), Some(Less)),
            ("two files", unplaced(0, 3, -41), unplaced(0, 4, -50), Some(Less)),
            ("one transaction on two replicas", unplaced(7, 3, 40), unplaced(7, 9, 10), None),
            ("a snapshot in that file", at(Capture::Snapshot, 3, 0), unplaced(7, 3, -50), None),
        ] {
            assert_eq!((a.compare(&b), b.compare(&a)), (expected, expected.map(Ordering::reverse)), "{case}");
        }
    }

    #[test]
    fn a_commit_is_stored_whole_and_named_as_in_format_1() {
        let version = Version::from_iter([Part::Source(committed(7, 100, 300, 9).into())]);
        assert_eq!(version.encode(), b"w300 0 0 9 1 7 100");
        assert_eq!(version.identity(), b"c300 0 0 9 1 0");
        assert_eq!(Version::decode(&version.encode()), Some(version));
    }

    #[test]
    fn the_stored_encoding_never_changes() {
        let positions = [change(-2, 7, 3, 9), at(Capture::Snapshot, 3, 9), at(Capture::LooseSnapshot, 3, 9)];
        let version = Version::from_iter(positions.map(|position| Part::Source(position.into())));
        assert_eq!(version.encode(), b"c3 4 0 9 -2 7\xffr3 4 0 9\xffl3 4 0 9");
        assert_eq!(Version::decode(&version.encode()), Some(version));
    }
}
