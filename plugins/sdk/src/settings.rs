//! Reading `plugin.config`, so that all of its errors are reported at once.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::bindings::keylane::sink1_0_0::types::Problem;
use crate::{Contract, Mode, Value};

/// A pipeline's `plugin.config`. Names match in any letter case, and a name that the plugin never
/// reads is reported as unknown.
#[derive(Debug, Default)]
pub struct Settings {
    unread: BTreeMap<String, Box<RawValue>>,
    known: Vec<&'static str>,
    problems: Vec<Problem>,
}

impl Settings {
    pub(crate) fn new(config: &str) -> Self {
        Self { unread: serde_json::from_str(config).unwrap_or_default(), ..Self::default() }
    }

    /// A setting of any type that serde reads.
    pub fn get<T: DeserializeOwned>(&mut self, name: &'static str) -> Option<T> {
        let raw = self.take(name)?;
        serde_json::from_str(raw.get())
            .map_err(|_| self.problem(name, format!("`{name}` is of the wrong type")))
            .ok()
    }

    /// A text setting. A value that YAML reads as a number is accepted too.
    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.read(name, "text", scalar)
    }

    /// As [`Settings::text`], but a missing setting is an error. `example` shows what to write.
    pub fn required(&mut self, name: &'static str, example: &str) -> String {
        self.require(name, example);
        self.text(name).unwrap_or_default()
    }

    /// Whether the setting is given. Call it before reading that setting.
    pub fn has(&self, name: &str) -> bool {
        self.unread.iter().any(|(given, value)| given.eq_ignore_ascii_case(name) && value.get() != "null")
    }

    /// Reports an error if the setting is missing. Call it before reading that setting.
    pub fn require(&mut self, name: &'static str, example: &str) {
        if !self.has(name) {
            self.problem(name, format!("`{name}` is missing; add a line such as `{name}: {example}`"));
        }
    }

    /// A text setting that `parse` reads. Its error follows the setting's name, as in `must be a time`.
    pub fn parse<T>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, &'static str>,
    ) -> Option<T> {
        parse(self.text(name)?.trim()).map_err(|reason| self.problem(name, format!("`{name}` {reason}"))).ok()
    }

    /// A list of texts. A single text counts as a list of one.
    pub fn list(&mut self, name: &'static str) -> Vec<String> {
        let texts = |json: &RawValue| match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
            Ok(items) => items.into_iter().map(scalar).collect(),
            Err(_) => scalar(json).map(|text| vec![text]),
        };
        self.read(name, "a list of texts", texts).unwrap_or_default()
    }

    /// A mapping from names to texts.
    pub fn pairs(&mut self, name: &'static str) -> Vec<(String, String)> {
        let pairs = |json: &RawValue| {
            let map: BTreeMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
            map.into_iter().map(|(name, value)| Some((name, scalar(value)?))).collect()
        };
        self.read(name, "a mapping from names to texts", pairs).unwrap_or_default()
    }

    /// A mapping of further settings, which `read` reads.
    pub fn section<T>(&mut self, name: &'static str, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let unread = self.read(name, "a mapping", |json| serde_json::from_str(json.get()).ok())?;
        let mut section = Self { unread, ..Self::default() };
        let value = read(&mut section);
        for problem in section.finish().err().unwrap_or_default() {
            self.problem(name, format!("in `{name}`, {}", problem.message));
        }
        Some(value)
    }

    /// One of `choices`, by its name.
    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Option<T> {
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        self.read(name, &format!("one of {}", words.join(", ")), |json| {
            let given = scalar(json)?;
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&given)).map(|(_, choice)| *choice)
        })
    }

    /// A contract from the settings `key`, `version`, `mode`, `first` and `id`, as bundled plugins have.
    pub fn contract(&mut self, default_mode: Mode) -> Contract {
        self.require("key", "[value.id]");
        self.require("version", "[value.version]");
        let modes = [("latest", Mode::Latest), ("every", Mode::Every), ("sequence", Mode::Sequence)];
        Contract {
            mode: self.choice("mode", &modes).unwrap_or(default_mode),
            first: self.read("first", "a whole number", |json| scalar(json)?.parse().ok()),
            id: self.text("id"),
            ..Contract::new(self.list("key"), self.list("version"))
        }
    }

    /// Reports an error in the setting `name`. The host adds the file and line.
    pub fn problem(&mut self, name: &str, message: impl Into<String>) {
        self.problems.push(Problem { setting: Some(name.to_owned()), message: message.into() });
    }

    pub(crate) fn finish(mut self) -> Result<(), Vec<Problem>> {
        for name in std::mem::take(&mut self.unread).into_keys() {
            let nearest = self
                .known
                .iter()
                .min_by_key(|known| strsim::damerau_levenshtein(known, &name.to_lowercase()));
            let hint = nearest
                .map_or_else(|| "the plugin has none".to_owned(), |known| format!("did you mean `{known}`?"));
            self.problem(&name, format!("unknown key `{name}`; {hint}"));
        }
        if self.problems.is_empty() { Ok(()) } else { Err(self.problems) }
    }

    /// The message never quotes the value, which may be a secret.
    fn read<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        read: impl FnOnce(&RawValue) -> Option<T>,
    ) -> Option<T> {
        let value = read(&self.take(name)?);
        if value.is_none() {
            self.problem(name, format!("`{name}` must be {expected}"));
        }
        value
    }

    fn take(&mut self, name: &'static str) -> Option<Box<RawValue>> {
        self.known.push(name);
        let given = self.unread.keys().find(|given| given.eq_ignore_ascii_case(name))?.clone();
        self.unread.remove(&given).filter(|value| value.get() != "null")
    }
}

fn scalar(json: &RawValue) -> Option<String> {
    match serde_json::from_str(json.get()).ok()? {
        Value::Text(text) => Some(text),
        Value::Json(_) | Value::Null => None,
        _ => Some(json.get().to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_as_people_write_them() {
        let mut settings =
            Settings::new(r#"{"Key": "value.id", "version": ["offset"], "mode": "EVERY", "table": 2026}"#);
        assert_eq!(
            settings.contract(Mode::Latest),
            Contract::new(["value.id"], ["offset"]).mode(Mode::Every)
        );
        assert_eq!(settings.required("table", "t"), "2026");
        assert_eq!(settings.finish(), Ok(()));
    }

    #[test]
    fn every_error_is_reported() {
        let mut settings = Settings::new(r#"{"key": {"a": 1}, "verison": ["offset"], "mode": "newest"}"#);
        settings.contract(Mode::Latest);
        let messages: Vec<String> =
            settings.finish().unwrap_err().into_iter().map(|problem| problem.message).collect();
        let expected = [
            "`version` is missing; add a line such as `version: [value.version]`",
            "`mode` must be one of latest, every, sequence",
            "`key` must be a list of texts",
            "unknown key `verison`; did you mean `version`?",
        ];
        assert_eq!(messages, expected);
    }
}
