//! Writes JSON text.

use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_core::value::json::Json;

/// The limit on the output. A small message can expand to much more JSON, since its schema supplies the field names.
const MAX_BYTES: usize = 128 << 20;

pub(crate) struct JsonWriter(Vec<u8>);

impl JsonWriter {
    /// `bytes` is the expected size of the output.
    pub fn new(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes + 64))
    }

    pub fn finish(self) -> bytes::Bytes {
        self.0.into_boxed_slice().into()
    }

    /// Appends text that is already JSON.
    pub fn raw(&mut self, json: &str) {
        self.0.extend_from_slice(json.as_bytes());
    }

    /// Like [`Self::raw`]. The result is ignored, because writing to memory can't fail.
    pub fn display(&mut self, json: impl Display) {
        let _ = write!(self.0, "{json}");
    }

    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.raw(itoa::Buffer::new().format(number));
    }

    pub fn boolean(&mut self, value: bool) {
        self.raw(if value { "true" } else { "false" });
    }

    /// Writes the shortest text that parses to the same number. JSON has no NaN or infinity, so those are strings.
    pub fn float(&mut self, number: impl Into<f64> + Copy + serde::Serialize) {
        match number.into() {
            f64::INFINITY => self.string("Infinity"),
            f64::NEG_INFINITY => self.string("-Infinity"),
            other if other.is_nan() => self.string("NaN"),
            _ => drop(serde_json::to_writer(&mut self.0, &number)),
        }
    }

    pub fn string(&mut self, text: &str) {
        let _ = serde_json::to_writer(&mut self.0, text);
    }

    pub fn base64(&mut self, bytes: &[u8]) {
        self.string(&BASE64_STANDARD.encode(bytes));
    }

    pub fn json(&mut self, json: &Json<'_>) {
        match json {
            Json::Null => self.raw("null"),
            Json::Bool(value) => self.boolean(*value),
            Json::String(text) => self.string(text),
            Json::Number(text) | Json::Array { text, .. } | Json::Object { text, .. } => self.raw(text),
        }
    }

    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl FnMut(&mut Self, T) -> Result<(), String>,
    ) -> Result<(), String> {
        self.delimited(b"[]", items, write)
    }

    /// Adds the field's name to any error from `write`.
    pub fn object<N: AsRef<str>, T>(
        &mut self,
        fields: impl IntoIterator<Item = (N, T)>,
        mut write: impl FnMut(&mut Self, &str, T) -> Result<(), String>,
    ) -> Result<(), String> {
        self.delimited(b"{}", fields, |out, (name, value)| {
            let name = name.as_ref();
            out.string(name);
            out.0.push(b':');
            write(out, name, value)
                .map_err(|reason| format!("in {}, {reason}", keylane_core::text::quote(name)))
        })
    }

    /// Writes an object from fields that need no conversion.
    pub fn copy<'a>(
        fields: impl IntoIterator<Item = (&'a str, &'a Json<'a>)>,
    ) -> Result<bytes::Bytes, String> {
        let mut out = Self::new(256);
        out.object(fields, |out, _, value| {
            out.json(value);
            Ok(())
        })?;
        Ok(out.finish())
    }

    fn delimited<T>(
        &mut self,
        [open, close]: &[u8; 2],
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), String>,
    ) -> Result<(), String> {
        self.0.push(*open);
        for (index, item) in items.into_iter().enumerate() {
            if self.0.len() > MAX_BYTES {
                return Err(format!("it expands to more than {} MiB of JSON", MAX_BYTES >> 20));
            }
            self.0.extend((index > 0).then_some(b','));
            write(self, item)?;
        }
        self.0.push(*close);
        Ok(())
    }
}
