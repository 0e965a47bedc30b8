//! The contract: what a plugin declares, checked, and the part of it that the store keeps.

pub mod filter;
pub mod identify;
mod select;
pub mod selector;
mod subject;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::contract::selector::{Selector, SourceField};
use crate::named;

/// The most selectors in a key or a version.
pub const MAX_PARTS: usize = 32;

named! {
    Mode {
        Latest = "latest",
        Every = "every",
        Sequence = "sequence",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Transactional,
    External,
}

/// What a plugin asks to use, or what a pipeline allows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants {
    pub tables: Vec<String>,
    pub raw_sql: bool,
    pub hosts: Vec<String>,
}

impl Grants {
    /// Whether everything in `needs` is granted.
    pub fn cover(&self, needs: &Self) -> bool {
        needs.tables.iter().all(|table| self.open(table))
            && needs.hosts.iter().all(|host| self.reach(host))
            && (self.raw_sql || !needs.raw_sql)
    }

    /// Whether `table` is granted. A `*` stands for any text within one name, so it never leaves its schema.
    pub fn open(&self, table: &str) -> bool {
        self.tables.iter().any(|pattern| {
            pattern.split('.').count() == table.split('.').count()
                && pattern.split('.').zip(table.split('.')).all(|(pattern, name)| fits(pattern, name))
        })
    }

    /// Whether `server`, a `host` or `host:port`, is granted. A host alone grants all of its ports.
    pub fn reach(&self, server: &str) -> bool {
        let host =
            server.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map(|(host, _)| host);
        let mut names = [server].into_iter().chain(host);
        names.any(|name| self.hosts.iter().any(|granted| granted.eq_ignore_ascii_case(name)))
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    between.is_some_and(|text| {
        middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1)).is_some()
    })
}

/// A contract in the plugin's own words.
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
    pub select: Vec<String>,
}

impl Declaration {
    /// A transactional plugin in `latest` that needs nothing.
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
            select: Vec::new(),
        }
    }
}

/// A mistake in a plugin's configuration or contract.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The key of `plugin.config` that it most likely comes from.
    pub setting: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartKind {
    Integer,
    Timestamp,
    Text,
    Position,
}

/// One part of a version: where it is, and how it compares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionSelector {
    pub selector: Selector,
    pub kind: PartKind,
}

impl FromStr for VersionSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lowered = text.to_ascii_lowercase();
        let suffix = lowered.rsplit_once(" as ").filter(|(_, kind)| !kind.contains(']'));
        let selector: Selector = text[..suffix.map_or(text.len(), |(head, _)| head.len())].parse()?;
        let kind = match (&selector, suffix.map(|(_, kind)| kind.trim())) {
            (Selector::Offset, None | Some("integer")) | (Selector::Source(SourceField::Position), None) => {
                PartKind::Position
            }
            (Selector::Timestamp, None | Some("integer" | "timestamp")) => PartKind::Timestamp,
            (Selector::Offset | Selector::Timestamp | Selector::Source(SourceField::Position), _) => {
                return Err(format!("`{text}`: `{selector}` has an order of its own, so remove the `as`"));
            }
            (_, None | Some("integer")) => PartKind::Integer,
            (_, Some("timestamp")) => PartKind::Timestamp,
            (_, Some("text")) => PartKind::Text,
            (_, Some(other)) => {
                return Err(format!("`{text}`: a version is an integer, a timestamp or text, not `{other}`"));
            }
        };
        Ok(Self { selector, kind })
    }
}

impl fmt::Display for VersionSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            PartKind::Text => write!(f, "{} as text", self.selector),
            PartKind::Timestamp if self.selector != Selector::Timestamp => {
                write!(f, "{} as timestamp", self.selector)
            }
            _ => write!(f, "{}", self.selector),
        }
    }
}

/// A declaration that the host can enforce.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Contract {
    pub key: Vec<Selector>,
    pub version: Vec<VersionSelector>,
    pub mode: Mode,
    /// A key's first version, in a sequence.
    pub first: i64,
    pub id: Option<Selector>,
    pub effect: Effect,
    pub needs: Grants,
    pub max_batch: usize,
    pub select: Vec<Selector>,
}

