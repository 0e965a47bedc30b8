//! The contract: how a plugin declares each record's key and version, and how the host finds them in a message.

pub mod filter;
mod grants;
pub mod identify;
mod select;
mod stored;
pub(crate) mod view;

use std::str::FromStr;
use std::time::Duration;

pub use keylane_syntax::version::{PartKind, VersionSelector};
pub use keylane_syntax::{change_log, columns, selector};

pub use self::grants::Grants;
pub use self::stored::StoredContract;
use crate::contract::selector::{Selector, SourceField};
use crate::zones::Zones;

/// The maximum number of selectors in a key or a version.
pub const MAX_PARTS: usize = 32;

const MAX_LINGER: Duration = Duration::from_secs(60);

/// Which of a key's records are applied. The names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Mode {
    Latest,
    Every,
    Sequence,
}

impl Mode {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Transactional,
    External,
}

/// A contract as the plugin returned it, before the host has checked it.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub key: Vec<String>,
    pub version: Vec<String>,
    pub mode: Mode,
    pub first: Option<i64>,
    pub id: Option<String>,
    pub effect: Effect,
    pub needs: Grants,
    pub max_batch: u32,
    pub linger: Option<Duration>,
    pub is_fenced: bool,
    pub select: Vec<String>,
    pub soft_deletes: bool,
    pub logs_keyless_tables: bool,
}

impl Declaration {
    /// A transactional plugin in mode `latest` that needs no grants.
    pub fn new(key: &[&str], version: &[&str]) -> Self {
        Self {
            key: key.iter().map(ToString::to_string).collect(),
            version: version.iter().map(ToString::to_string).collect(),
            mode: Mode::Latest,
            first: None,
            id: None,
            effect: Effect::Transactional,
            needs: Grants::default(),
            max_batch: 100,
            linger: None,
            is_fenced: false,
            select: Vec::new(),
            soft_deletes: false,
            logs_keyless_tables: false,
        }
    }
}

/// An error in a plugin's configuration or contract.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The key of `plugin.config` that most likely caused the error.
    pub setting: Option<String>,
    pub message: String,
}

/// A [`Declaration`] that has been checked and parsed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Contract {
    pub key: Vec<Selector>,
    pub version: Vec<VersionSelector>,
    pub mode: Mode,
    /// A key's first version, in mode `sequence`.
    pub first: i64,
    pub id: Option<Selector>,
    pub effect: Effect,
    pub needs: Grants,
    pub max_batch: usize,
    /// How long a record of an external plugin may wait for a call to fill.
    pub linger: Option<Duration>,
    /// Whether the target refuses a record whose [`Fence`](crate::guard::Fence) is lower than the key's last one.
    pub is_fenced: bool,
    pub select: Vec<Selector>,
    /// Whether the plugin keeps a deleted row, and only marks it.
    pub soft_deletes: bool,
    /// Whether `source.key` is the change's place in Kafka, if its table has no primary key.
    pub logs_keyless_tables: bool,
    /// The pipeline sets these, not the plugin.
    pub zones: Zones,
}

impl Contract {
    /// Checks a declaration, and returns all of its errors.
    pub fn new(declared: Declaration) -> Result<Self, Vec<Problem>> {
        let mut problems = Problems::default();
        for (setting, selectors) in [("key", &declared.key), ("version", &declared.version)] {
            let message = format!("the contract has no {setting}, which keylane needs to order records");
            problems.require(!selectors.is_empty(), setting, message);
            let message = format!("a {setting} has at most {MAX_PARTS} parts");
            problems.require(selectors.len() <= MAX_PARTS, setting, message);
        }
        let message = "an external plugin gets no SQL, so it can't need tables or raw SQL";
        let needs_sql = declared.needs.raw_sql || !declared.needs.tables.is_empty();
        problems.require(declared.effect == Effect::Transactional || !needs_sql, "effect", message);
        let message = "a transactional plugin gets no HTTP, so it can't need hosts";
        problems.require(
            declared.effect == Effect::External || declared.needs.hosts.is_empty(),
            "hosts",
            message,
        );
        let message = "a transactional plugin can't use Redis, because its commands can't be rolled back";
        problems.require(
            declared.effect == Effect::External || declared.needs.redis.is_empty(),
            "effect",
            message,
        );
        let message = "`first` can be used only in mode `sequence`";
        problems.require(declared.first.is_none() || declared.mode == Mode::Sequence, "first", message);
        problems.require(
            declared.id.is_none() || declared.mode == Mode::Every,
            "id",
            "`id` can be used only in mode `every`",
        );
        problems.require(declared.max_batch > 0, "max_batch", "the contract's max batch must be at least 1");
        let is_valid = |linger| linger <= MAX_LINGER && declared.effect == Effect::External;
        let message =
            "only an external plugin can have a linger, which is a number of milliseconds up to 60000";
        problems.require(declared.linger.is_none_or(is_valid), "linger", message);
        let may_be_fenced = declared.effect == Effect::External && declared.mode == Mode::Latest;
        let message = "only an external plugin in mode `latest` can be fenced";
        problems.require(!declared.is_fenced || may_be_fenced, "mode", message);
        let contract = Self {
            key: problems.parse("key", &declared.key),
            version: problems.parse("version", &declared.version),
            mode: declared.mode,
            first: declared.first.unwrap_or(1),
            id: problems.parse("id", declared.id.as_slice()).pop(),
            effect: declared.effect,
            needs: declared.needs,
            max_batch: declared.max_batch as usize,
            linger: declared.linger,
            is_fenced: declared.is_fenced,
            select: problems.parse("columns", &declared.select),
            soft_deletes: declared.soft_deletes,
            logs_keyless_tables: declared.logs_keyless_tables,
            zones: Zones::default(),
        };
        let has_row_key = contract.key.contains(&Selector::Source(SourceField::Key));
        let message = "a log of the tables that have no primary key needs `source.key` in the key";
        problems.require(!contract.logs_keyless_tables || has_row_key, "keyless", message);
        let is_counter = contract.version.is_empty() || contract.has_integer_version();
        let message = "mode `sequence` needs one version that counts 1, 2, 3 for each key; for other versions, use mode `every`";
        problems.require(contract.mode != Mode::Sequence || is_counter, "version", message);
        if problems.0.is_empty() { Ok(contract) } else { Err(problems.0) }
    }

