//! Which row a record writes, how, and with which fields.

use keylane_syntax::selector::{Selector, SourceField};

use crate::draft::{Draft, LAST_OFFSET_WINS};
use crate::key::Key;
use crate::settings::Settings;
use crate::transforms::{field, fields};
use crate::yaml::{Map, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    Insert,
    Upsert,
    Update,
}

/// Where the primary key comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyMode {
    None,
    /// The record's topic, partition and offset.
    Kafka,
    Key,
    Value,
    Headers,
}

pub struct Rows {
    pub write: Write,
    pub mode_key: &'static str,
    pub mode: KeyMode,
    pub fields_key: &'static str,
    pub fields: Vec<String>,
    pub deletes: bool,
    /// The only fields to write, and the fields to leave out. Each is for one topic or for all.
    pub kept: Vec<(Option<String>, String)>,
    pub dropped: Vec<(Option<String>, String)>,
}

enum PrimaryKey {
    /// Each column, and its value. With no columns, the table has no key.
    Columns(Vec<(String, Selector)>),
    /// Every field of the Kafka key, each in the column of its name.
    KafkaKey,
}

impl Rows {
    pub fn translate(
        self,
        settings: &Settings<'_>,
        creates_tables: bool,
        draft: &mut Draft,
        config: &mut Map,
    ) {
        let mut primary = self.primary_key(settings, draft).unwrap_or_else(|reason| {
            settings.refuse(self.mode_key, &reason);
            PrimaryKey::Columns(Vec::new())
        });
        // Only the message says whether its key is a struct. A key of Debezium's always is.
        if let (KeyMode::Key, Key::Sent { .. }, [name]) = (self.mode, &draft.key, &self.fields[..])
            && draft.format != "debezium"
        {
            draft.source.set("key_field", name.as_str());
        }
        // Beside `offset` in a key, `topic` is the topic as sent. The sink writes the topic as routed.
        if let PrimaryKey::Columns(columns) = &mut primary
            && let Some((name, topic @ Selector::Topic)) = columns.first_mut().filter(|_| draft.is_routed)
        {
            draft.steps.push(Map::of("set", Map::of(&field(name), Map::of("from", "topic"))));
            *topic = Selector::Value(vec![name.clone()]);
        }
        let columns = if let PrimaryKey::Columns(columns) = &primary { &columns[..] } else { &[] };
        self.choose_fields(columns, draft);
        draft.ignores_deletes = !self.deletes;

        let has_key = self.mode != KeyMode::None;
        if !has_key && !self.fields.is_empty() {
            settings.note_unneeded(self.fields_key, "the sink ignores it when there is no primary key");
        }
        if !has_key && (self.write != Write::Insert || self.deletes) {
            settings.refuse(self.mode_key, "only an insert works with no primary key");
        }
        // A record's place is new each time, so an upsert of it is an insert, and gives a created table its key.
        // Only an upsert writes a key's fields without their names. A created table has them as its primary key.
        let needs_upsert = matches!(primary, PrimaryKey::KafkaKey) && !draft.tolerates_errors;
        let is_keyed_insert =
            self.deletes || (creates_tables && (self.mode == KeyMode::Kafka || needs_upsert));
        let appends = self.write == Write::Insert && !is_keyed_insert;
        if appends {
            self.append(settings, &primary, creates_tables, draft, config);
        } else {
            self.match_rows(settings, &primary, draft, config);
        }
        // An upsert finds the column of `key.id` by its name.
        let is_implied = |(name, selector): &&(String, Selector)| {
            selector.path() == [name.as_str()] && (!appends || matches!(selector, Selector::Value(_)))
        };
        let named = columns.iter().filter(|column| !is_implied(column));
        config.set("columns", named.map(|(name, selector)| (name, selector)).collect::<Map>());
    }

    fn append(
        &self,
        settings: &Settings<'_>,
        primary: &PrimaryKey,
        creates_tables: bool,
        draft: &mut Draft,
        config: &mut Map,
    ) {
        let mut key = vec!["topic", "partition"];
        // A held record makes its key wait, so a connector that went on past a bad record needs a key for each record.
        key.extend(draft.tolerates_errors.then_some("offset"));
        draft.identity = Some(match draft.tolerates_errors {
            true => "Each message is one new row, and is inserted once. Rows are inserted in no fixed order"
                .into(),
            false => {
                "Each message is one new row, and is inserted once, in the order of its partition's offsets"
                    .into()
            }
        });
        // A captured row has its key's fields, unless a step removes them.
        let keeps_fields =
            |step: &Map| ["set", "route", "filter"].iter().any(|action| step.get(action).is_some());
        let has_key_fields = draft.format == "debezium" && draft.steps.iter().all(keeps_fields);
        if matches!(primary, PrimaryKey::KafkaKey) && !has_key_fields {
            let reason =
                format!("an insert writes only the key's fields that are named in `{}`", self.fields_key);
            settings.refuse(self.mode_key, &reason);
        }
        if creates_tables && self.mode != KeyMode::None {
            settings.warn(self.mode_key, "a table that keylane creates for inserts has no primary key");
        }
        config.set("key", Node::list(key));
        config.set("version", Node::list(["offset"]));
        config.set("mode", "every");
        config.set("write", "append");
    }

