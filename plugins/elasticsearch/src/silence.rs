//! Tells a server that is down from records that it doesn't answer.
//!
//! A request with no answer is first taken for an outage, so the whole pipeline waits. Before its records are sent
//! again, a probe goes the same way, with no record. Only if the server answers the probe, and again not the records,
//! are they to blame: keylane then sends them one by one, and the other keys go on.

use std::collections::HashSet;

use keylane_sdk::{Failure, Record};

use crate::Target;
use crate::check::try_action;
use crate::errors::for_all;
use crate::read;

/// Above this many, the records are learned again. Other instances of the plugin may have written them.
const MAX_RECORDS: usize = 16_384;

/// The records whose requests from this instance got no answer.
#[derive(Default)]
pub struct Unanswered(HashSet<(String, i32, i64)>);

impl Unanswered {
    /// Forgets the records of `batch`, and returns one that was known.
    pub fn take<'r>(&mut self, batch: &'r [Record]) -> Option<&'r Record> {
        if self.0.is_empty() {
            return None;
        }
        batch.iter().fold(None, |found, record| self.0.remove(&place(record)).then_some(record).or(found))
    }

    pub fn add<'r>(&mut self, records: impl Iterator<Item = &'r Record>) {
        if self.0.len() > MAX_RECORDS {
            self.0.clear();
        }
        self.0.extend(records.map(place));
    }
}

fn place(record: &Record) -> (String, i32, i64) {
    (record.topic.clone(), record.partition, record.offset)
}

/// Fails if the server doesn't take requests for the index of `record` now. Any other fault is left to the records.
pub fn probe(target: &Target, record: &Record) -> Result<(), Failure> {
    let index = target.addressing.of(record).ok().and_then(|address| address.index);
    let address = target.addressing.probe(&index.unwrap_or_default());
    let answered = try_action(target, &address, None).and_then(|_| match target.merges {
        true => read::documents(target, &[&address]).map(drop),
        false => Ok(()),
    });
    match answered {
        Err(failure @ Failure::Retry(_)) => Err(for_all(failure)),
        _ => Ok(()),
    }
}
