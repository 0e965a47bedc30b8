//! One call: turns each record into an action of a bulk, after reading its document if the action depends on that.
//!
//! A merge reads, merges, and writes with the fence. The key's earlier records are confirmed before the read, and its
//! later records have higher fences. So a merge that is late, or was made from a read that is outdated, is refused, and
//! a repeat writes the same values again.

use std::collections::HashMap;

use keylane_parts::record::{is_delete, is_partial};
use keylane_sdk::log::{Level, log};
use keylane_sdk::{Failure, Record};

use crate::Target;
use crate::address::Address;
use crate::bulk::{Bulk, Condition};
use crate::document::{self, Depth};
use crate::indexes::{self, KnownIndexes, State};
use crate::read::{self, Stored};
use crate::report::Report;
use crate::silence::{self, Unanswered};

/// The server builds the whole response of a read in memory.
const DOCUMENTS_PER_READ: usize = 250;

const NO_SOURCE: &str = "the record leaves out fields that the document must keep, but the index disables or filters \
                         `_source`, so they can't be read. For TOASTed values, set REPLICA IDENTITY FULL on the source \
                         table, and snapshot the row again";

const NOTHING_TO_KEEP: &str = "a change leaves out TOASTed values, and there is no document that has them, so the new \
                               document lacks them. Snapshot that row again";

struct Change<'a> {
    /// The record's position in the call.
    position: u32,
    fence: u64,
    record: &'a Record,
    address: Address<'a>,
    /// `None` for a delete.
    source: Option<&'a str>,
}

struct Call<'a> {
    target: &'a Target,
    indexes: &'a mut KnownIndexes,
    /// The indexes that this call has looked up.
    states: HashMap<String, State>,
    bulk: Bulk<'a>,
    report: Report,
}

pub fn run(
    target: &Target,
    indexes: &mut KnownIndexes,
    unanswered: &mut Unanswered,
    batch: &[Record],
    fences: &[u64],
) -> Report {
    assert_eq!(batch.len(), fences.len(), "each record has a fence");
    target.cluster.start_call();
    indexes.start_call();
    let mut call =
        Call { target, indexes, states: HashMap::new(), bulk: Bulk::new(target), report: Report::default() };
    let suspect = unanswered.take(batch);
    if let Some(record) = suspect {
        call.report.blames_records = call.report.request(|| silence::probe(target, record)).is_ok();
    }
    let mut to_read = Vec::new();
    for ((position, record), &fence) in (0..).zip(batch).zip(fences) {
        match call.prepare(position, record, fence) {
            Ok(Some(change)) if call.needs_document(&change) => to_read.push(change),
            Ok(Some(change)) => call.add(&change, Condition::Fence(fence), change.source),
            Ok(None) => {}
            Err(failure) => call.report.fail(position, failure),
        }
    }
    to_read.chunks(DOCUMENTS_PER_READ).for_each(|changes| call.read_and_add(changes));
    call.bulk.finish(&mut call.report);
    if suspect.is_some() || call.report.is_unanswered {
        let repeated =
            call.report.failures.iter().filter(|failed| matches!(failed.failure, Failure::Retry(_)));
        unanswered.add(repeated.map(|failed| &batch[failed.index as usize]));
    }
    call.report
}

