//! Deletes in a table that has a row for each key. The table shows which row a delete removed, but not
//! the delete's own version, and a delete of a row that isn't there leaves no trace.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Event, History};

impl History {
    /// Adds the effects of `deletes`, which are among the sent events. `removed` has the effects whose rows
    /// were later removed. Each removal is attributed to the lowest delete that could have caused it, so any
    /// violation that [`check`](Self::check) then finds is certain.
    pub fn with_deletes(mut self, deletes: &BTreeSet<Event>, removed: &BTreeSet<Event>) -> Self {
        let mut effects = Vec::new();
        for effect in self.effects {
            let above = Event { content: u64::MAX, ..effect.clone() };
            let cause = deletes.range(&above..).next().filter(|delete| delete.key == effect.key);
            let removal = removed.contains(&effect).then(|| cause.cloned().unwrap_or(above));
            effects.push(effect);
            effects.extend(removal);
        }

        let last_effects: BTreeMap<String, Event> =
            effects.iter().map(|effect| (effect.key.clone(), effect.clone())).collect();
        let newest_deletes: BTreeMap<&String, &Event> =
            deletes.iter().map(|delete| (&delete.key, delete)).collect();
        let state = self.state.get_or_insert_default();
        for (key, newest) in newest_deletes {
            let last = last_effects.get(key);
            if !state.contains_key(key) && last.is_none_or(|last| deletes.contains(last)) {
                effects.extend((last != Some(newest)).then(|| newest.clone()));
                state.insert(key.clone(), newest.version);
            }
        }
        Self { effects, ..self }
    }
}
