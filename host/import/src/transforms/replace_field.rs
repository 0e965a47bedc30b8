//! `ReplaceField`, which chooses the fields by their old names and then renames them.

use super::{Transform, field, fields};
use crate::key::Key;
use crate::yaml::Map;

struct Replace {
    include: Vec<String>,
    exclude: Vec<String>,
    renames: Vec<(String, String)>,
}

impl Replace {
    fn read(transform: &Transform<'_>) -> Self {
        let settings = &transform.settings;
        Self {
            include: settings.list(settings.either("include", "whitelist")),
            exclude: settings.list(settings.either("exclude", "blacklist")),
            renames: transform.pairs("renames"),
        }
    }

    /// `None` if the field is dropped.
    fn new_name(&self, name: &str) -> Option<String> {
        let is_in = |list: &[String]| list.iter().any(|listed| listed == name);
        let renamed = self.renames.iter().rfind(|(old, _)| old == name).map_or(name, |(_, new)| new);
        (!is_in(&self.exclude) && (self.include.is_empty() || is_in(&self.include)))
            .then(|| renamed.to_owned())
    }
}

pub fn value(transform: &mut Transform<'_>) {
    let replace = Replace::read(transform);
    let renames: Map = replace.renames.iter().map(|(old, new)| (field(old), field(new))).collect();
    for (action, names) in [("keep", &replace.include), ("drop", &replace.exclude)] {
        if !names.is_empty() {
            transform.step(action, fields(names));
        }
    }
    if !renames.is_empty() {
        transform.step("rename", renames);
    }
    let (name, is_conditional) = (transform.name(), transform.predicate.is_some());
    transform.draft.key.follow(name, |old| replace.new_name(old).filter(|new| !is_conditional || new == old));
    transform.draft.has_value_steps = true;
    transform.draft.renames.extend(replace.renames);
}

pub fn key(transform: &mut Transform<'_>) {
    let replace = Replace::read(transform);
    if !transform.changes_every_key() {
        return;
    }
    let key = &transform.draft.key;
    let names = match key {
        Key::Sent { .. } if !replace.include.is_empty() => replace.include.clone(),
        Key::Sent { renames, excluded } if renames.is_empty() && excluded.is_empty() => {
            transform.draft.key = Key::Sent { renames: replace.renames, excluded: replace.exclude };
            return;
        }
        Key::Fields(fields) => fields.iter().map(|(name, _)| name.clone()).collect(),
        _ => return transform.lose_key(),
    };
    let fields = names.iter().filter_map(|name| replace.new_name(name).zip(key.field(name))).collect();
    transform.draft.key = Key::Fields(fields);
}
