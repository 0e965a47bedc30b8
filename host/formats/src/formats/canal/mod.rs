//! `canal`: Canal's flat messages.

mod columns;
mod message;

use keylane_core::contract::selector::{Selector, SourceField};

use crate::spec::{Records, Signature, Spec, has_fields};

pub(super) const SPEC: Spec = Spec {
    records: Records::Changes(|document, changes| Ok(message::read(document, changes)?)),
    signature: Some(Signature {
        description: "a Canal message",
        matches: |json| has_fields(json, &["isDdl", "table", "type"]),
    }),
    check_selector,
    ..Spec::new("canal")
};

fn check_selector(selector: &Selector) -> Result<(), String> {
    match selector {
        Selector::Source(SourceField::Position) => Err(format!(
            "Canal's messages have no position in the binary log, so use `offset` in place of `{selector}`"
        )),
        _ => Ok(()),
    }
}
