//! Tells a pipeline that has moved from another pipeline that has the same name.
//!
//! The guard rows belong to a pipeline's name. A copy of its file that keeps the name is judged by the original's
//! versions, so its records are dropped as duplicates. Nothing in one file shows that it is a copy. So the store keeps
//! what the pipeline last read and wrote, and the next start is compared with that.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Where a pipeline reads and writes. Stores save it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Binding {
    /// The name of the pipeline's file, without its folder, which may change with each deployment.
    pub file: String,
    /// `None` for a run that reads a file.
    pub input: Option<Input>,
    pub tables: Vec<String>,
    /// The servers of an external plugin. See [`endpoint`].
    pub endpoints: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    pub topics: Vec<String>,
    pub pattern: Option<String>,
    pub group: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// No change, or one that keeps a topic and a target.
    None,
    Topics,
    Target,
    /// The target has changed, and so have the topics, the group or the file. A move needs only one change.
    Copy,
}

/// A server, with a short digest of the URL that is called on it. The URL itself may have a secret.
pub fn endpoint(host: &str, url: Option<&str>) -> String {
    match url {
        Some(url) => format!("{host} (URL digest {})", hex::encode(&Sha256::digest(url.trim())[..4])),
        None => host.to_owned(),
    }
}

impl Binding {
    /// `tables_are_gone` says that this binding's tables no longer exist, as after a rename. `matches` tells whether a
    /// pattern matches a topic.
    pub fn change_to(
        &self,
        new: &Self,
        tables_are_gone: bool,
        matches: impl Fn(&str, &str) -> bool,
    ) -> Change {
        let inputs = self.input.as_ref().zip(new.input.as_ref());
        let has_other_topics = inputs.is_some_and(|(old, new)| !old.shares_a_topic(new, &matches));
        let has_other_group = inputs.is_some_and(|(old, new)| old.group != new.group);
        match (self.has_other_target(new), has_other_topics) {
            (false, false) => Change::None,
            (false, true) => Change::Topics,
            (true, true) => Change::Copy,
            (true, false) if !tables_are_gone && (has_other_group || self.file != new.file) => Change::Copy,
            (true, false) => Change::Target,
        }
    }

    /// A plugin that declares no table and no server has an unknown target, which counts as the same.
    pub fn has_other_target(&self, new: &Self) -> bool {
        let is_kept = |old: &String| new.targets().any(|target| target.eq_ignore_ascii_case(old));
        self.targets().next().is_some() && new.targets().next().is_some() && !self.targets().any(is_kept)
    }

    /// The binding to save when `new` starts. A run that reads a file doesn't replace what is known of Kafka.
    pub fn followed_by(&self, new: &Self) -> Self {
        match (&self.input, &new.input) {
            (Some(_), None) => Self { file: self.file.clone(), input: self.input.clone(), ..new.clone() },
            _ => new.clone(),
        }
    }

    /// Such as "`orders.yaml`, from `orders` as the group `shop`, to the table `orders`".
    pub fn describe(&self) -> String {
        let mut text = format!("`{}`", self.file);
        if let Some(Input { topics, pattern, group }) = &self.input {
            let matching = pattern.as_ref().map(|pattern| format!("the topics that match `{pattern}`"));
            let topics = matching.unwrap_or_else(|| format!("`{}`", topics.join("`, `")));
            text += &format!(", from {topics} as the group `{group}`");
        }
        if !self.tables.is_empty() {
            text += &format!(", to the table `{}`", self.tables.join("`, `"));
        }
        if !self.endpoints.is_empty() {
            text += &format!(", to {}", self.endpoints.join(", "));
        }
        text
    }

    fn targets(&self) -> impl Iterator<Item = &String> {
        self.tables.iter().chain(&self.endpoints)
    }
}

impl Input {
    fn shares_a_topic(&self, other: &Self, matches: &impl Fn(&str, &str) -> bool) -> bool {
        let reads = |input: &Self, topic: &String| {
            input.topics.contains(topic)
                || input.pattern.as_ref().is_some_and(|pattern| matches(pattern, topic))
        };
        (self.pattern.is_some() && self.pattern == other.pattern)
            || self.topics.iter().any(|topic| reads(other, topic))
            || other.topics.iter().any(|topic| reads(self, topic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A binding from `FILE TOPICS GROUP TABLES`. `-` is nothing, and `*` ends a pattern.
    fn binding(words: &str) -> Binding {
        let [file, topics, group, tables] = Vec::from_iter(words.split(' '))[..] else { panic!("{words}") };
        let list =
            |text: &str| text.split(',').filter(|name| *name != "-").map(str::to_owned).collect::<Vec<_>>();
        let pattern = topics.strip_suffix('*').map(str::to_owned);
        let named = if pattern.is_some() { Vec::new() } else { list(topics) };
        let input = (topics != "-").then(|| Input { topics: named, pattern, group: group.into() });
        Binding { file: file.into(), input, tables: list(tables), endpoints: Vec::new() }
    }

    #[test]
    fn one_change_is_a_move_and_another_target_with_a_second_change_is_a_copy() {
        for (new, tables_are_gone, expected) in [
            ("f a,b g t", false, Change::None),
            ("other b,c other T,u", false, Change::None),
            ("f a* g t", false, Change::None),
            ("other - - t", false, Change::None),
            ("other c other t", false, Change::Topics),
            ("f c g -", false, Change::Topics),
            ("f a g u", false, Change::Target),
            ("other a other u", true, Change::Target),
            ("f c g u", false, Change::Copy),
            ("f c* g u", true, Change::Copy),
            ("f a other u", false, Change::Copy),
            ("other a g u", false, Change::Copy),
            ("other - - u", false, Change::Copy),
        ] {
            let matches = |prefix: &str, topic: &str| topic.starts_with(prefix);
            assert_eq!(
                binding("f a,b g t").change_to(&binding(new), tables_are_gone, matches),
                expected,
                "{new}"
            );
        }
    }

    #[test]
    fn a_run_on_a_file_keeps_what_is_known_of_kafka() {
        assert_eq!(binding("f a g t").followed_by(&binding("backfill - - t")), binding("f a g t"));
        assert_eq!(binding("backfill - - t").followed_by(&binding("f a g t")), binding("f a g t"));
    }
}