impl Call<'_> {
    /// `None` if there is nothing to do.
    fn prepare<'r>(
        &mut self,
        position: u32,
        record: &'r Record,
        fence: u64,
    ) -> Result<Option<Change<'r>>, Failure> {
        let target = self.target;
        let address = target.addressing.of(record)?;
        let source = (!is_delete(record)).then(|| document::source(record)).transpose()?;
        let index = address.index.as_deref().or(target.addressing.fixed_index()).unwrap_or_default();
        if !self.states.contains_key(index) {
            let state = self.report.request(|| self.indexes.state(target, index))?;
            self.states.insert(index.to_owned(), state);
        }
        match &self.states[index] {
            State::Fit(known) if !known.has_whole_source && source.is_some() && is_partial(record) => {
                return Err(NO_SOURCE.into());
            }
            State::Fit(_) => {}
            // Even a delete creates the index, which then remembers the fence.
            State::Missing if target.creates_index => {}
            State::Missing if source.is_none() && address.index.is_some() => return Ok(None),
            State::Missing => return Err(target.scope().missing_index(indexes::missing(index))),
            State::Unfit(reason) => return Err(target.scope().wrong_setup(reason.clone())),
        }
        Ok(Some(Change { position, fence, record, address, source }))
    }

    fn needs_document(&self, change: &Change<'_>) -> bool {
        match change.source {
            Some(_) => self.target.merges || is_partial(change.record),
            None => self.target.addressing.routing_can_change,
        }
    }

    fn add(&mut self, change: &Change<'_>, condition: Condition, source: Option<&str>) {
        self.bulk.add(change.position, &change.address, condition, source, &mut self.report);
    }

    /// A read whose response is too large is halved.
    fn read_and_add(&mut self, changes: &[Change<'_>]) {
        let target = self.target;
        let addresses = Vec::from_iter(changes.iter().map(|change| &change.address));
        match self.report.request(|| read::documents(target, &addresses)) {
            Ok(answers) => {
                for (change, answer) in changes.iter().zip(answers) {
                    let added =
                        answer.stored(target.scope()).and_then(|stored| self.add_onto(change, stored));
                    added.unwrap_or_else(|failure| self.report.fail(change.position, failure));
                }
            }
            Err(Failure::Reject(_)) if changes.len() > 1 => {
                changes.chunks(changes.len().div_ceil(2)).for_each(|half| self.read_and_add(half));
            }
            Err(failure) => {
                changes.iter().for_each(|change| self.report.fail(change.position, failure.clone()))
            }
        }
    }

    fn add_onto(&mut self, change: &Change<'_>, stored: Option<Stored>) -> Result<(), Failure> {
        let fenced = Condition::Fence(change.fence);
        match (change.source, stored) {
            (None, None) => {}
            // When a record's routing changes, the old key is deleted and the new key is written, in any order. In one
            // shard they are one document, which the delete must leave to the new key.
            (None, Some(stored)) if stored.routing.is_some() && stored.routing != change.address.routing => {}
            (_, Some(stored)) if stored.version > change.fence => {
                self.report.refusals.push((change.position, stored.version))
            }
            // This raises the version by one, so it still fences the key's earlier records.
            (None, Some(Stored { seq_no, primary_term, .. })) => {
                self.add(change, Condition::Unchanged { seq_no, primary_term }, None);
            }
            (Some(source), None) => {
                if is_partial(change.record) {
                    log(Level::Warn, NOTHING_TO_KEEP);
                }
                self.add(change, fenced, Some(source));
            }
            (Some(source), Some(stored)) => {
                let merged = self.merged(change.record, source, &stored)?;
                self.add(change, fenced, Some(&merged));
            }
        }
        Ok(())
    }

    fn merged(&self, record: &Record, source: &str, stored: &Stored) -> Result<String, Failure> {
        let merges = self.target.merges;
        let Some(stored) = &stored.source else {
            return Err(match merges {
                true => self
                    .target
                    .scope()
                    .wrong_setup("the index keeps no `_source` to merge into; use `write: replace`".into()),
                false => NO_SOURCE.into(),
            });
        };
        let depth = if merges && !document::is_row(record) { Depth::Nested } else { Depth::TopLevel };
        let (merged, cleared) = document::merge(stored.get(), source, record, depth)?;
        if !cleared.is_empty() {
            let advice = "If it is no object, give it a type with a `cast` step before `flatten`";
            log(
                Level::Warn,
                &format!("a null is taken for an object, and clears the fields {cleared:?}. {advice}"),
            );
        }
        Ok(merged)
    }
}
