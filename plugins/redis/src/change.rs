//! What a record does to its key in Redis.

use std::borrow::Cow;

use keylane_parts::record::{is_delete, is_partial};
use keylane_sdk::redis::{Command, Reply};
use keylane_sdk::{Failure, Payload, Record};

use crate::config::{Config, Type};
use crate::fence_key;
use crate::fields::{self, Fields};

/// How many characters of a name a message shows.
const QUOTED_CHARACTERS: usize = 100;

const NOT_AN_OBJECT: &str = "the value is not a JSON object, so it has no fields for a hash or a merge. To store it \
    whole, set `type: string` and `write: replace`";

pub struct Change<'a> {
    /// The record's index in its batch.
    pub index: u32,
    pub fence: u64,
    pub name: String,
    /// The record's key as JSON, if another key might get the same name.
    pub owner: Option<String>,
    pub action: Action<'a>,
    record: &'a Record,
}

#[derive(Debug, PartialEq)]
pub enum Action<'a> {
    Delete,
    SetString(Cow<'a, [u8]>),
    /// The hash gets exactly these fields.
    ReplaceHash(Vec<Field<'a>>),
    MergeHash {
        set: Vec<Field<'a>>,
        drop: Vec<Cow<'a, str>>,
    },
}

/// A name and a value.
pub type Field<'a> = (Cow<'a, str>, Cow<'a, str>);

impl<'a> Change<'a> {
    /// If the change has a [`read_command`](Self::read_command), it must be [merged](Self::merge_with) before it is written.
    pub fn new(config: &Config, record: &'a Record, index: u32, fence: u64) -> Result<Self, Failure> {
        let as_text =
            |value: &[u8], _: &str| str::from_utf8(value).map(str::to_owned).map_err(|_| "it is not UTF-8");
        let name = config.name.fill(record, as_text).map_err(|reason| format!("`name` {reason}"))?;
        if name.is_empty() || name.starts_with(fence_key::PREFIX) {
            let prefix = fence_key::PREFIX;
            return Err(format!(
                "`name` gives {}, but a name can't be empty or start with {prefix}",
                quote(&name)
            )
            .into());
        }
        let owner =
            config.keys_may_share_a_name.then(|| serde_json::Value::from(record.key.as_slice()).to_string());
        Ok(Self { index, fence, name, owner, action: action_of(record, config)?, record })
    }

    pub fn merges(&self, config: &Config) -> bool {
        self.action != Action::Delete && keeps_other_fields(self.record, config)
    }

    /// The command that reads what the change merges with.
    pub fn read_command(&self, config: &Config) -> Option<Command> {
        let command = if config.key_type == Type::Hash { "HKEYS" } else { "GET" };
        self.merges(config).then(|| Command::new(command).arg(&self.name))
    }

    /// `stored` is the reply to the [`read_command`](Self::read_command).
    pub fn merge_with(&mut self, stored: Reply, config: &Config) -> Result<(), Failure> {
        if stored == Reply::Nil || stored == Reply::Array(Vec::new()) {
            return if config.merges { Ok(()) } else { Err(self.nothing_to_keep()) };
        }
        let record = self.record;
        // The step `flatten` has met a null where the stored key may have the fields of an object.
        let nulled = record.extensions.iter().filter(|(name, _)| name.starts_with("null-object."));
        let prefixes = Vec::from_iter(nulled.map(|(_, prefix)| prefix.as_str()));
        let is_nulled = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match (&mut self.action, stored) {
            (Action::MergeHash { set, drop }, Reply::Array(names)) => {
                for name in names {
                    if let Reply::Text(name) = name
                        && is_nulled(&name)
                        && set.iter().all(|(field, _)| *field != name)
                    {
                        drop.push(name.into());
                    }
                }
            }
            (action, stored) => {
                let old = if let Reply::Text(json) = &stored { Fields::parse(json) } else { None };
                let mut merged = old.ok_or_else(|| {
                    format!(
                        "the record merges with {}, which is not a JSON object. Delete that key",
                        quote(&self.name)
                    )
                })?;
                merged.0.retain(|name, _| !is_nulled(name));
                merged.0.extend(fields_of(record)?.0);
                *action = Action::SetString(merged.to_json().into_bytes().into());
            }
        }
        Ok(())
    }

    pub fn nothing_to_keep(&self) -> Failure {
        Failure::Reject(format!(
            "the record leaves out unchanged TOASTed values, and Redis has no {} to keep them from. Set REPLICA IDENTITY \
             FULL on the source table and snapshot the row again, or set `write: merge` to write the record without them",
            quote(&self.name)
        ))
    }

    /// Whether the change adds data. A full server takes the other changes.
    pub fn needs_memory(&self) -> bool {
        match &self.action {
            Action::Delete => false,
            Action::SetString(_) => true,
            Action::ReplaceHash(set) | Action::MergeHash { set, .. } => !set.is_empty(),
        }
    }
}

fn keeps_other_fields(record: &Record, config: &Config) -> bool {
    config.merges || is_partial(record)
}

fn action_of<'a>(record: &'a Record, config: &Config) -> Result<Action<'a>, Failure> {
    if is_delete(record) {
        return Ok(Action::Delete);
    }
    let merges = keeps_other_fields(record, config);
    if config.key_type == Type::String {
        let is_whole = !merges && fields::local_timestamps(record).next().is_none();
        let json =
            if is_whole { record.bytes().into() } else { fields_of(record)?.to_json().into_bytes().into() };
        return Ok(Action::SetString(json));
    }
    let mut set = Vec::new();
    let mut drop = Vec::new();
    for (name, json) in fields_of(record)?.0 {
        if json == "null" {
            drop.push(name);
            continue;
        }
        let value = fields::unquoted(json)
            .ok_or_else(|| format!("the field {} is not valid Unicode", quote(&name)))?;
        set.push((name, value));
    }
    Ok(if merges { Action::MergeHash { set, drop } } else { Action::ReplaceHash(set) })
}

fn fields_of(record: &Record) -> Result<Fields<'_>, Failure> {
    let Payload::Json(json) = &record.value else { return Err(NOT_AN_OBJECT.into()) };
    Fields::of_record(json, record).ok_or_else(|| NOT_AN_OBJECT.into())
}

pub fn quote(name: &str) -> String {
    match name.char_indices().nth(QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{:?}…", &name[..end]),
        None => format!("{name:?}"),
    }
}