    fn match_rows(&self, settings: &Settings<'_>, primary: &PrimaryKey, draft: &mut Draft, config: &mut Map) {
        let key: Vec<_> = match primary {
            PrimaryKey::Columns(columns) => columns.iter().map(|(_, selector)| selector.clone()).collect(),
            PrimaryKey::KafkaKey => vec![Selector::Source(SourceField::Key)],
        };
        if matches!(primary, PrimaryKey::KafkaKey) && draft.format != "debezium" {
            draft.format = "connect";
        }
        draft.identity =
            Some(format!("A row is identified by `key`, from `{}`. {LAST_OFFSET_WINS}", self.mode_key));
        config.set("key", Node::list(&key));
        config.set("version", Node::list(["offset"]));
        match self.write {
            Write::Update => {
                config.set("write", "update");
                settings.warn(
                    "insert.mode",
                    "a record whose row is missing is held, where the connector drops it",
                );
                draft.tolerates_errors = true;
            }
            Write::Insert if self.mode != KeyMode::Kafka => {
                settings.warn(
                    "insert.mode",
                    "a second record of a key updates its row, where the connector fails",
                );
            }
            Write::Insert | Write::Upsert => {}
        }
    }

    fn primary_key(&self, settings: &Settings<'_>, draft: &Draft) -> Result<PrimaryKey, String> {
        let unnamed = || format!("name the key's columns in `{}`", self.fields_key);
        let named = |find: &dyn Fn(&String) -> Option<Selector>| -> Option<Vec<_>> {
            self.fields.iter().map(|name| Some((name.clone(), find(name)?))).collect()
        };
        let columns = match (self.mode, &draft.key) {
            (KeyMode::None, _) => Some(Vec::new()),
            (KeyMode::Kafka, _) => {
                let defaults =
                    ["__connect_topic", "__connect_partition", "__connect_offset"].map(String::from);
                let names = if self.fields.is_empty() { &defaults[..] } else { &self.fields };
                if names.len() != defaults.len() {
                    return Err(format!("`{}` must name three columns, or none", self.fields_key));
                }
                Some(
                    names
                        .iter()
                        .cloned()
                        .zip([Selector::Topic, Selector::Partition, Selector::Offset])
                        .collect(),
                )
            }
            (KeyMode::Key, Key::Unknown(_)) => None,
            (KeyMode::Key, Key::Fields(all)) if self.fields.is_empty() => Some(all.clone()),
            (KeyMode::Key, Key::Sent { renames, excluded }) if self.fields.is_empty() => {
                // `source.key` follows the steps that rename the value's fields.
                if !excluded.is_empty()
                    || !renames.iter().all(|rename| draft.renames.contains(rename))
                    || draft.format == "raw"
                {
                    return Err(unnamed());
                }
                if draft.renames.len() > renames.len() {
                    settings.assume(&format!(
                        "Only the key's own transforms rename its fields. If not, {}",
                        unnamed()
                    ));
                }
                return Ok(PrimaryKey::KafkaKey);
            }
            _ if self.fields.is_empty() => return Err(unnamed()),
            (KeyMode::Key, Key::Scalar(selector)) => {
                named(&|_| (self.fields.len() == 1).then(|| selector.clone()))
            }
            (KeyMode::Key, key) => named(&|name| key.field(name)),
            (KeyMode::Value, _) => named(&|name| Some(Selector::Value(vec![name.clone()]))),
            (KeyMode::Headers, _) if !draft.changed_headers.is_empty() => {
                return Err("a transform changes the headers, and keylane reads headers as sent".into());
            }
            (KeyMode::Headers, _) => {
                settings.assume(&format!("A record has only the headers in `{}`", self.fields_key));
                named(&|name| Some(Selector::Header(name.clone())))
            }
        };
        columns.map(PrimaryKey::Columns).ok_or_else(|| draft.key.problem())
    }

    /// The key's fields are always written.
    fn choose_fields(&self, columns: &[(String, Selector)], draft: &mut Draft) {
        let in_key: Vec<&str> = columns.iter().filter_map(|(_, selector)| selector.value_field()).collect();
        let of_topic = |list: &[(Option<String>, String)], topic: Option<&str>| -> Vec<String> {
            list.iter().filter(|(only, _)| only.as_deref() == topic).map(|(_, name)| name.clone()).collect()
        };
        let mut topics: Vec<&str> =
            self.kept.iter().chain(&self.dropped).filter_map(|(topic, _)| topic.as_deref()).collect();
        topics.sort_unstable();
        topics.dedup();
        for topic in topics.iter().copied().map(Some).chain([None]) {
            let (action, list) =
                if self.kept.is_empty() { ("drop", &self.dropped) } else { ("keep", &self.kept) };
            let mut names = of_topic(list, None);
            names.extend(topic.into_iter().flat_map(|topic| of_topic(list, Some(topic))));
            names.retain(|name| !in_key.contains(&name.as_str()));
            if action == "keep" {
                names.splice(..0, in_key.iter().map(|name| (*name).to_owned()));
            }
            if names.is_empty() {
                continue;
            }
            let others = (!topics.is_empty()).then(|| Map::of("not", Node::list(topics.clone())).into());
            let mut step = Map::of(action, fields(&names));
            step.set_some("when", topic.map(Node::from).or(others).map(|topic| Map::of("topic", topic)));
            draft.steps.push(step);
        }
    }
}
