//! `maxwell`: Maxwell's JSON events.

mod event;

use crate::reader::SourceWarning;
use crate::spec::{Records, Signature, Spec, has_fields};

const NEEDS_POSITIONS: SourceWarning = SourceWarning::new(
    "Maxwell sends no position unless it runs with output_binlog_position=true and output_xoffset=true, and a record \
     without a position is held. Set both, or use `version: [offset]`",
);

pub(super) const SPEC: Spec = Spec {
    records: Records::Changes(|document, changes| Ok(event::read(document, changes)?)),
    signature: Some(Signature {
        description: "a Maxwell message",
        matches: |json| has_fields(json, &["database", "table", "type", "data"]),
    }),
    check_contract: |contract| contract.has_source_position().then_some(NEEDS_POSITIONS),
    ..Spec::new("maxwell")
};
