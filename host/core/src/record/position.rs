//! `source.position`: the position of a captured change in its database's log.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;

use crate::LogId;

/// The coordinates of a snapshot that has no position. No change is known to be after such a snapshot.
pub const NO_COORDINATES: [i64; 3] = [i64::MAX; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    pub capture: Capture,
    /// A binary log's file number, byte offset and row number, or an LSN and two zeros.
    pub coordinates: [i64; 3],
    /// Milliseconds since 1970, by the source database's clock.
    pub time: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    /// A change that was read from `log`. `transaction` is its GTID sequence number, or zero. That number gives the
    /// same order on every replica, although the replicas' files differ.
    Change { log: LogId, transaction: i64 },
    /// A change that was read from PostgreSQL's `log`. Its transaction `txid` committed after the LSN
    /// `previous_commit`. The change's own LSN does not give the commit order, because an insert is logged first and
    /// may then wait for another transaction's delete.
    Committed { log: LogId, txid: i64, previous_commit: i64 },
    /// A row that was read from the table. It includes every change before its coordinates, and no change after them.
    Snapshot,
    /// Like `Snapshot`, but a transaction that was open at the time may still bring changes with lower coordinates.
    LooseSnapshot,
}

impl SourcePosition {
    /// `None` if the two positions are not enough to decide the order.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self.log(), other.log()) {
            (Some(log), Some(other_log)) if log == other_log => self.compare_in_one_log(other),
            (Some(_), Some(_)) => self.compare_times(other),
            _ => self.compare_with_snapshot(other),
        }
    }

    /// `None` for a snapshot.
    pub(crate) fn log(&self) -> Option<LogId> {
        match self.capture {
            Capture::Change { log, .. } | Capture::Committed { log, .. } => Some(log),
            Capture::Snapshot | Capture::LooseSnapshot => None,
        }
    }

    /// The GTID sequence number, or zero.
    fn transaction(&self) -> i64 {
        if let Capture::Change { transaction, .. } = self.capture { transaction } else { 0 }
    }

    /// From MariaDB 11.4, events in a transaction have no end position, so connectors compute a negative byte offset.
    pub fn lacks_byte(&self) -> bool {
        self.coordinates[1] < 0
    }

    /// Whether two changes in one log have coordinates that say nothing about their order.
    pub(crate) fn is_unordered_with(&self, other: &Self) -> bool {
        let is_same_file = self.coordinates[0] == other.coordinates[0];
        // A transaction is never split between files, so a transaction with two files was read from two replicas.
        let is_from_two_replicas = self.transaction() != 0 && !is_same_file;
        self.transaction() == other.transaction()
            && (is_from_two_replicas || is_same_file && (self.lacks_byte() || other.lacks_byte()))
    }

    /// Whether two changes in one log differ at most in their row numbers.
    pub(crate) fn shares_event_with(&self, other: &Self) -> bool {
        self.transaction() == other.transaction() && self.coordinates[..2] == other.coordinates[..2]
    }

    fn compare_in_one_log(&self, other: &Self) -> Option<Ordering> {
        use Capture::Committed;
        let by_coordinates =
            (self.transaction(), self.coordinates).cmp(&(other.transaction(), other.coordinates));
        let by_commit = self.earliest_commit().cmp(&other.earliest_commit()).then(by_coordinates);
        match (self.capture, other.capture) {
            _ if self.is_unordered_with(other) => (self == other).then_some(Equal),
            _ if by_coordinates == Equal => Some(Equal),
            // A restarted connector may report a different previous commit in the middle of a transaction.
            (Committed { txid, .. }, Committed { txid: other_txid, .. })
                if (txid, self.time) == (other_txid, other.time) =>
            {
                Some(by_coordinates)
            }
            (Committed { .. }, Committed { .. }) => Some(by_commit),
            // One position has no previous commit, as in store format 1. PostgreSQL's time is the commit time.
            (Committed { .. }, _) | (_, Committed { .. }) if by_commit != by_coordinates => {
                self.compare_times(other)
            }
            _ => Some(by_coordinates),
        }
    }

    /// A lower bound for the LSN of the transaction's commit. The next transaction to commit has a higher bound.
    fn earliest_commit(&self) -> i64 {
        match self.capture {
            Capture::Committed { previous_commit, .. } => previous_commit.max(self.coordinates[0]),
            _ => self.coordinates[0],
        }
    }

    fn compare_times(&self, other: &Self) -> Option<Ordering> {
        Some(self.time.cmp(&other.time)).filter(|order| order.is_ne())
    }

    /// A snapshot may be from another server, so its coordinates count only if the times don't give the opposite order.
    fn compare_with_snapshot(&self, other: &Self) -> Option<Ordering> {
        // MySQL gives the time of a change in whole seconds.
        let by_time = self.time.div_euclid(1_000).cmp(&other.time.div_euclid(1_000));
        let rank = |position: &Self| (position.coordinates, position.log().is_some());
        match (rank(self).cmp(&rank(other)), self.capture, other.capture) {
            (Equal, ..) => (self.coordinates != NO_COORDINATES || self == other).then_some(Equal),
            _ if (self.lacks_byte() || other.lacks_byte()) && self.coordinates[0] == other.coordinates[0] => {
                None
            }
            (Greater, Capture::LooseSnapshot, _) | (Less, _, Capture::LooseSnapshot) => None,
            (by_coordinates, ..) => (by_time != by_coordinates.reverse()).then_some(by_coordinates),
        }
    }

    /// The position without the fields that only help to order it. All deliveries of a change have the same identity.
    pub(crate) fn identity(&self) -> Self {
        match self.capture {
            Capture::Committed { log, .. } => {
                Self { capture: Capture::Change { log, transaction: 0 }, ..*self }
            }
            _ => *self,
        }
    }

    /// The stored encoding: a letter for the kind of capture, followed by numbers.
    pub(crate) fn encode(&self) -> String {
        let Self { capture, coordinates: [a, b, c], time } = self;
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
        Some(Self { capture, coordinates: [a, b, c], time })
    }
}

