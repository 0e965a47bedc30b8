//! The pipeline so far, and what the connector would know of a record at this point.

use crate::key::Key;
use crate::report::Variable;
use crate::yaml::{Map, Node};

pub const LAST_OFFSET_WINS: &str = "Kafka Connect has no version, so `version` is the offset: of a key's records, the \
    last in its partition wins. Between partitions, the later timestamp wins. If the records have a version of their \
    own, use it";

/// What the connector makes of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Rows,
    /// JSON, in which Kafka Connect writes a timestamp as a number.
    Documents,
    /// The key's and the value's text or bytes. The connector accepts nothing else.
    Bytes,
}

/// What `ExtractNewRecordState` makes of a captured delete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unwrap {
    Tombstone,
    Drop,
    /// The old row with `__deleted`.
    Rewrite,
    RewriteThenTombstone,
}

pub struct Draft {
    pub target: Target,
    pub name: String,
    /// The topics as the transforms have renamed them. `None` if a pattern chooses them.
    pub topics: Option<Vec<String>>,
    /// The last text that a topic's name was matched with or built from has a dot.
    pub may_have_dots: bool,
    pub is_routed: bool,
    pub key: Key,
    /// The value of `source.format`.
    pub format: &'static str,
    pub unwrap: Option<Unwrap>,
    pub drops_tombstones: bool,
    /// Whether the connector skips a tombstone, or fails on one.
    pub ignores_deletes: bool,
    pub has_value_steps: bool,
    /// Whether the connector would write an envelope of Debezium's as it is.
    pub keeps_envelopes: bool,
    /// Whether the value is still the text or the bytes of the message.
    pub is_raw: bool,
    /// Each old and new name of the value's fields.
    pub renames: Vec<(String, String)>,
    /// The headers that transforms have added or removed.
    pub changed_headers: Vec<String>,
    pub tolerates_errors: bool,
    /// Says which key, version and mode the import chose, and why.
    pub identity: Option<String>,
    pub source: Map,
    pub steps: Vec<Map>,
    pub store: Map,
    pub plugin: Map,
    pub http: Map,
    pub redis: Map,
    pub errors: Map,
    pub limits: Map,
}

impl Draft {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            name: String::new(),
            topics: None,
            may_have_dots: false,
            is_routed: false,
            key: Key::SENT,
            format: "connect-json",
            unwrap: None,
            drops_tombstones: false,
            ignores_deletes: false,
            has_value_steps: false,
            keeps_envelopes: false,
            is_raw: false,
            renames: Vec::new(),
            changed_headers: Vec::new(),
            tolerates_errors: false,
            identity: None,
            source: Map::default(),
            steps: Vec::new(),
            store: Map::default(),
            plugin: Map::default(),
            http: Map::default(),
            redis: Map::default(),
            errors: Map::default(),
            limits: Map::default(),
        }
    }

    pub fn into_yaml(mut self, variables: &[Variable]) -> String {
        self.source.set("format", self.format);
        self.set_deletes();
        // No sink gives `__deleted` a meaning.
        if !matches!(self.format, "debezium" | "connect" | "raw") {
            self.source.set("delete_flag", "keep");
        }
        if self.keeps_envelopes && !matches!(self.format, "debezium" | "raw") {
            self.source.set("envelopes", "keep");
        }
        if !self.tolerates_errors {
            self.errors.set("max_held", Node::Number(1));
        }
        let mut yaml = String::from("# Imported from Kafka Connect.\n");
        for sentence in self.identity.iter().flat_map(|identity| identity.split(". ")) {
            yaml += &format!("# {sentence}.\n");
        }
        for Variable { name, value } in variables {
            yaml += &format!("# Set {name} to {value}.\n");
        }
        Map::of("name", self.name)
            .with("source", self.source)
            .with("transform", Node::list(self.steps))
            .with("store", self.store)
            .with("plugin", self.plugin)
            .with("http", self.http)
            .with("redis", self.redis)
            .with("errors", self.errors)
            .with("limits", self.limits)
            .write(&mut yaml, "");
        yaml
    }

    fn set_deletes(&mut self) {
        let has_envelopes = matches!(self.format, "debezium" | "connect");
        match (self.unwrap, self.ignores_deletes) {
            (Some(Unwrap::Rewrite), _) | (Some(Unwrap::RewriteThenTombstone), true) => {
                self.source.set("deletes", "rewrite");
            }
            (Some(Unwrap::Drop), _) => self.source.set("deletes", "ignore"),
            (_, true) if has_envelopes => self.source.set("deletes", "ignore"),
            (None, _) if self.ignores_deletes || self.drops_tombstones => {
                self.source.set("tombstones", "ignore")
            }
            _ => {}
        }
    }
}
