//! Data types: which values a field may have, or a column can store, in terms that all formats and databases share.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DataType {
    Boolean,
    /// `bits` includes the sign.
    Integer {
        bits: u8,
        is_unsigned: bool,
    },
    /// Some schemas give only the scale.
    Decimal {
        precision: Option<u32>,
        scale: u32,
    },
    /// A 64-bit integer, or an exact number of up to 15 significant digits.
    ShortNumber,
    /// An exact number of any size.
    Number,
    Float32,
    Float64,
    /// `length` counts characters.
    Text {
        length: Option<u32>,
    },
    Bytes {
        length: Option<u32>,
    },
    /// Exactly `length` bytes, from a producer that leaves out the zeros at their end.
    PaddedBytes {
        length: u32,
    },
    Json,
    Uuid,
    Date,
    /// `precision` is the number of fractional digits of a second.
    Time {
        precision: u8,
        has_zone: bool,
    },
    Timestamp {
        precision: u8,
        has_zone: bool,
    },
    /// A duration, which a record has in microseconds.
    Interval,
}

impl DataType {
    pub const INT64: Self = Self::signed(64);
    pub const TEXT: Self = Self::Text { length: None };
    pub const BYTES: Self = Self::Bytes { length: None };
    pub const TIME: Self = Self::Time { precision: 6, has_zone: false };
    pub const INSTANT: Self = Self::Timestamp { precision: 6, has_zone: true };

    pub const fn signed(bits: u8) -> Self {
        Self::Integer { bits, is_unsigned: false }
    }

    pub const fn unsigned(bits: u8) -> Self {
        Self::Integer { bits, is_unsigned: true }
    }

    /// A decimal as a schema declares it. A negative scale counts zeros before the point.
    pub fn decimal(precision: Option<i64>, scale: i64) -> Self {
        let digits = |count: i64| u16::try_from(count).ok().map(u32::from);
        let Some(decimals) = digits(scale.max(0)) else { return Self::Number };
        let precision = precision.filter(|precision| *precision > 0);
        let precision = precision.and_then(|precision| digits(precision.saturating_sub(scale.min(0))));
        Self::Decimal { precision: precision.map(|precision| precision.max(decimals)), scale: decimals }
    }

    /// The type of a value of which only the logical type is known.
    pub fn of_logical(logical: &str) -> Option<Self> {
        Some(match logical {
            "bits" => Self::unsigned(64),
            "bytes" => Self::BYTES,
            "date" => Self::Date,
            "decimal" => Self::Number,
            "enum" | "set" => Self::TEXT,
            "interval" => Self::Interval,
            "json" => Self::Json,
            "time" => Self::TIME,
            "timestamp" => Self::INSTANT,
            "uuid" => Self::Uuid,
            "year" => Self::signed(16),
            _ => return None,
        })
    }
}

/// Reads a type as SQL writes it: `bigint unsigned`, `varchar(40)`, `numeric(10,2)` or `timestamp(3) with time zone`.
/// It knows the names that MySQL and PostgreSQL use. A time with no precision has whole seconds.
impl FromStr for DataType {
    type Err = UnknownType;

    fn from_str(text: &str) -> Result<Self, UnknownType> {
        let text = text.to_ascii_lowercase();
        let (head, rest) = text.split_once('(').unwrap_or((&text, ")"));
        let (sizes, tail) = rest.split_once(')').ok_or(UnknownType)?;
        let sizes = sizes.split(',').filter(|size| !size.is_empty()).map(|size| size.trim().parse());
        let sizes: Vec<u32> = sizes.collect::<Result<_, _>>().map_err(|_| UnknownType)?;
        let length = sizes.first().copied();
        let words = Vec::from_iter(head.split_whitespace().chain(tail.split_whitespace()));
        let integer = |bits| Self::Integer { bits, is_unsigned: words.contains(&"unsigned") };
        let precision = length.unwrap_or(0).min(9) as u8;
        let has_zone = words.contains(&"with");
        Ok(match (words.first().copied().unwrap_or_default(), &sizes[..]) {
            _ if text.ends_with(']') => return Err(UnknownType),
            ("boolean" | "bool", _) => Self::Boolean,
            ("tinyint", _) => integer(8),
            ("smallint", _) => integer(16),
            ("mediumint", _) => integer(24),
            ("int" | "integer", _) => integer(32),
            ("bigint", _) => integer(64),
            ("decimal" | "numeric", []) => Self::Number,
            ("decimal" | "numeric", [precision]) => Self::decimal(Some((*precision).into()), 0),
            ("decimal" | "numeric", [precision, scale]) => {
                Self::decimal(Some((*precision).into()), (*scale).into())
            }
            ("float" | "real", _) => Self::Float32,
            ("double", _) => Self::Float64,
            ("char" | "character" | "varchar", _) => Self::Text { length },
            ("text" | "tinytext" | "mediumtext" | "longtext", _) => Self::TEXT,
            ("binary" | "varbinary", _) => Self::Bytes { length },
            ("bytea" | "blob" | "tinyblob" | "mediumblob" | "longblob", _) => Self::BYTES,
            ("json" | "jsonb", _) => Self::Json,
            ("uuid", _) => Self::Uuid,
            ("date", _) => Self::Date,
            ("time", _) => Self::Time { precision, has_zone },
            ("datetime" | "timestamp", _) => Self::Timestamp { precision, has_zone },
            ("timestamptz", _) => Self::Timestamp { precision, has_zone: true },
            ("interval", _) => Self::Interval,
            _ => return Err(UnknownType),
        })
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not a type such as `bigint`, `decimal(10,2)`, `varchar(40)` or `timestamp(6)`")]
pub struct UnknownType;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_with_its_sizes() {
        for (text, expected) in [
            ("INT(10) UNSIGNED", Some(DataType::unsigned(32))),
            ("character varying(40)", Some(DataType::Text { length: Some(40) })),
            ("decimal(10, 2)", Some(DataType::Decimal { precision: Some(10), scale: 2 })),
            ("timestamp(3) with time zone", Some(DataType::Timestamp { precision: 3, has_zone: true })),
            ("time(6) without time zone", Some(DataType::TIME)),
            ("character varying(4)[]", None),
            ("enum('a')", None),
            ("numeric(5,-2)", None),
            ("", None),
        ] {
            assert_eq!(text.parse().ok(), expected, "{text}");
        }
    }

    #[test]
    fn a_negative_scale_adds_whole_digits() {
        assert_eq!(DataType::decimal(Some(5), -2), DataType::Decimal { precision: Some(7), scale: 0 });
        assert_eq!(DataType::decimal(Some(5), i64::MAX), DataType::Number);
    }
}