impl fmt::Display for SourcePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.coordinates {
            NO_COORDINATES => f.write_str("snapshot"),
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
        SourcePosition { capture, coordinates: [file, 4, 0], time }
    }

    #[test]
    fn each_pair_has_one_order_from_either_side() {
        let exact = Capture::Snapshot;
        let loose = Capture::LooseSnapshot;
        let position = |time| SourcePosition { capture: loose, coordinates: NO_COORDINATES, time };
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
            ("no coordinates", change(1, 0, 2, 1_000), position(9_000), None),
            ("two with none", position(1_000), position(9_000), None),
            ("one of those again", position(1_000), position(1_000), Some(Equal)),
        ] {
            assert_eq!((a.compare(&b), b.compare(&a)), (expected, expected.map(Ordering::reverse)), "{case}");
        }
    }

    fn committed(txid: i64, previous_commit: i64, lsn: i64, time: i64) -> SourcePosition {
        let capture = Capture::Committed { log: LogId(1), txid, previous_commit };
        SourcePosition { capture, coordinates: [lsn, 0, 0], time }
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
    fn a_negative_byte_offset_gives_no_order_but_files_and_gtids_do() {
        let position = |transaction, file, byte| SourcePosition {
            coordinates: [file, byte, 0],
            ..change(1, transaction, 0, 0)
        };
        for (case, a, b, expected) in [
            ("one file", position(0, 3, -50), position(0, 3, -41), None),
            ("one transaction", position(7, 3, -50), position(7, 3, -41), None),
            ("two transactions", position(7, 3, -41), position(8, 3, -50), Some(Less)),
            ("two files", position(0, 3, -41), position(0, 4, -50), Some(Less)),
            ("one transaction on two replicas", position(7, 3, 40), position(7, 9, 10), None),
            ("a snapshot in that file", at(Capture::Snapshot, 3, 0), position(7, 3, -50), None),
        ] {
            assert_eq!((a.compare(&b), b.compare(&a)), (expected, expected.map(Ordering::reverse)), "{case}");
        }
    }

    #[test]
    fn a_commit_is_stored_whole_and_keeps_its_identity_from_format_1() {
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
