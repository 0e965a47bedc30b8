//! Targets that merge each event into its key's document. There an older event matters even when a newer one has taken
//! effect, since it may have fields that the newer one leaves out.

use std::collections::{BTreeMap, BTreeSet};

use crate::key::{Findings, KeyHistory};
use crate::{Event, Fault, History};

#[derive(Clone, Debug, Default)]
pub struct Merges {
    /// The fields that each upsert sets. An event that is not listed is a delete.
    pub fields: BTreeMap<Event, BTreeSet<char>>,
    /// The events that say that they leave out values, as one with a TOAST placeholder does.
    pub marked_partial: BTreeSet<Event>,
    /// For each key that the target has, the version that each field is from.
    pub documents: BTreeMap<String, BTreeMap<char, u64>>,
}

impl<'a> KeyHistory<'a> {
    /// Each event that was sent in order must have left its fields, unless newer values or a delete have replaced them.
    pub fn lost_fields(&self, history: &History) -> Findings<'a> {
        // A forced event overwrites newer values on purpose.
        let is_in_order = || self.effects.iter().all(|effect| !history.forced.contains(effect));
        let Some(merges) = history.merges.as_ref().filter(|_| is_in_order()) else { return Vec::new() };
        let overtakable = self.overtakable();
        let held = self.held.iter().map(|(event, _)| event);
        let excused = self.dropped.iter().chain(&self.missed).copied().chain(held);
        let excused: BTreeSet<u64> = excused.map(|event| event.version).collect();
        let is_owed = |event: &&Event| {
            let newer = || self.effects.iter().filter(|effect| effect.version > event.version);
            let is_deleted = newer().any(|effect| !merges.fields.contains_key(effect));
            // Any newer event releases a failed one, unless it says that it needs that one's values.
            let is_released = history.correctable.contains(event)
                && newer().any(|effect| !merges.marked_partial.contains(effect));
            let has_conflict = self.sent().any(|other| other.version == event.version && other != *event);
            let is_excused = excused.contains(&event.version) || overtakable.contains(event);
            !(is_deleted || is_released || has_conflict || is_excused)
        };
        let lost_field = |event: &'a Event| {
            let found = |field: &char| merges.documents.get(&event.key)?.get(field).copied();
            let field = merges.fields.get(event)?.iter().find(|field| found(field) < Some(event.version))?;
            Some((event, Fault::FieldLost(*field)))
        };
        self.sent().filter(is_owed).filter_map(lost_field).collect()
    }

    /// Whether the event may have been held as `failed` because it needs the values of an earlier one.
    pub fn may_need_earlier(&self, event: &Event, history: &History) -> bool {
        let may_be_held =
            |other: &Event| history.correctable.contains(other) || history.missed.contains(other);
        history.merges.as_ref().is_some_and(|merges| merges.marked_partial.contains(event))
            && self.sent().any(|other| other.version < event.version && may_be_held(other))
    }
}
