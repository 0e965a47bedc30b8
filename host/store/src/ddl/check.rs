//! In a batch's transaction: finds out whether the tables fit the records.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use keylane_core::schema::Draft;
use keylane_core::sql::{Reply, Request, TableName};
use keylane_core::wanted_table::{WantedTable, WantedTables};
use keylane_core::{Cause, Failure, LogId, Offset, Record};

use super::DdlSql;
use crate::session::Session;
use crate::target::Target;

/// After a widening that no value needs has failed, the table gets only the needed ones for this long.
const WIDENING_PAUSE: Duration = Duration::from_secs(600);

/// A table, and a record that is meant for it.
type Destination = (String, LogId, Offset, u32);

/// What a connection remembers between a transaction and the changes that follow it.
#[derive(Default)]
pub(crate) struct DdlState {
    /// The tables that the last transaction needs changed.
    pub pending: Option<WantedTables>,
    /// Why the changes for these records could not be made. It is kept until the next commit.
    refused: HashMap<Destination, String>,
    /// When a widening of each of these tables last failed.
    failed_widenings: HashMap<String, Instant>,
}

impl DdlState {
    /// Answers `ensure-tables`, or fails with [`Cause::TableNeedsChange`].
    pub async fn check(
        &mut self,
        sql: &'static dyn DdlSql,
        session: &mut Session,
        target: &mut Target<'_>,
        wanted: WantedTables,
    ) -> Result<Reply, Failure> {
        let mut without_table = Vec::new();
        let mut refused = Vec::new();
        let mut to_change = Vec::new();
        for table in &wanted.tables {
            let shape = match target.serve(session, Request::Describe { table: table.name.clone() }).await {
                Err(failure) if failure.is_transient() => return Err(failure),
                // A database may shorten a long name, and so find another table.
                _ if sql.check_name(&TableName::parse(&table.name).name).is_err() => None,
                Ok(Reply::Table(shape)) => Some(shape),
                Err(failure) if failure.cause == Cause::TableMissing => None,
                // The plugin gets the same error when it uses the table.
                _ => continue,
            };
            let mut draft = Draft::new(sql, &table.name, shape.as_deref());
            draft.widens_only_if_needed = self.has_failed_to_widen(table);
            let mut fitted = Vec::new();
            for (index, record) in wanted.records(table) {
                match self
                    .refusal(table, record)
                    .map_or_else(|| draft.fit(table, &wanted.version, record), Err)
                {
                    Ok(()) => fitted.push(index),
                    Err(reason) => refused.push((index, Failure::new(Cause::ValueDoesNotFit, reason))),
                }
            }
            draft.finish(table.evolves);
            if draft.has_changes() {
                to_change.push(WantedTable { records: fitted, ..table.clone() });
            } else if !draft.exists {
                without_table
                    .extend(fitted.into_iter().filter(|&index| wanted.batch[index].payload().is_none()));
            }
        }
        let Some(first) = to_change.first() else { return Ok(Reply::Ensured { without_table, refused }) };
        let message = format!("the table {} must be created or altered", session.dialect.table(&first.name));
        self.pending = Some(WantedTables { tables: to_change, ..wanted });
        Err(Failure::new(Cause::TableNeedsChange, message))
    }

    /// The refused records have been held, so a retry of one tries its change again.
    pub fn committed(&mut self) {
        self.refused.clear();
    }

    pub(super) fn refuse(&mut self, table: &WantedTable, record: &Record, reason: String) {
        self.refused.insert(destination(table, record), reason);
    }

    fn refusal(&self, table: &WantedTable, record: &Record) -> Option<String> {
        if self.refused.is_empty() { None } else { self.refused.get(&destination(table, record)).cloned() }
    }

    pub(super) fn note_failed_widening(&mut self, table: &WantedTable) {
        self.failed_widenings.insert(table.name.clone(), Instant::now());
    }

    pub(super) fn has_failed_to_widen(&self, table: &WantedTable) -> bool {
        self.failed_widenings.get(&table.name).is_some_and(|at| at.elapsed() < WIDENING_PAUSE)
    }
}

fn destination(table: &WantedTable, record: &Record) -> Destination {
    (table.name.clone(), record.message.log.id, record.message.offset, record.index)
}
