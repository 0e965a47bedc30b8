//! KCQL, the language in which Lenses' sinks name their topics, targets, fields and keys.

use std::iter::Peekable;
use std::sync::LazyLock;

use keylane_syntax::selector::Selector;
use regex_lite::Regex;

use super::external::tolerate;
use crate::draft::Draft;
use crate::settings::Settings;
use crate::source::RETRIES;
use crate::transforms::{field, fields};
use crate::yaml::Map;

pub const KEY: &str = "kcql";

/// A quoted name, a word, or any other character.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"`[^`]*`|'[^']*'|[^\s,;=()`']+|\S").expect("the pattern is valid"));

const GRAMMAR: &str = "keylane translates INSERT INTO or UPSERT INTO, SELECT with `*` or top-level fields, FROM, PK, \
                       AUTOCREATE, TTL, WITHDOCTYPE, WITHPIPELINE and the property `behavior.on.null.values`";

/// The statements of one connector.
#[derive(Default)]
pub struct Query {
    /// Each topic, and what follows INTO.
    pub targets: Vec<(String, String)>,
    pub rule: Rule,
}

/// The parts of a statement that must be the same for all topics.
#[derive(Default, PartialEq)]
pub struct Rule {
    pub is_upsert: bool,
    /// Each selected field and its new name. Empty for `*`.
    pub fields: Vec<(String, String)>,
    /// The path of each part of the primary key.
    pub key: Vec<Vec<String>>,
    pub ttl_seconds: Option<u32>,
    pub pipeline: Option<String>,
    pub on_tombstone: Option<String>,
}

/// Reads the query and the other settings that all of these sinks have, and adds the steps for its fields.
pub fn read(settings: &Settings<'_>, section: &Settings<'_>, draft: &mut Draft) -> Query {
    let query = section.required(KEY).map(|text| parse(&text)).transpose().unwrap_or_else(|reason| {
        section.refuse(KEY, reason);
        None
    });
    let query = query.unwrap_or_default();
    // The sinks parse a text as JSON.
    if draft.is_raw {
        (draft.format, draft.is_raw) = ("json", false);
    }
    let selected = &query.rule.fields;
    if !selected.is_empty() {
        let names: Vec<_> = selected.iter().map(|(name, _)| name.clone()).collect();
        draft.steps.push(Map::of("keep", fields(&names)));
    }
    let renamed = selected.iter().filter(|(name, alias)| name != alias);
    let renames: Map = renamed.map(|(name, alias)| (field(name), field(alias))).collect();
    if !renames.is_empty() {
        draft.steps.push(Map::of("rename", renames));
    }

    if section.choice("error.policy", &[("THROW", false), ("RETRY", false), ("NOOP", true)]) {
        tolerate(section, "error.policy", draft);
    }
    section.unneeded(&["max.retries", "retry.interval"], RETRIES);
    settings.unneeded(&["connect.progress.enabled"], "keylane logs its progress");
    query
}

impl Rule {
    /// The selector for the field that was sent at `path`.
    pub fn value_field(&self, path: &[String]) -> Result<Selector, &'static str> {
        let mut path = path.to_vec();
        let first = path.first_mut().ok_or("a part of PK must be a field")?;
        if !self.fields.is_empty() {
            let selected = self.fields.iter().find(|(name, _)| name == first);
            let (_, alias) = selected
                .ok_or("keylane reads the key after the steps, so SELECT must have the fields of PK")?;
            first.clone_from(alias);
        }
        Ok(Selector::Value(path))
    }
}

fn parse(text: &str) -> Result<Query, &'static str> {
    let tokens: Vec<_> = TOKEN.find_iter(text).map(|token| token.as_str()).collect();
    let mut query = Query::default();
    for statement in tokens.split(|token| *token == ";").filter(|statement| !statement.is_empty()) {
        let (topic, target, rule) = Parser(statement.iter().peekable()).statement().ok_or(GRAMMAR)?;
        if query.targets.iter().any(|(known, _)| *known == topic) {
            return Err("a pipeline writes a record to one target; use a pipeline for each statement");
        }
        if !query.targets.is_empty() && rule != query.rule {
            return Err(
                "the statements differ in more than their topics and targets; use a pipeline for each",
            );
        }
        query.targets.push((topic, target));
        query.rule = rule;
    }
    if query.targets.is_empty() { Err(GRAMMAR) } else { Ok(query) }
}

/// Each method gives `None` for what it can't translate.
struct Parser<'a>(Peekable<std::slice::Iter<'a, &'a str>>);

impl Parser<'_> {
    fn statement(mut self) -> Option<(String, String, Rule)> {
        let mut rule = Rule { is_upsert: self.accept("UPSERT"), ..Rule::default() };
        let has_target = rule.is_upsert || self.accept("INSERT");
        let target = if has_target { self.name_after("INTO")? } else { String::new() };
        self.expect("SELECT")?;
        if !self.accept("*") {
            rule.fields = self.list(Self::field)?;
        }
        let topic = self.name_after("FROM")?;
        while let Some(clause) = self.0.next() {
            match clause.to_ascii_uppercase().as_str() {
                "PK" => rule.key = self.list(Self::path)?,
                "TTL" => rule.ttl_seconds = Some(self.name_after("=")?.parse().ok()?),
                "WITHPIPELINE" => rule.pipeline = Some(self.name_after("=")?),
                "PROPERTIES" => rule.on_tombstone = Some(self.property("behavior.on.null.values")?),
                // The server has no types, and creates an index anyway.
                "WITHDOCTYPE" => drop(self.name_after("=")?),
                "AUTOCREATE" => {}
                _ => return None,
            }
        }
        Some((topic, target, rule))
    }

    fn field(&mut self) -> Option<(String, String)> {
        let name = self.name().filter(|name| !name.contains(['.', '*']))?;
        let alias = if self.accept("AS") { self.name()? } else { name.clone() };
        Some((name, alias))
    }

    fn path(&mut self) -> Option<Vec<String>> {
        let path: Vec<_> = self.name()?.split('.').map(str::to_owned).collect();
        path.iter().all(|name| !name.is_empty()).then_some(path)
    }

    fn property(&mut self, name: &str) -> Option<String> {
        self.name_after("(").filter(|found| found.eq_ignore_ascii_case(name))?;
        let value = self.name_after("=")?;
        self.expect(")").map(|()| value)
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(",") {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn name_after(&mut self, word: &str) -> Option<String> {
        self.expect(word)?;
        self.name()
    }

    fn name(&mut self) -> Option<String> {
        let name = self.0.next()?.trim_matches(['`', '\'']);
        (!name.is_empty() && !matches!(name, "," | "=" | "(" | ")")).then(|| name.to_owned())
    }

    fn expect(&mut self, word: &str) -> Option<()> {
        self.accept(word).then_some(())
    }

    fn accept(&mut self, word: &str) -> bool {
        self.0.next_if(|token| token.eq_ignore_ascii_case(word)).is_some()
    }
}
