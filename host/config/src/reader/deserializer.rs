//! serde's `Deserializer` for one node of the YAML tree.
//!
//! Keys and enum variants match in any letter case, and one value stands for a list of one. A key with no value is
//! absent. Any value can be a `${…}` reference, so numbers and booleans are parsed from the expanded text.

use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;

use keylane_core::secret::MASK;
use serde::de::value::StrDeserializer;
use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, Expected, MapAccess, SeqAccess, Unexpected,
    VariantAccess, Visitor,
};

use super::values::JSON_TEXT;
use super::yaml::Kind;
use super::{Cursor, nearest};
use crate::error::ConfigErrorKind;
use crate::masking::{is_name, shown_key};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    InvalidValue(String),
    #[error("`{0}` is missing")]
    MissingKey(&'static str),
    /// A node below this one has an error that was already reported, and this node can't be read without it.
    #[error("a value inside is invalid")]
    Incomplete,
    /// The error was reported and its node was marked as invalid. The reader starts another pass.
    #[error("the error was reported")]
    Reported,
}

/// serde's own messages quote the value, which may be a secret. These don't.
impl de::Error for Error {
    fn custom<T: Display>(reason: T) -> Self {
        Self::InvalidValue(reason.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format!("expected {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format!("expected {expected}"))
    }

    fn unknown_variant(_: &str, variants: &'static [&'static str]) -> Self {
        Self::custom(format!("expected one of {}", variants.join(", ")))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::MissingKey(name)
    }
}

impl<'a> Cursor<'a> {
    /// Deserializes this node. If that fails because of this node, reports the error and marks the node as invalid.
    pub(super) fn read<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Error> {
        self.report_error(seed.deserialize(self))
    }

    fn report_error<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| {
            match error {
                Error::Reported => return Error::Reported,
                Error::InvalidValue(reason) => self.reject(reason),
                Error::MissingKey(name) => self.require_key(name, None),
                Error::Incomplete => {}
            }
            self.mark_invalid();
            Error::Reported
        })
    }

    fn text(&self) -> Result<Rc<str>, Error> {
        match &self.node.kind {
            Kind::Scalar { text, .. } => self.expand(text).map_err(de::Error::custom),
            Kind::Null if self.key.ends_with(MASK) => Err(de::Error::custom(
                "the value is missing; write `name: value`, with a colon and a space, and put quotes around a value \
                 that has a comma",
            )),
            Kind::Null => Err(de::Error::custom("the value is missing")),
            Kind::List(_) | Kind::Map(_) => {
                Err(de::Error::custom("expected one value, not a list or a mapping"))
            }
        }
    }

    fn number<T: FromStr>(&self, expected: &str) -> Result<T, Error> {
        self.text()?
            .trim()
            .replace('_', "")
            .parse()
            .map_err(|_| de::Error::custom(format!("expected {expected}")))
    }

    /// The entries of this mapping, except those that an earlier pass found to be invalid. The mapping is meant to have
    /// the keys `known`.
    fn valid_entries(
        &self,
        known: &'static [&'static str],
    ) -> Result<impl Iterator<Item = (&'a str, Self)>, Error> {
        if !self.is_mapping() {
            return Err(de::Error::custom("expected a mapping of keys to values"));
        }
        let entries = self.node.entries().iter().map(move |(name, node)| {
            (name.as_str(), self.entry(&shown_key(name, !node.is_empty(), known), node))
        });
        Ok(entries.filter(|(_, value)| !value.is_invalid()))
    }

    /// The entries that `names` lists, under those names. Reports the other entries as unknown keys.
    fn known_entries(&self, names: &'static [&'static str]) -> Result<Vec<(&'static str, Self)>, Error> {
        let mut known = Vec::new();
        for (written, value) in self.valid_entries(names)? {
            match find_name(written, names) {
                Some(name) => known.push((name, self.entry(name, value.node))),
                None if self.reader.has_too_many_errors() => {}
                None => {
                    let suggestion = nearest(written, names);
                    value.report(ConfigErrorKind::UnknownKey { key: value.key.to_string(), suggestion });
                    value.mark_invalid();
                }
            }
        }
        Ok(known)
    }

    /// This node as JSON. Returns `None` if a reference in it can't be expanded, and reports each such reference.
    fn json(&self) -> Option<String> {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        // Every part is converted before any is checked, so that all errors are reported.
        let join =
            |parts: Vec<Option<String>>| Some(parts.into_iter().collect::<Option<Vec<_>>>()?.join(","));
        Some(match &self.node.kind {
            _ if self.reader.has_too_many_errors() => return None,
            Kind::Null => "null".to_owned(),
            Kind::Scalar { text, plain } => {
                let text = self.check(self.expand(text))?;
                match serde_json::from_str::<serde_json::Value>(&text) {
                    // A number is passed on as it was written, so that no digit is lost.
                    Ok(json) if *plain && (json.is_number() || json.is_boolean()) => text.to_string(),
                    _ => quoted(&text),
                }
            }
            Kind::List(items) => {
                format!("[{}]", join(items.iter().map(|item| self.item(item).json()).collect())?)
            }
            Kind::Map(entries) => {
                let entry = |name: &str, node| {
                    let shown = if is_name(name) { name } else { MASK };
                    Some(format!("{}:{}", quoted(name), self.entry(shown, node).json()?))
                };
                format!("{{{}}}", join(entries.iter().map(|(name, node)| entry(name, node)).collect())?)
            }
        })
    }
}

