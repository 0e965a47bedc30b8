//! Hands out each setting of a file once, so that the settings that are left can be reported.
//!
//! A wrong value is refused in the report, and the caller gets a default. So one run finds every problem.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::file::File;
use crate::report::{NoteKind, Report};
use crate::secrets::is_token;
use crate::yaml::Text;

/// A config provider's reference: `${provider:key}` or `${provider:path:key}`.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([\w.-]+):([^{}]*)\}").expect("the pattern is valid"));

const MAX_ITEMS: usize = 2_000;

pub struct Unread {
    settings: RefCell<BTreeMap<String, String>>,
    /// Goes before each name in the report.
    label: &'static str,
}

impl Unread {
    pub fn new(file: File, label: &'static str) -> Self {
        Self { settings: RefCell::new(file.0), label }
    }
}

/// The settings whose names start with a prefix.
#[derive(Clone)]
pub struct Settings<'a> {
    unread: &'a Unread,
    prefix: String,
    pub report: &'a Report,
}

impl<'a> Settings<'a> {
    pub fn new(unread: &'a Unread, report: &'a Report) -> Self {
        Self { unread, prefix: String::new(), report }
    }

    pub fn section(&self, name: &str) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..*self }
    }

    /// The setting's whole name, for the report. A broken line can make a secret into a name, so only words are shown.
    pub fn name(&self, key: &str) -> String {
        let name = format!("{}{key}", self.prefix);
        let is_word = |word: &str| {
            let is_plain =
                word.chars().all(|character| character.is_alphanumeric() || "_-".contains(character));
            is_plain && !is_token(word)
        };
        let is_single_word = name.chars().all(|character| character.is_ascii_lowercase() || character == '_');
        let is_shown = is_single_word || (name.contains('.') && name.split('.').all(is_word));
        format!("{}{}", self.unread.label, if is_shown { &name } else { "…" })
    }

    pub fn has(&self, key: &str) -> bool {
        let settings = self.unread.settings.borrow();
        settings.get(&format!("{}{key}", self.prefix)).is_some_and(|value| !value.trim().is_empty())
    }

    /// Adds a setting, unless the file has it. `value` may refer to the pipeline's variables.
    pub fn set_default(&self, key: &str, value: impl Into<Text>) {
        if !self.has(key) {
            let value = value.into().as_written().replace("${", "${env:");
            self.unread.settings.borrow_mut().insert(format!("{}{key}", self.prefix), value);
        }
    }

    /// The name under which a setting is given, of its present name and its old one.
    pub fn either<'k>(&self, key: &'k str, old_key: &'k str) -> &'k str {
        let (used, unused) =
            if self.has(key) || !self.has(old_key) { (key, old_key) } else { (old_key, key) };
        self.unneeded(&[unused], "another setting replaces it");
        used
    }

    /// The value with its config providers' references still in it.
    pub fn raw(&self, key: &str) -> Option<String> {
        self.take(key).filter(|value| !value.is_empty())
    }

    /// A value that the translation depends on. It may be empty.
    pub fn text_or_empty(&self, key: &str) -> Option<String> {
        let value = self.take(key)?;
        if REFERENCE.is_match(&value) {
            self.refuse(key, "the translation depends on this value, so put it in place of the config provider's reference");
            return None;
        }
        Some(value)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.text_or_empty(key).filter(|value| !value.is_empty())
    }

    pub fn require(&self, key: &str) {
        if !self.has(key) {
            self.refuse(key, "the setting is required");
        }
    }

    pub fn required(&self, key: &str) -> Option<String> {
        self.require(key);
        self.text(key)
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        let text = self.text(key).unwrap_or_default();
        if text.split(',').count() > MAX_ITEMS {
            self.refuse(key, &format!("the list has more than {MAX_ITEMS} items"));
            return Vec::new();
        }
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// The meaning of one of several words, in any letter case. The first is the default.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> T {
        let chosen = self.text(key).and_then(|word| {
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word));
            if found.is_none() {
                let names: Vec<_> = choices.iter().map(|(name, _)| format!("`{name}`")).collect();
                self.refuse(key, &format!("only these values can be translated: {}", names.join(", ")));
            }
            found
        });
        chosen.unwrap_or(&choices[0]).1
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.choice(
            key,
            &[(default.to_string().as_str(), default), ((!default).to_string().as_str(), !default)],
        )
    }

    pub fn number(&self, key: &str) -> Option<u32> {
        self.text(key)?.parse().map_err(|_| self.refuse(key, "expected a whole number")).ok()
    }

    /// A number, or `Some(None)` for one that is not positive, which turns a limit off.
    pub fn limit(&self, key: &str) -> Option<Option<u32>> {
        let number: i64 =
            self.text(key)?.parse().map_err(|_| self.refuse(key, "expected a whole number")).ok()?;
        Some((number > 0).then(|| number.try_into().unwrap_or(u32::MAX)))
    }

    /// A value that is only passed on. Each config provider's reference becomes a variable.
    pub fn template(&self, key: &str) -> Option<Text> {
        Some(self.with_variables(&self.raw(key)?))
    }

    pub fn with_variables(&self, value: &str) -> Text {
        let mut text = Text::default();
        let mut end = 0;
        for reference in REFERENCE.captures_iter(value) {
            let whole = reference.get(0).map_or(0..0, |whole| whole.range());
            text = text.then(&value[end..whole.start]).then(self.provided(&reference));
            end = whole.end;
        }
        text.then(&value[end..])
    }

    /// A variable in place of a secret setting.
    pub fn secret(&self, key: &str, variable: &str) -> Option<Text> {
        Some(self.hide(&self.raw(key)?, variable, &format!("the value of `{}`", self.name(key))))
    }

    /// A variable in place of `secret`, which `description` describes.
    pub fn hide(&self, secret: &str, variable: &str, description: &str) -> Text {
        match REFERENCE.captures(secret).filter(|reference| &reference[0] == secret && &reference[1] == "env")
        {
            Some(reference) => self.provided(&reference),
            None => self.report.variable(variable, description),
        }
    }

    fn provided(&self, reference: &Captures<'_>) -> Text {
        let (provider, path) = (&reference[1], &reference[2]);
        let key = path.rsplit(':').next().unwrap_or(path);
        let is_name = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if provider == "env" && is_name {
            return self.report.inherited_variable(key);
        }
        self.report.variable(
            key,
            &format!("what the config provider `{provider}` gives for `{}`", path.escape_debug()),
        )
    }

    /// Takes the settings with these names. A name that ends in `*` stands for all that start with it.
    pub fn take_all(&self, patterns: &[&str]) -> Vec<(String, String)> {
        let matches = |name: &str| {
            let Some(key) = name.strip_prefix(&self.prefix) else { return false };
            patterns.iter().any(|pattern| {
                pattern.strip_suffix('*').map_or(key == *pattern, |start| key.starts_with(start))
            })
        };
        let mut settings = self.unread.settings.borrow_mut();
        let taken = settings.extract_if(.., |name, _| matches(name));
        taken.map(|(name, value)| (name[self.prefix.len()..].to_owned(), value.trim().to_owned())).collect()
    }

    pub fn take_rest(&self) -> Vec<String> {
        self.take_all(&["*"]).into_iter().map(|(key, _)| key).collect()
    }

    pub fn unneeded(&self, patterns: &[&str], reason: &str) {
        for (key, _) in self.take_all(patterns) {
            self.note_unneeded(&key, reason);
        }
    }

    pub fn note_unneeded(&self, key: &str, reason: &str) {
        self.report.note(NoteKind::Unneeded, Some(self.name(key)), reason);
    }

    pub fn warn_if_set(&self, patterns: &[&str], text: &str) {
        self.take_all(patterns)
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .for_each(|(key, _)| self.warn(key, text));
    }

    pub fn refuse_if_set(&self, patterns: &[&str], reason: &str) {
        let set = self.take_all(patterns).into_iter().filter(|(_, value)| !value.is_empty());
        set.for_each(|(key, _)| self.refuse(&key, reason));
    }

    /// Refuses any value other than `accepted`.
    pub fn only(&self, key: &str, accepted: &str, reason: &str) {
        if self.text(key).is_some_and(|value| !value.eq_ignore_ascii_case(accepted)) {
            self.refuse(key, reason);
        }
    }

    pub fn warn(&self, key: &str, text: &str) {
        self.report.note(NoteKind::Warning, Some(self.name(key)), text);
    }

    pub fn refuse(&self, key: &str, reason: &str) {
        self.report.note(NoteKind::Refused, Some(self.name(key)), reason);
    }

    pub fn assume(&self, text: &str) {
        self.report.note(NoteKind::Assumed, None, text);
    }

    /// Kafka Connect trims every value.
    fn take(&self, key: &str) -> Option<String> {
        let value = self.unread.settings.borrow_mut().remove(&format!("{}{key}", self.prefix))?;
        Some(value.trim().to_owned())
    }
}

pub fn is_reference(value: &str) -> bool {
    REFERENCE.find(value).is_some_and(|reference| reference.as_str() == value)
}

pub fn without_references(value: &str) -> String {
    REFERENCE.replace_all(value, " ").into_owned()
}