    /// The selectors of the key, the version and the id.
    pub fn identifying(&self) -> impl Iterator<Item = &Selector> {
        self.key.iter().chain(self.version.iter().map(|part| &part.selector)).chain(&self.id)
    }

    /// Whether the key or the id has a part of the message's place in Kafka. Their `topic` is then never routed, because
    /// two topics that are routed to one name still have the same partitions and offsets.
    pub(crate) fn identifies_by_place(&self) -> bool {
        self.key
            .iter()
            .chain(&self.id)
            .any(|selector| matches!(selector, Selector::Partition | Selector::Offset))
    }

    /// Whether the version is one integer, and not a position.
    pub fn has_integer_version(&self) -> bool {
        matches!(self.version[..], [VersionSelector { kind: PartKind::Integer, .. }])
    }

    pub fn has_source_position(&self) -> bool {
        self.version.iter().any(|part| part.selector == Selector::Source(SourceField::Position))
    }

    /// Whether the row gives the whole version, so that a delete has no version of its own.
    pub fn has_version_in_row(&self) -> bool {
        self.version.iter().all(|part| matches!(part.selector, Selector::Value(_) | Selector::Key(_)))
    }

    pub fn to_stored(&self) -> StoredContract {
        // Another zone would give the same record another version.
        let version = |part: &VersionSelector| match self.zones.of_messages() {
            Some(zone) if part.kind == PartKind::Timestamp && part.selector != Selector::Timestamp => {
                format!("{part} in {zone}")
            }
            _ => part.to_string(),
        };
        StoredContract {
            key: self.key.iter().map(ToString::to_string).collect(),
            version: self.version.iter().map(version).collect(),
            mode: self.mode.name().to_owned(),
            id: self.id.as_ref().map(ToString::to_string),
            transform: Vec::new(),
        }
    }
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn require(&mut self, is_valid: bool, setting: &str, message: impl Into<String>) {
        if !is_valid {
            self.0.push(Problem { setting: Some(setting.to_owned()), message: message.into() });
        }
    }

    fn parse<T: FromStr<Err = String>>(&mut self, setting: &str, texts: &[String]) -> Vec<T> {
        let parse =
            |text: &String| text.parse().map_err(|message| self.require(false, setting, message)).ok();
        texts.iter().filter_map(parse).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_problems_are_reported_at_once() {
        let declared =
            Declaration { max_batch: 0, ..Declaration::new(&[], &["value.v as date", "offset as text"]) };
        let problems = Contract::new(declared).unwrap_err();
        let settings: Vec<_> = problems.iter().map(|problem| problem.setting.as_deref().unwrap()).collect();
        assert_eq!(settings, ["key", "max_batch", "version", "version"]);
    }

    #[test]
    fn a_sequence_needs_one_integer_version() {
        let sequence = |version| {
            Contract::new(Declaration { mode: Mode::Sequence, ..Declaration::new(&["key"], version) })
        };
        assert!(sequence(&["value.v"]).is_ok());
        for version in [&["offset"][..], &["value.v as timestamp"], &["value.a", "value.b"]] {
            assert!(sequence(version).unwrap_err()[0].message.contains("counts 1, 2, 3"));
        }
    }
}
