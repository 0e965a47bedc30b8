//! `cast`: gives a value another type. No number passes through a float.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;

use super::row::{Node, Value};
use super::time::{TimeCast, TimeForm};
use super::typing;
use crate::value::json::Json;
use crate::value::number::Decimal;
use crate::zones::Zones;

/// JSON parsers refuse numbers that are much longer.
const MAX_NUMBER_BYTES: usize = 1_000;

const EXPECTED: &str = "expected text, integer, int8 to int64, decimal, float, boolean, json, base64, base64_text, uuid, \
    timestamp, date, time, epoch_seconds, epoch_millis, epoch_micros, epoch_nanos, epoch_days, or a date pattern such as \
    dd/MM/yyyy";

#[derive(Clone, Debug, PartialEq)]
pub enum Cast {
    Text,
    /// Without `bits`, any whole number of up to 38 digits.
    Integer {
        bits: Option<u8>,
        truncate: bool,
    },
    Decimal,
    Float {
        bits: u32,
    },
    Boolean,
    /// From JSON text to the document in it.
    Json,
    /// From base64 to the logical type `bytes`.
    Bytes,
    /// From base64 to the text in it.
    Base64Text,
    Uuid,
    Time(TimeCast),
}

impl FromStr for Cast {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let integer = |bits| Self::Integer { bits, truncate: false };
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "text" | "string" => Self::Text,
            "integer" | "int" => integer(None),
            "int8" => integer(Some(8)),
            "int16" => integer(Some(16)),
            "int32" => integer(Some(32)),
            "int64" | "long" | "bigint" => integer(Some(64)),
            "decimal" | "number" => Self::Decimal,
            "float32" => Self::Float { bits: 32 },
            "float" | "float64" | "double" => Self::Float { bits: 64 },
            "boolean" | "bool" => Self::Boolean,
            "json" => Self::Json,
            "base64" | "bytes" => Self::Bytes,
            "base64_text" => Self::Base64Text,
            "uuid" => Self::Uuid,
            word => {
                let is_word = word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                match text.parse::<TimeForm>() {
                    // A mistyped type, such as `days`, may happen to have only the letters of a pattern.
                    Ok(TimeForm::Pattern(_)) | Err(_)
                        if is_word && !word.contains("yy") && !word.contains("hh") =>
                    {
                        return Err(EXPECTED.into());
                    }
                    form => Self::Time(TimeCast::new(vec![form?], None)?),
                }
            }
        })
    }
}

/// This spelling is saved in stores, so it must never change.
impl fmt::Display for Cast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => f.write_str("text"),
            Self::Integer { bits, truncate } => {
                bits.map_or(Ok(()), |bits| write!(f, "{bits}-bit "))?;
                f.write_str(if *truncate { "truncated integer" } else { "integer" })
            }
            Self::Decimal => f.write_str("decimal"),
            Self::Float { bits } => write!(f, "float{bits}"),
            Self::Boolean => f.write_str("boolean"),
            Self::Json => f.write_str("json"),
            Self::Bytes => f.write_str("base64"),
            Self::Base64Text => f.write_str("base64_text"),
            Self::Uuid => f.write_str("uuid"),
            Self::Time(cast) => cast.fmt(f),
        }
    }
}

type Converted<'a> = Result<Value<'a>, Cow<'static, str>>;