impl Contract {
    /// Checks a declaration, and reports all that is wrong with it.
    pub fn new(declared: Declaration) -> Result<Self, Vec<Problem>> {
        let mut problems = Problems::default();
        for (setting, selectors) in [("key", &declared.key), ("version", &declared.version)] {
            let message = format!("the contract has no {setting}; keylane can't keep order without one");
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
        let message = "`first` belongs to mode `sequence`";
        problems.require(declared.first.is_none() || declared.mode == Mode::Sequence, "first", message);
        problems.require(
            declared.id.is_none() || declared.mode == Mode::Every,
            "id",
            "`id` belongs to mode `every`",
        );
        problems.require(declared.max_batch > 0, "max_batch", "the contract's max batch must be at least 1");
        let contract = Self {
            key: problems.parse("key", &declared.key),
            version: problems.parse("version", &declared.version),
            mode: declared.mode,
            first: declared.first.unwrap_or(1),
            id: problems.parse("id", declared.id.as_slice()).pop(),
            effect: declared.effect,
            needs: declared.needs,
            max_batch: declared.max_batch as usize,
            select: problems.parse("columns", &declared.select),
        };
        let counts =
            contract.version.len() <= 1 && contract.version.iter().all(|part| part.kind == PartKind::Integer);
        let message =
            "mode `sequence` needs one version that counts 1, 2, 3 for each key; for others use `every`";
        problems.require(contract.mode != Mode::Sequence || counts, "version", message);
        if problems.0.is_empty() { Ok(contract) } else { Err(problems.0) }
    }

    /// The selectors of the key, the version and the id.
    pub fn identifying(&self) -> impl Iterator<Item = &Selector> {
        self.key.iter().chain(self.version.iter().map(|part| &part.selector)).chain(&self.id)
    }

    pub fn has_source_position(&self) -> bool {
        self.version.iter().any(|part| part.selector == Selector::Source(SourceField::Position))
    }

    pub fn terms(&self) -> StoredContract {
        StoredContract {
            key: self.key.iter().map(ToString::to_string).collect(),
            version: self.version.iter().map(ToString::to_string).collect(),
            mode: self.mode.name().to_owned(),
            id: self.id.as_ref().map(ToString::to_string),
        }
    }
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn require(&mut self, holds: bool, setting: &str, message: impl Into<String>) {
        if !holds {
            self.0.push(Problem { setting: Some(setting.to_owned()), message: message.into() });
        }
    }

    fn parse<T: FromStr<Err = String>>(&mut self, setting: &str, texts: &[String]) -> Vec<T> {
        let parse =
            |text: &String| text.parse().map_err(|message| self.require(false, setting, message)).ok();
        texts.iter().filter_map(parse).collect()
    }
}

/// The part of a contract that gives guard rows their meaning. Stores keep it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredContract {
    pub key: Vec<String>,
    pub version: Vec<String>,
    pub mode: String,
    pub id: Option<String>,
}

impl StoredContract {
    /// A line for each term in which `new` differs.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let show = |terms: &Self| {
            [
                ("key", format!("[{}]", terms.key.join(", "))),
                ("version", format!("[{}]", terms.version.join(", "))),
                ("mode", terms.mode.clone()),
                ("id", terms.id.clone().unwrap_or_else(|| "none".to_owned())),
            ]
        };
        let pairs = show(self).into_iter().zip(show(new)).filter(|(old, new)| old != new);
        pairs.map(|((name, old), (_, new))| format!("{name}: was {old}, is now {new}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::contract;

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

    #[test]
    fn a_grant_reaches_its_host_and_no_other() {
        let grants = Grants {
            hosts: ["API.example", "db.example:80", "[::1]"].map(String::from).into(),
            ..Grants::default()
        };
        for server in ["api.example", "api.example:8443", "db.example:80", "[::1]:80"] {
            assert!(grants.reach(server), "{server}");
        }
        for server in
            ["db.example", "db.example:81", "x.api.example:80", "api.example.x:80", "api.example:1@x:80"]
        {
            assert!(!grants.reach(server), "{server}");
        }
    }

    #[test]
    fn a_pattern_opens_only_the_tables_that_it_names() {
        let opens =
            |pattern: &str, table| Grants { tables: vec![pattern.into()], ..Grants::default() }.open(table);
        for (pattern, table) in
            [("t", "t"), ("*", "t"), ("r_*", "r_*"), ("s.a*b*c", "s.a_b_c"), ("*.*", "s.t")]
        {
            assert!(opens(pattern, table), "{pattern} {table}");
        }
        for (pattern, table) in
            [("t", "tt"), ("*", "s.t"), ("r_*", "*"), ("s.*", "x.t"), ("a*a", "a"), ("a*b*c", "ac")]
        {
            assert!(!opens(pattern, table), "{pattern} {table}");
        }
    }

    #[test]
    fn stored_terms_never_change() {
        let versions =
            [r#"value["at"] AS Timestamp"#, "value.v as integer", r#"value["a as b"]"#, "timestamp"];
        assert_eq!(
            serde_json::to_string(&contract(&["value.id"], &versions).terms()).unwrap(),
            r#"{"key":["value.id"],"version":["value.at as timestamp","value.v","value[\"a as b\"]","timestamp"],"mode":"latest","id":null}"#
        );
    }

    #[test]
    fn changes_show_both_sides() {
        let (old, new) = (contract(&["key"], &["offset"]).terms(), contract(&["key"], &["value.v"]).terms());
        assert_eq!(old.changes(&new), ["version: was [offset], is now [value.v]"]);
        assert!(old.changes(&old).is_empty());
    }
}
