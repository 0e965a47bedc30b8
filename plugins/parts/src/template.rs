//! Text in which a selector in braces stands for a part of the record: `/users/{value.id}`.

use std::borrow::Cow;

use keylane_sdk::{Contract, Record, Value};
use keylane_syntax::selector::{Selector, SourceField};

use crate::key;

/// Servers commonly refuse a request line or a header that is longer than this.
const MAX_FIELD_BYTES: usize = 8 << 10;

/// Puts the selectors of the template `text` [at the front of the key](key::add_in_front), and returns how many the key
/// has gained. A [`Template`] refers to the key's parts by their indexes, so parse it only after the key is complete.
pub fn add_to_key(text: &str, contract: &mut Contract) -> usize {
    let template = Template::parse(text, &mut contract.clone());
    let parts = contract.key.len();
    key::add_in_front(contract, &Vec::from_iter(template.selectors().map(Selector::to_string)));
    contract.key.len() - parts
}

#[derive(Clone, Default)]
pub struct Template {
    /// The text before the first field.
    pub start: String,
    /// Each field, with the text after it.
    pub fields: Vec<(Field, String)>,
}

#[derive(Clone)]
pub struct Field {
    pub selector: Selector,
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    /// A part of the key has one spelling, so `42` and `42.0` name one resource, as they name one key.
    KeyPart(usize),
    Selected(usize),
}

impl Template {
    /// Adds the selectors to the contract's `select`. Braces around anything else are ordinary text.
    pub fn parse(text: &str, contract: &mut Contract) -> Self {
        let mut parts = text.split('{');
        let mut template = Self { start: parts.next().unwrap_or_default().to_owned(), fields: Vec::new() };
        for part in parts {
            match part.split_once('}').and_then(|(inside, after)| Some((inside.parse().ok()?, after))) {
                Some((selector, after)) => {
                    template.fields.push((Field::new(selector, contract), after.to_owned()))
                }
                None => {
                    let text = template.fields.last_mut().map_or(&mut template.start, |(_, after)| after);
                    text.extend(["{", part]);
                }
            }
        }
        template
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.fields.iter().map(|(field, _)| &field.selector)
    }

    /// The pieces of ordinary text.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        [self.start.as_str()].into_iter().chain(self.fields.iter().map(|(_, after)| after.as_str()))
    }

    /// The text with a letter for each field, for checking its form.
    pub fn sample(&self) -> String {
        Vec::from_iter(self.texts()).join("x")
    }

    /// `encode` gets a field's value and the text so far. An error names the selector, and lacks only its subject.
    pub fn fill(
        &self,
        record: &Record,
        encode: impl Fn(&[u8], &str) -> Result<String, &'static str>,
    ) -> Result<String, String> {
        let mut text = self.start.clone();
        for (field, after) in &self.fields {
            let encoded = field.value(record).and_then(|value| match value.len() {
                ..=MAX_FIELD_BYTES => encode(&value, &text),
                _ => Err("it is longer than 8 KiB"),
            });
            text += &encoded.map_err(|reason| format!("needs `{}`, but {reason}", field.selector))?;
            text += after;
        }
        Ok(text)
    }
}

impl Field {
    fn new(selector: Selector, contract: &mut Contract) -> Self {
        let position =
            |texts: &[String]| texts.iter().position(|text| text.parse().as_ref() == Ok(&selector));
        // As a part of the key, `source.key` includes the table's name, and `topic` may be the name before `route`.
        let differs_in_key = matches!(selector, Selector::Source(SourceField::Key) | Selector::Topic);
        let key_part = position(&contract.key).filter(|_| !differs_in_key);
        let origin = match (key_part, position(&contract.select)) {
            (Some(index), _) => Origin::KeyPart(index),
            (None, Some(index)) => Origin::Selected(index),
            (None, None) => {
                contract.select.push(selector.to_string());
                Origin::Selected(contract.select.len() - 1)
            }
        };
        Self { selector, origin }
    }

