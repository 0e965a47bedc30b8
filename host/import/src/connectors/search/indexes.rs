//! The index that a record goes to.

use crate::connectors::external::check_literal;
use crate::connectors::routes::rename_topics;
use crate::draft::Draft;
use crate::settings::Settings;
use crate::yaml::Map;

pub struct Indexes {
    /// The setting that has the mapping.
    pub key: &'static str,
    /// Each topic and its index.
    pub mapping: Vec<(String, String)>,
    /// Whether a topic that is not in the mapping gives its own name to its index. Otherwise the sink fails.
    pub has_default: bool,
}

impl Indexes {
    pub const OF_TOPICS: Self = Self { key: "topics", mapping: Vec::new(), has_default: true };

    /// Reads a list of `topic:index`.
    pub fn read(settings: &Settings<'_>, key: &'static str) -> Self {
        settings.require(key);
        let pair = |item: &String| {
            let pair =
                item.split_once(':').map(|(topic, index)| (topic.trim().to_owned(), index.trim().to_owned()));
            let pair = pair.filter(|(_, index)| !index.is_empty() && !index.contains(':'));
            if pair.is_none() {
                settings.refuse(key, "expected a list of `topic:index`");
            }
            pair
        };
        Self { key, mapping: settings.list(key).iter().filter_map(pair).collect(), has_default: false }
    }

    pub fn translate(self, settings: &Settings<'_>, draft: &mut Draft, config: &mut Map) {
        // The mapping is already refused.
        if self.mapping.is_empty() && !self.has_default {
            return;
        }
        if let Err(reason) = self.set_index(settings, draft, config) {
            settings.refuse(self.key, reason);
        }
    }

    fn set_index(
        &self,
        settings: &Settings<'_>,
        draft: &mut Draft,
        config: &mut Map,
    ) -> Result<(), &'static str> {
        let topics = match draft.topics.clone() {
            Some(topics) => topics,
            None if self.has_default => self.mapping.iter().map(|(topic, _)| topic.clone()).collect(),
            None => return Err("the import must know each topic's name, so list the topics in `topics`"),
        };
        let indexes = topics.iter().map(|topic| self.of_topic(topic)).collect::<Option<Vec<_>>>();
        let indexes = indexes.ok_or("every topic needs an index")?;
        let is_fixed = draft.topics.is_some() && indexes.iter().all(|index| *index == indexes[0]);
        if let Some(only) = indexes.first().filter(|_| is_fixed) {
            check_literal(settings, self.key, only);
            config.set("index", only.as_str());
            return Ok(());
        }
        let names = topics.iter().zip(&indexes).map(|(topic, index)| match topic.to_lowercase() == *index {
            true => (topic.as_str(), topic.as_str()),
            false => (topic.as_str(), index.as_str()),
        });
        rename_topics(&names.collect::<Vec<_>>(), draft)?;
        config.set("index", "{topic}");
        config.set("index_case", "lower");
        Ok(())
    }

    /// The name that the sink gives.
    fn of_topic(&self, topic: &str) -> Option<String> {
        let mapped =
            self.mapping.iter().find(|(known, _)| known == topic).map(|(_, index)| index.to_lowercase());
        // An index's name can't start with one of these.
        mapped.or_else(|| {
            self.has_default.then(|| topic.strip_prefix(['-', '_']).unwrap_or(topic).to_lowercase())
        })
    }
}
