//! What the server says of an index, and whether the index can keep each key's newest version.
//!
//! A user who may only write learns nothing here. The server's answers to the writes are then the only check.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use keylane_sdk::log::{Level, log};
use keylane_sdk::{Failure, fence};
use serde::Deserialize;
use serde_json::Value;

use crate::Target;
use crate::cluster::{Response, encoded, failure_of};
use crate::errors::{ServerError, for_all};

/// How long a server remembers a delete, unless `index.gc_deletes` is set.
pub const DEFAULT_GC_DELETES: Duration = Duration::from_secs(60);

const MAX_KNOWN_INDEXES: usize = 10_000;

/// What is known of the indexes is forgotten after this many calls. The plugin has no clock.
const CALLS_TO_REMEMBER: u32 = 1_000;

/// The indexes that a name stands for, by their own names.
pub type Definitions = BTreeMap<String, Definition>;

pub enum Lookup<T> {
    Found(T),
    Missing,
    /// The user lacks the privilege, or the server lacks the API.
    Unknown,
}

#[derive(Debug, Deserialize)]
pub struct Definition {
    settings: BTreeMap<String, Value>,
    #[serde(default)]
    aliases: Value,
    #[serde(default)]
    mappings: Value,
    pub data_stream: Option<String>,
}

impl Definition {
    pub fn uuid(&self) -> Option<&str> {
        self.setting("index.uuid")
    }

    /// Whether a read returns all that was written.
    pub fn has_whole_source(&self) -> bool {
        let source = &self.mappings["_source"];
        let is_filtered = |name: &str| source[name].as_array().is_some_and(|fields| !fields.is_empty());
        source["enabled"] != false
            && !is_filtered("includes")
            && !is_filtered("excludes")
            && self
                .setting("index.mapping.source.mode")
                .is_none_or(|mode| !mode.eq_ignore_ascii_case("disabled"))
    }

    /// Why a late request could revive a deleted document of this index, whose own name is `name`.
    pub fn forgets_deletes(&self, name: &str, window: Duration) -> Option<String> {
        let text = self.setting("index.gc_deletes");
        // `0` and `-1` have no unit.
        let kept =
            text.map_or(DEFAULT_GC_DELETES, |text| humantime::parse_duration(text).unwrap_or_default());
        (kept < window).then(|| {
            format!(
                "`{name}` forgets a delete after {}, so a late request could bring the document back. Set its \
                 `index.gc_deletes` to {}s or more, which is twice `limits.call_timeout`",
                text.unwrap_or("60s"),
                window.as_millis().div_ceil(1_000)
            )
        })
    }

    /// Whether `alias` seems to be set up for a rollover of this index, whose own name is `name`.
    pub fn may_roll_over(&self, name: &str, alias: &str) -> bool {
        let is_numbered =
            name.rsplit_once('-').is_some_and(|(_, end)| end.len() == 6 && end.parse::<u32>().is_ok());
        let has_policy = self.settings.keys().any(|setting| setting.ends_with(".rollover_alias"));
        name != alias && (is_numbered || has_policy || self.aliases[alias]["is_write_index"] == true)
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_str()
    }
}

/// Why records can't be written to `name`, which stands for these indexes.
pub fn unfitness(name: &str, definitions: &Definitions, merges: bool) -> Option<String> {
    if definitions.iter().any(|(index, definition)| index != name && definition.data_stream.is_some()) {
        Some(format!("`{name}` is a data stream, which can't replace or delete a document; name an index"))
    } else if definitions.len() > 1 {
        Some(format!(
            "`{name}` is an alias of {} indexes, as after a rollover. Versions are compared only within one index, so \
             a key's old document would stay; name one index",
            definitions.len()
        ))
    } else if merges && !definitions.values().all(Definition::has_whole_source) {
        Some(format!(
            "the mapping of `{name}` disables or filters `_source`, so a merge would lose fields; use `write: replace`"
        ))
    } else {
        None
    }
}

pub fn missing(name: &str) -> String {
    format!("the index `{name}` does not exist; create it, or set `create_index: true`")
}

/// The request for the definitions of a name or a pattern, which is percent-encoded already.
pub fn definitions_path(encoded: &str) -> String {
    format!(
        "/{encoded}?flat_settings=true&filter_path=error,*.settings,*.aliases,*.data_stream,*.mappings._source"
    )
}

/// Such a request has no record in it. So if it gets no answer, the whole pipeline waits, and no key is blamed.
fn ask(target: &Target, path: &str) -> Result<Response, Failure> {
    target.cluster.send(path, None).map_err(for_all)
}

pub fn lookup<T: for<'a> Deserialize<'a>>(response: &Response) -> Result<Lookup<T>, Failure> {
    let is_missing = || ServerError::in_body(response.body()).is_some_and(|error| error.is_missing_index());
    match response.status().as_u16() {
        200 => Ok(serde_json::from_slice(response.body()).map_or(Lookup::Unknown, Lookup::Found)),
        404 if is_missing() => Ok(Lookup::Missing),
        400 | 403..=405 | 501 => Ok(Lookup::Unknown),
        _ => Err(failure_of(response)),
    }
}