fn find_name(written: &str, names: &[&'static str]) -> Option<&'static str> {
    names.iter().copied().find(|name| name.eq_ignore_ascii_case(written))
}

macro_rules! deserialize_numbers {
    ($visit:ident, $expected:literal: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.number($expected)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Cursor<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.kind {
            Kind::Null => visitor.visit_unit(),
            Kind::Scalar { .. } => self.deserialize_str(visitor),
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Map(_) => self.deserialize_map(visitor),
        }
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any }

    deserialize_numbers!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    deserialize_numbers!(visit_u64, "a whole number that is not negative":
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    deserialize_numbers!(visit_f64, "a number": deserialize_f32 deserialize_f64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text()?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" => visitor.visit_bool(true),
            "false" | "no" => visitor.visit_bool(false),
            _ => Err(de::Error::custom("expected true, false, yes or no")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(&self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_set() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match name {
            JSON_TEXT => visitor.visit_string(self.json().ok_or(Error::Incomplete)?),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items(self.items()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(Mapping { entries: self.valid_entries(&[])?, value: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = self.known_entries(fields)?.into_iter().filter(|(_, value)| value.is_set());
        visitor.visit_map(Mapping { entries, value: None })
    }

    /// A variant with no data is a word. A variant with data is a mapping with one key: `{ rename: … }`.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.node.kind {
            Kind::Map(entries) if entries.len() == 1 => {
                let (name, data) = self.known_entries(variants)?.pop().ok_or(Error::Incomplete)?;
                visitor.visit_enum(Variant { name, data })
            }
            Kind::Map(_) => {
                Err(de::Error::custom(format!("expected exactly one of the keys {}", variants.join(", "))))
            }
            _ => {
                let variant = find_name(self.text()?.trim(), variants);
                visitor.visit_enum(StrDeserializer::new(variant.unwrap_or_default()))
            }
        }
    }
}

/// serde's `MapAccessDeserializer` would read a struct variant as a plain mapping, without matching its keys.
struct Variant<'a> {
    name: &'static str,
    data: Cursor<'a>,
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(StrDeserializer::<Error>::new(self.name))?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        let result = if self.data.is_set() { Err(de::Error::custom("expected no value")) } else { Ok(()) };
        self.data.report_error(result)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.data.read(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.data.report_error(self.data.deserialize_seq(visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.data.report_error(self.data.deserialize_struct(self.name, fields, visitor))
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Cursor<'a>>> SeqAccess<'de> for Items<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

struct Mapping<'a, I> {
    entries: I,
    /// The value of the key that was read last.
    value: Option<Cursor<'a>>,
}

impl<'de, 'a, 'k, I: Iterator<Item = (&'k str, Cursor<'a>)>> MapAccess<'de> for Mapping<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((name, value)) = self.entries.next() else { return Ok(None) };
        self.value = Some(value);
        seed.deserialize(StrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value
            .take()
            .ok_or_else(|| <Error as de::Error>::custom("a value was read before its key"))?
            .read(seed)
    }
}
