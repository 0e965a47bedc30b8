//! How values are written. A field names its syntax with `#[serde(with = "One::<…>")]` or `"List::<…>"`, which gives
//! it both its parser and its JSON Schema.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

use bytesize::ByteSize;
use keylane_core::secret::has_credentials;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serializer, de};

use crate::time;

pub trait Syntax {
    type Value;

    /// The error must not quote `text`, which may be a secret.
    fn parse(text: &str) -> Result<Self::Value, String>;

    fn schema() -> Schema {
        json_schema!({ "type": "string" })
    }
}

/// One value, for a field of type `S::Value` or `Option<S::Value>`.
pub struct One<S>(PhantomData<S>);

/// A list of values, for a field of type `Vec<S::Value>`.
pub struct List<S>(PhantomData<S>);

struct Parsed<S: Syntax>(S::Value);

impl<'de, S: Syntax> Deserialize<'de> for Parsed<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        S::parse(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

impl<S: Syntax> One<S> {
    pub fn deserialize<'de, D: Deserializer<'de>, T: From<S::Value>>(deserializer: D) -> Result<T, D::Error> {
        Parsed::<S>::deserialize(deserializer).map(|Parsed(value)| value.into())
    }

    /// schemars calls this for the field's default. The schema gives defaults in its descriptions instead.
    pub fn serialize<T, W: Serializer>(_: &T, serializer: W) -> Result<W::Ok, W::Error> {
        serializer.serialize_none()
    }
}

impl<S: Syntax> List<S> {
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<S::Value>, D::Error> {
        Ok(Vec::<Parsed<S>>::deserialize(deserializer)?.into_iter().map(|Parsed(value)| value).collect())
    }

    pub fn serialize<T, W: Serializer>(default: &T, serializer: W) -> Result<W::Ok, W::Error> {
        One::<S>::serialize(default, serializer)
    }
}

impl<S: Syntax> JsonSchema for One<S> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        S::schema()
    }
}

impl<S: Syntax> JsonSchema for List<S> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "array", "items": S::schema() })
    }
}

/// One of several words, in any letter case. This is for another crate's enum: an enum of this crate can derive
/// `Deserialize` and `JsonSchema`.
pub trait Choice {
    type Value: Copy;

    fn choices() -> impl Iterator<Item = (&'static str, Self::Value)>;
}

impl<C: Choice> Syntax for C {
    type Value = <C as Choice>::Value;

    fn parse(text: &str) -> Result<Self::Value, String> {
        let chosen = C::choices().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
        chosen.map(|(_, value)| value).ok_or_else(|| format!("expected one of {}", words::<C>().join(", ")))
    }

    fn schema() -> Schema {
        json_schema!({ "enum": words::<C>() })
    }
}

fn words<C: Choice>() -> Vec<&'static str> {
    C::choices().map(|(word, _)| word).collect()
}

/// Any text, without the white space around it.
pub struct Text;

impl Syntax for Text {
    type Value = String;

    fn parse(text: &str) -> Result<String, String> {
        Ok(text.trim().to_owned())
    }
}

/// Refuses credentials in a value that keylane shows.
pub fn refuse_credentials(text: &str) -> Result<(), String> {
    match has_credentials(text) {
        true => Err("the value seems to have a password or a token, and it would be shown in the log".into()),
        false => Ok(()),
    }
}

/// Text that keylane shows. It is not empty, and has no control characters and no credentials.
pub struct Printable;

impl Syntax for Printable {
    type Value = String;

    fn parse(text: &str) -> Result<String, String> {
        match text.trim() {
            "" => Err("the value is empty".into()),
            text if text.contains(char::is_control) => Err("the value has a control character".into()),
            text => refuse_credentials(text).map(|()| text.to_owned()),
        }
    }
}

/// A name with the characters that Kafka allows in a topic's name.
pub struct Name<const MAX_LENGTH: usize>;

pub type TopicName = Name<249>;

impl<const MAX_LENGTH: usize> Syntax for Name<MAX_LENGTH> {
    type Value = String;

    fn parse(text: &str) -> Result<String, String> {
        let name = text.trim();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !(1..=MAX_LENGTH).contains(&name.len()) || !name.chars().all(is_allowed) {
            return Err(format!(
                "expected a name of 1 to {MAX_LENGTH} letters, digits, dots, dashes or underscores"
            ));
        }
        Ok(name.to_owned())
    }
}

/// A whole number from `MIN` to `MAX`. It may have underscores between its digits.
pub struct Integer<T, const MIN: u64, const MAX: u64>(PhantomData<T>);

impl<T: TryFrom<u64>, const MIN: u64, const MAX: u64> Syntax for Integer<T, MIN, MAX> {
    type Value = T;

    fn parse(text: &str) -> Result<T, String> {
        let number =
            text.trim().replace('_', "").parse::<u64>().ok().filter(|number| (MIN..=MAX).contains(number));
        number
            .and_then(|number| number.try_into().ok())
            .ok_or_else(|| format!("expected a whole number from {MIN} to {MAX}"))
    }

    fn schema() -> Schema {
        json_schema!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}

/// A size with its unit, such as `64MiB`. The value is in bytes.
pub struct Size<const MIN_MIB: usize, const MAX_MIB: usize>;

impl<const MIN_MIB: usize, const MAX_MIB: usize> Syntax for Size<MIN_MIB, MAX_MIB> {
    type Value = usize;

    fn parse(text: &str) -> Result<usize, String> {
        let bytes = text.trim().parse::<ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
        bytes
            .filter(|bytes| (MIN_MIB << 20..=MAX_MIB << 20).contains(bytes))
            .ok_or_else(|| format!("expected a size from {MIN_MIB}MiB to {MAX_MIB}MiB"))
    }
}

pub const SECOND: u64 = 1_000;
pub const HOUR: u64 = 3_600 * SECOND;
pub const DAY: u64 = 24 * HOUR;

/// A duration with its unit, such as `30s`. The bounds are in milliseconds.
pub struct Period<const MIN: u64, const MAX: u64>;

impl<const MIN: u64, const MAX: u64> Syntax for Period<MIN, MAX> {
    type Value = Duration;

    fn parse(text: &str) -> Result<Duration, String> {
        let duration = time::duration(text).and_then(|duration| duration.try_into().ok());
        duration
            .filter(|duration| (Duration::from_millis(MIN)..=Duration::from_millis(MAX)).contains(duration))
            .ok_or_else(|| {
                format!("expected a duration with its unit, from {} to {}", with_unit(MIN), with_unit(MAX))
            })
    }
}

fn with_unit(milliseconds: u64) -> String {
    let larger_units = [(DAY, "d"), (HOUR, "h"), (SECOND, "s")];
    match larger_units.into_iter().find(|(size, _)| milliseconds.is_multiple_of(*size)) {
        Some((size, unit)) => format!("{}{unit}", milliseconds / size),
        None => format!("{milliseconds}ms"),
    }
}