/// The indexes that one plugin instance has found fit. Others are looked up in each call, so a fix counts at once.
#[derive(Default)]
pub struct KnownIndexes {
    known: HashMap<String, Known>,
    calls: u32,
    /// Whether the server won't say what a name stands for.
    cannot_resolve: bool,
}

#[derive(Clone)]
pub struct Known {
    /// The index's own name, which differs for an alias. `None` if the server won't say.
    own_name: Option<String>,
    pub has_whole_source: bool,
}

/// What a call knows of an index.
#[derive(Clone)]
pub enum State {
    Fit(Known),
    Missing,
    Unfit(String),
}

impl KnownIndexes {
    pub fn start_call(&mut self) {
        self.calls += 1;
        if self.calls > CALLS_TO_REMEMBER || self.known.len() > MAX_KNOWN_INDEXES {
            *self = Self::default();
        }
    }

    pub fn state(&mut self, target: &Target, name: &str) -> Result<State, Failure> {
        let before = self.known.get(name).cloned();
        if let Some(known) = &before
            && (target.addressing.fixed_index().is_none() || self.is_unchanged(target, name, known)?)
        {
            return Ok(State::Fit(known.clone()));
        }
        self.known.remove(name);
        let known = match lookup::<Definitions>(&ask(target, &definitions_path(&encoded(name)))?)? {
            Lookup::Missing => return Ok(State::Missing),
            Lookup::Unknown => Known { own_name: None, has_whole_source: true },
            Lookup::Found(definitions) => {
                if let Some(reason) = unfitness(name, &definitions, target.merges) {
                    return Ok(State::Unfit(reason));
                }
                let forgetful = definitions
                    .iter()
                    .filter_map(|(name, index)| index.forgets_deletes(name, fence::window()));
                forgetful.for_each(|warning| log(Level::Warn, &warning));
                let has_whole_source = definitions.values().all(Definition::has_whole_source);
                Known { own_name: definitions.into_keys().next(), has_whole_source }
            }
        };
        if let (Some(old), Some(new)) = (before.and_then(|known| known.own_name), &known.own_name)
            && old != *new
        {
            let advice = "Unless the new index is a full copy, run `keylane rebuild` to fill it";
            log(Level::Warn, &format!("`{name}` has moved from `{old}` to `{new}`. {advice}"));
        }
        self.known.insert(name.to_owned(), known.clone());
        Ok(State::Fit(known))
    }

    /// Whether `name` still stands for the same index. A bulk would silently create an index that has been deleted, or
    /// follow a rollover. Unlike a definition, this answer is small, and any node has it.
    fn is_unchanged(&mut self, target: &Target, name: &str, known: &Known) -> Result<bool, Failure> {
        #[derive(Deserialize)]
        struct Resolved {
            indices: Vec<Named>,
            aliases: Vec<Alias>,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        #[derive(Deserialize)]
        struct Alias {
            indices: Vec<String>,
        }
        let Some(own_name) = known.own_name.as_ref().filter(|_| !self.cannot_resolve) else {
            return Ok(true);
        };
        let path = format!("/_resolve/index/{}", encoded(name));
        Ok(match lookup::<Resolved>(&ask(target, &path)?)? {
            Lookup::Found(Resolved { indices, aliases }) => {
                let names = indices.iter().map(|index| &index.name);
                names.chain(aliases.iter().flat_map(|alias| &alias.indices)).eq([own_name])
            }
            Lookup::Missing => false,
            Lookup::Unknown => {
                self.cannot_resolve = true;
                true
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn definition(settings: Value, source: Value) -> Definition {
        serde_json::from_value(json!({ "settings": settings, "mappings": { "_source": source } })).unwrap()
    }

    #[test]
    fn an_index_must_remember_a_delete_for_the_window() {
        let is_enough = |kept: Value, window| {
            let index = definition(json!({ "index.gc_deletes": kept }), Value::Null);
            index.forgets_deletes("a", Duration::from_secs(window)).is_none()
        };
        assert!(is_enough(Value::Null, 60) && !is_enough(Value::Null, 61));
        for (kept, expected) in [("1m", true), ("1d", true), ("59999ms", false), ("0", false), ("-1", false)]
        {
            assert_eq!(is_enough(kept.into(), 60), expected, "{kept}");
        }
    }

    #[test]
    fn a_source_that_is_disabled_or_filtered_is_not_whole() {
        for (source, is_whole) in [
            (Value::Null, true),
            (json!({ "enabled": true, "excludes": [] }), true),
            (json!({ "enabled": false }), false),
            (json!({ "excludes": ["a"] }), false),
            (json!({ "includes": ["a"] }), false),
        ] {
            assert_eq!(definition(json!({}), source).has_whole_source(), is_whole);
        }
        assert!(
            !definition(json!({ "index.mapping.source.mode": "DISABLED" }), Value::Null).has_whole_source()
        );
    }

    #[test]
    fn only_an_alias_rolls_over() {
        let plain = definition(json!({}), Value::Null);
        assert!(plain.may_roll_over("a-000001", "a"));
        assert!(!plain.may_roll_over("a-000001", "a-000001") && !plain.may_roll_over("a-2", "a"));
        assert!(
            definition(json!({ "index.lifecycle.rollover_alias": "a" }), Value::Null).may_roll_over("b", "a")
        );
    }
}
