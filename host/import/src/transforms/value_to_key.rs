//! `ValueToKey`.

use keylane_syntax::selector::Selector;

use super::Transform;
use crate::key::Key;

pub fn key(transform: &mut Transform<'_>) {
    transform.settings.require("fields");
    let names = transform.settings.list("fields");
    if transform.changes_every_key() {
        let fields = names.into_iter().map(|name| (name.clone(), Selector::Value(vec![name])));
        transform.draft.key = Key::Fields(fields.collect());
    }
}
