//! The table that a record goes to.
//!
//! In `table`, `{topic}` has underscores for its dots. Some sinks take a dot as the end of a schema's name instead.

use crate::connectors::routes::rename_topics;
use crate::draft::Draft;
use crate::settings::Settings;
use crate::yaml::Map;

const TOPIC: &str = "${topic}";

const SOURCE_PARTS: [(&str, &str); 3] = [
    ("${source.table}", "{source.table}"),
    ("${source.db}", "{source.database}"),
    ("${source.schema}", "{source.schema}"),
];

/// The characters that the sink replaces with underscores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replaced {
    Nothing,
    /// Those of the topic's name.
    Dots,
    AllButWords,
}

pub struct Tables {
    pub key: &'static str,
    pub format: String,
    pub replaced: Replaced,
    /// Each topic and its table. If there are any, they replace `format`.
    pub mapping: Vec<(String, String)>,
}

impl Tables {
    pub fn read(settings: &Settings<'_>, key: &'static str) -> Self {
        let format = settings.text(key).unwrap_or_else(|| TOPIC.into());
        Self { key, format, replaced: Replaced::Nothing, mapping: Vec::new() }
    }

    pub fn reads_source(&self) -> bool {
        self.format.contains("${source.")
    }

    /// `is_folded` says that the database turns the name into lower case.
    pub fn translate(self, settings: &Settings<'_>, is_folded: bool, draft: &mut Draft, config: &mut Map) {
        let key = if self.mapping.is_empty() { self.key } else { "topics.to.tables.mapping" };
        match self.table(settings, draft).and_then(|table| checked(&table).map(|()| table)) {
            Ok(table) if is_folded => {
                config.set("table", table.to_lowercase());
                config.set_some("table_case", table.contains('{').then_some("lower"));
            }
            Ok(table) => config.set("table", table),
            Err(reason) => settings.refuse(key, reason),
        }
    }

    fn table(&self, settings: &Settings<'_>, draft: &mut Draft) -> Result<String, &'static str> {
        let template = self.template(draft)?;
        let mapped =
            (!self.mapping.is_empty()).then(|| self.mapping.iter().map(|(topic, _)| topic.clone()).collect());
        if mapped.is_none() && (!self.format.contains(TOPIC) || self.reads_source()) {
            return Ok(template);
        }
        let Some(topics) = draft.topics.clone().or(mapped) else {
            match self.replaced {
                Replaced::Dots => {}
                Replaced::AllButWords => settings.assume("No topic has a `-`, which keylane keeps in a table's name"),
                Replaced::Nothing if draft.may_have_dots => {
                    return Err("the sink takes a dot in a topic as the end of a schema's name, and keylane doesn't; \
                                list the topics in `topics`, or remove the dots with a RegexRouter");
                }
                Replaced::Nothing => settings.assume(
                    "No topic has a dot when it names its table. keylane would write `_` for it, where the sink takes \
                     it as the end of a schema's name",
                ),
            }
            return Ok(template);
        };

        let tables = topics.iter().map(|topic| self.of_topic(topic)).collect::<Option<Vec<_>>>();
        let tables = tables.ok_or("every topic needs a table")?;
        if let Some(only) = tables.first().filter(|first| tables.iter().all(|table| table == *first)) {
            return if only.contains(['{', '}']) { Err(BRACES) } else { Ok(only.clone()) };
        }
        let fits = |(topic, table): (&String, &String)| {
            template.replace("{topic}", &topic.replace('.', "_")) == *table
        };
        if topics.iter().zip(&tables).all(fits) { Ok(template) } else { route_each(&topics, &tables, draft) }
    }

    /// The format, with keylane's selectors in it.
    fn template(&self, draft: &Draft) -> Result<String, &'static str> {
        let source_parts = SOURCE_PARTS
            .into_iter()
            .filter(|_| self.replaced == Replaced::Dots && draft.format == "debezium");
        let parts: Vec<_> = source_parts.chain([(TOPIC, "{topic}")]).collect();
        if parts
            .iter()
            .fold(self.format.clone(), |rest, (part, _)| rest.replace(part, ""))
            .contains(['{', '}'])
        {
            return Err(BRACES);
        }
        let format = match self.replaced {
            Replaced::AllButWords => self.format.split(TOPIC).map(only_words).collect::<Vec<_>>().join(TOPIC),
            _ => self.format.clone(),
        };
        Ok(parts.iter().fold(format, |format, (part, selector)| format.replace(part, selector)))
    }

    /// The name that the sink gives.
    fn of_topic(&self, topic: &str) -> Option<String> {
        if !self.mapping.is_empty() {
            return self.mapping.iter().find(|(known, _)| known == topic).map(|(_, table)| table.clone());
        }
        Some(match self.replaced {
            Replaced::Nothing => self.format.replace(TOPIC, topic),
            Replaced::Dots => self.format.replace(TOPIC, &topic.replace('.', "_")),
            Replaced::AllButWords => only_words(&self.format.replace(TOPIC, topic)),
        })
    }
}

const BRACES: &str = "only ${topic} can be translated, and in Debezium's sink ${source.db}, ${source.schema} and ${source.table}";

fn only_words(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

fn checked(table: &str) -> Result<(), &'static str> {
    let literal =
        SOURCE_PARTS.iter().fold(table.to_owned(), |rest, (_, selector)| rest.replace(selector, ""));
    if literal.contains(['*', '"', '`']) {
        return Err("a table's name can't have `*` or quotes");
    }
    if literal.matches('.').count() > 1 {
        return Err(
            "a table's name has at most one dot, after its schema; remove the others with a RegexRouter",
        );
    }
    Ok(())
}

/// Renames each topic to its table.
fn route_each(topics: &[String], tables: &[String], draft: &mut Draft) -> Result<String, &'static str> {
    let split = |table: &'_ String| table.rfind('.').map_or(0, |dot| dot + 1);
    let schema = tables.first().map_or("", |table| &table[..split(table)]);
    let mut names = Vec::new();
    for (topic, table) in topics.iter().zip(tables) {
        let (own_schema, name) = table.split_at(split(table));
        if own_schema != schema {
            return Err("the tables are in several schemas; use a pipeline for each schema");
        }
        names.push((topic.as_str(), name));
    }
    rename_topics(&names, draft)?;
    Ok(format!("{schema}{{topic}}"))
}
