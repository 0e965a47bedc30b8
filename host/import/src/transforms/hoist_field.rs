//! `HoistField`.

use super::{Transform, field};
use crate::key::Key;

pub fn value(transform: &mut Transform<'_>) {
    let Some(name) = transform.settings.required("field") else { return };
    transform.change("wrap", field(&name), |_| true);
    transform.draft.is_raw = false;
}

pub fn key(transform: &mut Transform<'_>) {
    let Some(name) = transform.settings.required("field").filter(|_| transform.changes_every_key()) else {
        return;
    };
    match transform.draft.key.scalar() {
        Some(selector) => transform.draft.key = Key::Fields(vec![(name, selector)]),
        None => transform.lose_key(),
    }
}