    fn value<'a>(&self, record: &'a Record) -> Result<Cow<'a, [u8]>, &'static str> {
        let index = match self.origin {
            Origin::KeyPart(index) => return Ok(record.key[index].as_bytes().into()),
            Origin::Selected(index) => index,
        };
        let placeholder = format!("select-placeholder.{index}");
        if record.extensions.iter().any(|(name, _)| *name == placeholder) {
            return Err(
                "the deleted row has only a placeholder there. Set REPLICA IDENTITY FULL on the source \
                        table, or use only its primary key's columns in `delete`",
            );
        }
        let owned = |text: String| Ok(text.into_bytes().into());
        match &record.selected[index] {
            None if record.bytes().is_empty() && matches!(self.selector, Selector::Value(_)) => Err(
                "the record is a delete, and neither an old row nor its Kafka key has that field. Give deletes \
                     a `url` or `headers` of their own, under `delete`",
            ),
            None => Err("the record doesn't have it"),
            Some(Value::Null) => Err("it is null"),
            Some(Value::Json(_)) => Err("it is an array or an object"),
            Some(Value::Boolean(value)) => owned(value.to_string()),
            Some(Value::Integer(number)) => owned(number.to_string()),
            Some(Value::Float(number)) => owned(number.to_string()),
            Some(Value::Bytes(bytes)) => Ok(bytes.into()),
            Some(
                Value::Decimal(text)
                | Value::Text(text)
                | Value::Date(text)
                | Value::Time(text)
                | Value::Timestamp(text),
            ) => Ok(text.as_bytes().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use keylane_sdk::Payload;

    use super::*;
    use crate::fixtures::{contract, record};

    fn fill(text: &str, record: &Record) -> Result<String, String> {
        let as_it_is = |value: &[u8], _: &str| Ok(String::from_utf8_lossy(value).into_owned());
        Template::parse(text, &mut contract()).fill(record, as_it_is)
    }

    #[test]
    fn only_a_valid_selector_in_braces_is_replaced() {
        let record = record(Some(Value::Decimal("1.50".into())));
        for (text, filled) in [
            ("{value.id}/{ Value.x }/{value.x}", "k/1.50/1.50"),
            (r#"{"a":{value["x y"]}}"#, r#"{"a":1.50}"#),
            ("{{value.id}}", "{k}"),
            (
                r#"{id} {} {value.} {"key": 1} {value.id }{ {value.x"#,
                r#"{id} {} {value.} {"key": 1} k{ {value.x"#,
            ),
        ] {
            assert_eq!(fill(text, &record).unwrap(), filled);
        }
    }

    #[test]
    fn the_selectors_that_the_key_lacks_go_in_front() {
        let mut contract = contract();
        assert_eq!(add_to_key("{topic}-{Value.id}-{value.x}-{other}", &mut contract), 2);
        assert_eq!(contract.key, ["topic", "value.x", "value.id"]);
        assert_eq!(add_to_key("{source.table}", &mut Contract::new(["source.key"], ["offset"])), 0);
    }

    #[test]
    fn a_field_with_no_usable_value_is_named() {
        let made_up = vec![("select-placeholder.0".to_owned(), "true".to_owned())];
        for (record, reason) in [
            (record(None), "the record doesn't have it"),
            (record(Some(Value::Null)), "it is null"),
            (record(Some(Value::Json("[]".into()))), "it is an array or an object"),
            (record(Some("a".repeat(MAX_FIELD_BYTES + 1).into())), "it is longer than 8 KiB"),
            (Record { value: Payload::Absent, ..record(None) }, "the record is a delete"),
            (Record { extensions: made_up, ..record(Some(Value::Integer(0))) }, "the deleted row has only a"),
        ] {
            let error = fill("{value.x}", &record).unwrap_err();
            assert!(error.starts_with(&format!("needs `value.x`, but {reason}")), "{error}");
        }
    }
}