impl Cast {
    /// A null or an absent value stays as it is, and only gets the new type.
    pub(super) fn apply(&self, node: &mut Node<'_>, zones: &Zones) -> Result<(), Cow<'static, str>> {
        let mut kind = typing::of_cast(self);
        // Such a value is decoded already. It may be one that only a database can read, such as `infinity`.
        if kind.logical.is_some() && kind.logical == node.kind.logical {
            return Ok(());
        }
        if node.value.is_given() {
            let converted = self.convert(node, zones)?;
            match converted {
                // A JSON column may take a plain string for a document. Text with the type `json` is unambiguous.
                Value::Text(_) if *self == Self::Json && node.kind.logical == Some("json") => {
                    kind = node.kind
                }
                converted => node.value = converted,
            }
        } else if let Value::NullRecord(_) = node.value {
            node.value = Value::Null;
        }
        node.kind = kind;
        Ok(())
    }

    fn convert<'a>(&self, node: &Node<'a>, zones: &Zones) -> Converted<'a> {
        Ok(match (self, &node.value) {
            (Self::Time(cast), _) => return cast.convert(node, zones),
            (Self::Text, Value::Text(text) | Value::Number(text)) => Value::Text(text.clone()),
            (Self::Text, other) => Value::Text(other.to_text(0).into()),
            (Self::Integer { .. } | Self::Decimal | Self::Float { .. }, Value::Bool(value)) => {
                Value::Number(if *value { "1" } else { "0" }.into())
            }
            (Self::Integer { bits, truncate }, Value::Text(text) | Value::Number(text)) => {
                return integer(text, *bits, *truncate);
            }
            (Self::Float { .. }, Value::Text(text))
                if ["NaN", "Infinity", "-Infinity"].contains(&text.as_ref()) =>
            {
                node.value.clone()
            }
            (Self::Decimal | Self::Float { .. }, Value::Text(text)) => number(text).ok_or(NOT_A_NUMBER)?,
            (Self::Decimal | Self::Float { .. }, Value::Number(_)) | (Self::Boolean, Value::Bool(_)) => {
                node.value.clone()
            }
            (Self::Integer { .. } | Self::Decimal | Self::Float { .. }, _) => return Err(NOT_A_NUMBER.into()),
            (Self::Boolean, other) => Value::Bool(boolean(other).ok_or("is neither true nor false")?),
            (Self::Json, Value::Text(text)) => {
                Value::owned(&Json::parse(text.as_bytes()).map_err(|_| "is not valid JSON text")?)
            }
            (Self::Json, document) => document.clone(),
            (Self::Bytes, value) => Value::Text(BASE64_STANDARD.encode(base64(value)?).into()),
            (Self::Base64Text, value) => Value::Text(
                String::from_utf8(base64(value)?).map_err(|_| "is not UTF-8 text in base64")?.into(),
            ),
            (Self::Uuid, value) => Value::Text(uuid(value).ok_or("is not a UUID")?.into()),
        })
    }
}

const NOT_A_NUMBER: &str = "is not a number";

fn integer<'a>(text: &Cow<'a, str>, bits: Option<u8>, truncate: bool) -> Converted<'a> {
    let number = Decimal::parse(text.trim()).ok_or(NOT_A_NUMBER)?;
    if number.scale() > 0 && !truncate {
        return Err("is not a whole number".into());
    }
    let whole = number.truncated(0).ok_or("has more than 38 digits")?;
    match bits {
        Some(bits) if !(-1_i128 << (bits - 1)..1_i128 << (bits - 1)).contains(&whole) => {
            Err(format!("doesn't fit in {bits} bits").into())
        }
        _ if !text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            Ok(Value::Number(text.clone()))
        }
        _ => Ok(Value::Number(whole.to_string().into())),
    }
}

/// Text that is already a JSON number is kept as it is, with the zeros at its end.
fn number<'a>(text: &Cow<'a, str>) -> Option<Value<'a>> {
    let number = Decimal::parse(text.trim()).filter(|_| text.len() <= MAX_NUMBER_BYTES)?;
    Some(Value::Number(match Json::parse(text.as_bytes()) {
        Ok(Json::Number(digits)) if digits.len() == text.len() => text.clone(),
        _ => number.to_plain()?.into(),
    }))
}

fn boolean(value: &Value<'_>) -> Option<bool> {
    match value {
        Value::Number(text) => Some(Decimal::parse(text)?.precision() > 0),
        Value::Text(text) => {
            let is_one_of =
                |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
            let is_true = is_one_of(["true", "t", "yes", "y", "on", "1"]);
            (is_true || is_one_of(["false", "f", "no", "n", "off", "0"])).then_some(is_true)
        }
        _ => None,
    }
}

/// Accepts both alphabets, with or without padding and line breaks.
fn base64(value: &Value<'_>) -> Result<Vec<u8>, &'static str> {
    const NOT_BASE64: &str = "is not base64";
    const ENGINE: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let Value::Text(text) = value else { return Err(NOT_BASE64) };
    let standard = |byte| match byte {
        b'\r' | b'\n' => None,
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        other => Some(other),
    };
    ENGINE.decode(text.bytes().filter_map(standard).collect::<Vec<_>>()).map_err(|_| NOT_BASE64)
}

fn uuid(value: &Value<'_>) -> Option<String> {
    let Value::Text(text) = value else { return None };
    let mut digits = text.trim().replace('-', "").to_ascii_lowercase();
    if digits.len() != 32 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    [20, 16, 12, 8].into_iter().for_each(|index| digits.insert(index, '-'));
    Some(digits)
}
