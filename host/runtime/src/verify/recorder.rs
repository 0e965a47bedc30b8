//! Asks the plugin what it would write for a record. Its requests are recorded, and never reach the database.

use std::sync::Arc;

use keylane_core::failure::Action;
use keylane_core::guard::{Admitted, Epoch};
use keylane_core::record::{Body, Change};
use keylane_core::sql::{Reply, Request};
use keylane_core::verify::ExpectedRow;
use keylane_core::wanted_table::WantedTables;
use keylane_core::{Cause, Failure, Record};
use keylane_store::Transaction;
use keylane_wasm::{Database, Instance, Plugin};

/// The row that a record writes, or why the plugin rejects the record. [`Cause::TableMissing`] stands for a delete
/// whose table has not been created.
pub(super) type Recorded = Result<ExpectedRow, Failure>;

/// Whether a record may be the cause of `failure`, so that other records can go on.
pub(super) fn blames_record(failure: &Failure) -> bool {
    matches!(failure.action(), Action::Hold | Action::RetryThenHold)
}

pub(super) struct Recorder {
    plugin: Arc<Plugin>,
    epoch: Epoch,
    instance: Option<Instance>,
}

impl Recorder {
    pub fn new(plugin: Arc<Plugin>, epoch: Epoch) -> Self {
        Self { plugin, epoch, instance: None }
    }

    /// One result for each of `records`, in which each key's records must be next to each other.
    ///
    /// A request doesn't say which record a row is from. With `in_bulk`, similar records share a call, and if that
    /// call makes one request, its rows are taken to be in the records' order.
    pub async fn rows(
        &mut self,
        records: &[&Admitted<'_>],
        in_bulk: bool,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<Recorded>, Failure> {
        let mut calls: Vec<Vec<usize>> =
            if in_bulk { similar(records) } else { (0..records.len()).map(|index| vec![index]).collect() };
        let mut recorded: Vec<(usize, Recorded)> = Vec::with_capacity(records.len());
        while let Some(mut call) = calls.pop() {
            let admitted: Vec<Admitted<'_>> = call.iter().map(|&index| records[index].clone()).collect();
            match self.call(&admitted, transaction).await {
                Ok(Some(rows)) => recorded.extend(call.into_iter().zip(rows.into_iter().map(Ok))),
                Ok(None) if call.len() == 1 => {
                    recorded.push((call[0], Err(Failure::new(Cause::TableMissing, "the key has no table"))));
                }
                Err(failure) if !blames_record(&failure) => return Err(failure),
                Err(failure) if call.len() == 1 => recorded.push((call[0], Err(failure))),
                Ok(None) | Err(_) => {
                    let second_half = call.split_off(call.len() / 2);
                    calls.extend([second_half, call]);
                }
            }
        }
        recorded.sort_by_key(|(index, _)| *index);
        Ok(recorded.into_iter().map(|(_, row)| row).collect())
    }

    /// `None` if a record is a delete whose table has not been created. Otherwise fails unless the plugin makes one
    /// request, with one row for each record.
    async fn call(
        &mut self,
        admitted: &[Admitted<'_>],
        transaction: &mut Transaction<'_>,
    ) -> Result<Option<Vec<ExpectedRow>>, Failure> {
        let mut database = RecordingDatabase { transaction, requests: Vec::new(), lacks_table: false };
        let mut instance = match self.instance.take().filter(|instance| !instance.is_broken()) {
            Some(instance) => instance,
            None => self.plugin.open(&mut database).await?,
        };
        database.requests.clear();
        let written = instance.write(admitted, self.epoch, &mut database).await;
        self.instance = Some(instance);
        if let Some(first) = written.err().and_then(|failures| failures.into_iter().next()) {
            return Err(first.failure);
        }
        match <[Vec<ExpectedRow>; 1]>::try_from(database.requests) {
            _ if database.lacks_table => Ok(None),
            Ok([rows]) if rows.len() == admitted.len() => Ok(Some(rows)),
            _ => Err(Failure::new(Cause::PluginRejectedRecord, "the record doesn't write exactly one row")),
        }
    }
}

/// Groups the records that the plugin will probably write with one statement. No group has two records of a key.
fn similar(records: &[&Admitted<'_>]) -> Vec<Vec<usize>> {
    let mut groups: Vec<(usize, Vec<usize>)> = Vec::new();
    let mut round = 0;
    for (index, admitted) in records.iter().enumerate() {
        let follows_own_key = index > 0 && records[index - 1].key() == admitted.key();
        round = if follows_own_key { round + 1 } else { 0 };
        let is_similar = |(other_round, group): &&mut (usize, Vec<usize>)| {
            *other_round == round && have_same_fields(records[group[0]].record(), admitted.record())
        };
        match groups.iter_mut().find(is_similar) {
            Some((_, group)) => group.push(index),
            None => groups.push((round, vec![index])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

fn have_same_fields(a: &Record, b: &Record) -> bool {
    let (Body::Valid { change: a, .. }, Body::Valid { change: b, .. }) = (&a.body, &b.body) else {
        return false;
    };
    match (a, b) {
        (Change::Upsert { fields: a, .. }, Change::Upsert { fields: b, .. }) => a == b,
        (Change::Delete { .. }, Change::Delete { .. }) => {
            a.operation() == b.operation() && a.version().is_some() == b.version().is_some()
        }
        _ => false,
    }
}

struct RecordingDatabase<'a, 'b> {
    transaction: &'a mut Transaction<'b>,
    /// The rows of each request.
    requests: Vec<Vec<ExpectedRow>>,
    /// Whether the plugin has been told to skip a delete.
    lacks_table: bool,
}

impl RecordingDatabase<'_, '_> {
    /// The index of each delete whose table doesn't exist.
    async fn deletes_without_table(&mut self, wanted: &WantedTables) -> Result<Vec<usize>, Failure> {
        let mut indexes = Vec::new();
        for table in &wanted.tables {
            let deletes = wanted.records(table).filter(|(_, record)| record.payload().is_none());
            let deletes = Vec::from_iter(deletes.map(|(index, _)| index));
            if deletes.is_empty() {
                continue;
            }
            match self.transaction.serve(Request::Describe { table: table.name.clone() }).await {
                Err(failure) if failure.is_transient() => return Err(failure),
                Err(failure) if failure.cause == Cause::TableMissing => indexes.extend(deletes),
                // The plugin gets any other error when it uses the table.
                _ => {}
            }
        }
        Ok(indexes)
    }
}

impl Database for RecordingDatabase<'_, '_> {
    async fn serve(&mut self, request: Request) -> Result<Reply, Failure> {
        if matches!(request, Request::Describe { .. }) {
            return self.transaction.serve(request).await;
        }
        // A verification changes no table. If one lacks something, the plugin's write shows that.
        if let Request::EnsureTables(wanted) = &request {
            let without_table = self.deletes_without_table(wanted).await?;
            self.lacks_table |= !without_table.is_empty();
            return Ok(Reply::Ensured { without_table, refused: Vec::new() });
        }
        if !matches!(request, Request::Claim { .. }) {
            self.requests.push(ExpectedRow::of_request(request));
        }
        Ok(Reply::Written)
    }
}
