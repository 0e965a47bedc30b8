//! The mapping `batch`: how several records become one body.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_parts::batch;
use keylane_sdk::{Operation, Payload, Record, Settings};
use serde_json::json;
use serde_json::value::RawValue;

use crate::route::operation_name;

const DEFAULT_MAX_RECORDS: u32 = 100;
const DEFAULT_MAX_BYTES: usize = 1 << 20;
const DEFAULT_LINGER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Array,
    Lines,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ItemForm {
    /// An object with the record's token, key, version, operation and value.
    Envelope,
    Value,
}

pub struct BatchFormat {
    pub max_records: u32,
    pub linger: Duration,
    max_bytes: usize,
    layout: Layout,
    item_form: ItemForm,
    prefix: String,
    separator: String,
    suffix: String,
}

impl BatchFormat {
    pub fn read(settings: &mut Settings) -> Self {
        let layouts = [("array", Layout::Array), ("lines", Layout::Lines)];
        let layout = settings.choice("format", &layouts).unwrap_or(Layout::Array);
        let item_forms = [("envelope", ItemForm::Envelope), ("value", ItemForm::Value)];
        let max_records = batch::max_records(settings);
        let max_bytes = batch::max_bytes(settings);
        let linger = batch::linger(settings);
        let [prefix, separator, suffix] = match layout {
            Layout::Array => ["[", ",", "]"],
            Layout::Lines => ["", "\n", "\n"],
        };
        Self {
            max_records: max_records.unwrap_or(DEFAULT_MAX_RECORDS),
            linger: linger.unwrap_or(DEFAULT_LINGER),
            max_bytes: max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
            layout,
            item_form: settings.choice("item", &item_forms).unwrap_or(ItemForm::Envelope),
            prefix: settings.text("prefix").unwrap_or_else(|| prefix.into()),
            separator: settings.text("separator").unwrap_or_else(|| separator.into()),
            suffix: settings.text("suffix").unwrap_or_else(|| suffix.into()),
        }
    }

    pub fn media_type(&self) -> &'static str {
        match self.layout {
            Layout::Array => "application/json",
            Layout::Lines => "application/x-ndjson",
        }
    }

    /// A bare value can't say that its record is a delete.
    pub fn can_carry(&self, record: &Record) -> bool {
        self.item_form == ItemForm::Envelope || record.operation == Operation::Upsert
    }

    /// The record's part of a body. No value can end its item early, and so forge another item.
    pub fn item(&self, record: &Record) -> Result<Vec<u8>, &'static str> {
        let item = match (self.item_form, &record.value, self.layout) {
            (ItemForm::Envelope, ..) => envelope(record).into_bytes(),
            (ItemForm::Value, Payload::Raw(bytes), Layout::Lines) => {
                let separator = self.separator.as_bytes();
                let is_split =
                    !separator.is_empty() && bytes.windows(separator.len()).any(|part| part == separator);
                return if is_split {
                    Err("the value contains the batch's separator")
                } else {
                    Ok(bytes.clone())
                };
            }
            (ItemForm::Value, Payload::Raw(bytes), Layout::Array) => {
                serde_json::from_slice::<&RawValue>(bytes)
                    .map_err(|_| "the value is not JSON, so it can't be an item of an array")?;
                bytes.clone()
            }
            (ItemForm::Value, ..) => record.bytes().to_vec(),
        };
        // In JSON, a line break can only be white space between two tokens.
        Ok(item.into_iter().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect())
    }

    /// Whether `count` items that have `bytes` together fit in one body.
    pub fn fits(&self, count: usize, bytes: usize) -> bool {
        let framing = self.prefix.len() + count.saturating_sub(1) * self.separator.len() + self.suffix.len();
        bytes + framing <= self.max_bytes
    }

    pub fn body(&self, items: &[&[u8]]) -> Vec<u8> {
        [self.prefix.as_bytes(), &items.join(self.separator.as_bytes()), self.suffix.as_bytes()].concat()
    }
}

/// The value is copied as text, so that its numbers stay exact.
fn envelope(record: &Record) -> String {
    let value = match &record.value {
        Payload::Json(text) => format!(r#""value":{text}"#),
        Payload::Raw(bytes) => format!(r#""value_base64":"{}""#, BASE64_STANDARD.encode(bytes)),
        Payload::Absent => r#""value":null"#.to_owned(),
    };
    format!(
        r#"{{"token":"{}","key":{},"version":{},"operation":"{}",{value}}}"#,
        record.token,
        json!(record.key),
        json!(record.version),
        operation_name(record)
    )
}

#[cfg(test)]
mod tests {
    use keylane_parts::fixtures::record;

    use super::*;

    fn item(layout: Layout, item_form: ItemForm, value: Payload) -> Result<String, &'static str> {
        let defaults = BatchFormat::read(&mut Settings::default());
        let format = BatchFormat { layout, item_form, separator: "\n".into(), ..defaults };
        format.item(&Record { value, ..record(None) }).map(|item| String::from_utf8(item).unwrap())
    }

    #[test]
    fn an_item_is_one_line_with_exact_numbers() {
        let value = || Payload::Json("{\r\n\"a\": 1.10,\n\"b\": \"\\n\"}".into());
        assert_eq!(item(Layout::Lines, ItemForm::Value, value()).unwrap(), r#"{"a": 1.10,"b": "\n"}"#);
        assert_eq!(
            item(Layout::Lines, ItemForm::Envelope, value()).unwrap(),
            r#"{"token":"t","key":["k"],"version":["1"],"operation":"upsert","value":{"a": 1.10,"b": "\n"}}"#
        );
    }

    #[test]
    fn a_raw_value_cannot_forge_an_item() {
        let raw = |text: &str| Payload::Raw(text.into());
        assert!(item(Layout::Array, ItemForm::Value, raw("1,2")).is_err());
        assert!(item(Layout::Lines, ItemForm::Value, raw("a\nb")).is_err());
        assert_eq!(item(Layout::Array, ItemForm::Value, raw("[1,2]")).unwrap(), "[1,2]");
        assert!(
            item(Layout::Array, ItemForm::Envelope, raw("1,2"))
                .unwrap()
                .ends_with(r#""value_base64":"MSwy"}"#)
        );
    }

    #[test]
    fn the_limit_on_bytes_counts_the_whole_body() {
        let format = BatchFormat { max_bytes: 7, ..BatchFormat::read(&mut Settings::default()) };
        assert_eq!(format.body(&[b"12", b"34"]), b"[12,34]");
        assert!(format.fits(2, 4) && !format.fits(2, 5));
    }
}
