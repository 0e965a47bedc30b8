//! Versions, and how two of them compare.

use std::cmp::Ordering;
use std::fmt;

use jiff::Timestamp;
use smallvec::SmallVec;

use crate::LogId;
use crate::record::key::SEPARATOR;
use crate::record::position::SourcePosition;

/// A record's position in a Kafka partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub log: LogId,
    /// The offset, the record's index in its message, and zero.
    pub coordinates: [i64; 3],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Integer(i128),
    Timestamp(Timestamp),
    Text(String),
    Position(Position),
    Source(Box<SourcePosition>),
}

/// A tuple of parts. The empty version is the lowest. A key has it if it was deleted before it had a version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version(pub SmallVec<[Part; 1]>);

impl FromIterator<Part> for Version {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        Self(parts.into_iter().collect())
    }
}

impl Version {
    /// `None` if the order depends on two positions that can't be compared.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        for pair in self.0.iter().zip(&other.0) {
            let order = match pair {
                (Part::Integer(a), Part::Integer(b)) => a.cmp(b),
                (Part::Timestamp(a), Part::Timestamp(b)) => a.cmp(b),
                (Part::Text(a), Part::Text(b)) => a.cmp(b),
                (Part::Position(a), Part::Position(b)) if a.log == b.log => a.coordinates.cmp(&b.coordinates),
                (Part::Source(a), Part::Source(b)) => a.compare(b)?,
                _ => return None,
            };
            if order.is_ne() {
                return Some(order);
            }
        }
        Some(self.0.len().cmp(&other.0.len()))
    }

    /// The parts as canonical text, for plugins and people.
    pub fn parts(&self) -> Vec<String> {
        let text = |part: &Part| match part {
            Part::Integer(number) => number.to_string(),
            Part::Timestamp(instant) => instant.to_string(),
            Part::Text(text) => text.clone(),
            Part::Position(Position { coordinates: [first, 0, 0], .. }) => first.to_string(),
            Part::Position(Position { coordinates: [a, b, c], .. }) => format!("{a}.{b}.{c}"),
            Part::Source(position) => position.to_string(),
        };
        self.0.iter().map(text).collect()
    }

    /// The stored encoding. Each part is a letter followed by text, so that a person can read a guard row.
    pub fn encode(&self) -> Vec<u8> {
        self.encode_with(SourcePosition::encode)
    }

    /// The encoding from which receipts and tokens are made. It is the same for every delivery of a record, and
    /// in every release.
    pub(crate) fn identity(&self) -> Vec<u8> {
        self.encode_with(|position| position.identity().encode())
    }

    pub(crate) fn source_position(&self) -> Option<&SourcePosition> {
        self.0
            .iter()
            .find_map(|part| if let Part::Source(position) = part { Some(&**position) } else { None })
    }

    /// The two source positions, if they decide the order because all parts before them are equal.
    pub(crate) fn deciding_positions<'a>(
        &'a self,
        other: &'a Self,
    ) -> Option<(&'a SourcePosition, &'a SourcePosition)> {
        match self.0.iter().zip(&other.0).find(|(a, b)| matches!(a, Part::Source(_)) || a != b)? {
            (Part::Source(a), Part::Source(b)) => Some((a, b)),
            _ => None,
        }
    }

    fn encode_with(&self, encode_source: impl Fn(&SourcePosition) -> String) -> Vec<u8> {
        let text = |part: &Part| match part {
            Part::Integer(number) => format!("i{number}"),
            Part::Timestamp(instant) => format!("t{}", instant.as_nanosecond()),
            Part::Text(text) => format!("s{text}"),
            Part::Position(Position { log, coordinates: [a, b, c] }) => format!("p{} {a} {b} {c}", log.0),
            Part::Source(position) => encode_source(position),
        };
        let joined = self
            .0
            .iter()
            .map(|part| text(part).into_bytes())
            .reduce(|all, next| [all, next].join(&SEPARATOR));
        joined.unwrap_or_default()
    }

    /// The inverse of [`Version::encode`].
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let part = |bytes| match std::str::from_utf8(bytes).ok()?.split_at_checked(1)? {
            ("i", number) => number.parse().ok().map(Part::Integer),
            ("t", nanoseconds) => {
                Timestamp::from_nanosecond(nanoseconds.parse().ok()?).ok().map(Part::Timestamp)
            }
            ("s", text) => Some(Part::Text(text.to_owned())),
            (letter, numbers) => {
                let numbers: Vec<i64> = numbers.split(' ').map(str::parse).collect::<Result<_, _>>().ok()?;
                match (letter, &numbers[..]) {
                    ("p", &[log, a, b, c]) => {
                        Some(Part::Position(Position { log: LogId(log), coordinates: [a, b, c] }))
                    }
                    _ => {
                        SourcePosition::decode(letter, &numbers).map(|position| Part::Source(position.into()))
                    }
                }
            }
        };
        if bytes.is_empty() {
            return Some(Self::default());
        }
        bytes.split(|&byte| byte == SEPARATOR).map(part).collect::<Option<_>>().map(Self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn position(log: i64, offset: i64) -> Part {
        Part::Position(Position { log: LogId(log), coordinates: [offset, 0, 0] })
    }

    #[test]
    fn positions_decide_only_within_one_log() {
        let compare = |a: [Part; 2], b: [Part; 2]| Version::from_iter(a).compare(&Version::from_iter(b));
        let one = || Part::Integer(1);
        let two = || Part::Integer(2);
        assert_eq!(compare([one(), position(1, 9)], [one(), position(1, 10)]), Some(Ordering::Less));
        assert_eq!(compare([one(), position(1, 9)], [one(), position(2, 10)]), None);
        assert_eq!(compare([two(), position(1, 9)], [one(), position(2, 10)]), Some(Ordering::Greater));
    }

    #[test]
    fn the_stored_encoding_never_changes() {
        let instant = Part::Timestamp("1970-01-01T00:00:01Z".parse().unwrap());
        let version =
            Version::from_iter([Part::Integer(-5), instant, Part::Text("b c".into()), position(-2, 900)]);
        assert_eq!(version.encode(), b"i-5\xfft1000000000\xffsb c\xffp-2 900 0 0");
    }

    fn part() -> impl Strategy<Value = Part> {
        prop_oneof![
            any::<i128>().prop_map(Part::Integer),
            any::<i64>().prop_map(|nanos| Part::Timestamp(Timestamp::from_nanosecond(nanos.into()).unwrap())),
            ".*".prop_map(Part::Text),
            any::<(i64, i64)>().prop_map(|(log, offset)| position(log, offset)),
        ]
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn any_version_round_trips(parts in prop::collection::vec(part(), 0..4)) {
            let version = Version::from_iter(parts);
            prop_assert_eq!(Version::decode(&version.encode()), Some(version));
        }

        #[test]
        fn integers_compare_as_tuples(a in any::<[i8; 2]>(), b in any::<[i8; 2]>()) {
            let version = |parts: [i8; 2]| Version::from_iter(parts.map(|part| Part::Integer(part.into())));
            prop_assert_eq!(version(a).compare(&version(b)), Some(a.cmp(&b)));
        }
    }
}
