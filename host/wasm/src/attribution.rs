//! Works out which record of a call each written row comes from. A database speaks of rows, and the engine of records.
//!
//! A plugin can say so, in the column [`RECORD_COLUMN`]. Otherwise a row is taken to come from the one record that has
//! the row's key. A plugin may write any row for any record, so no record is held on that evidence alone.

use std::collections::HashMap;

use keylane_core::failure::Refusal;
use keylane_core::guard::Admitted;
use keylane_core::sql::{Reply, Request, Row, Value};
use keylane_core::wanted_table::WantedTables;
use keylane_core::{Cause, Contract, Failure};

use crate::call::Database;

/// wit/ describes it.
const RECORD_COLUMN: &str = "keylane:record";

/// The database of one call of `write`. Records are known by their indexes in that call.
pub(crate) struct Attribution<'a, D> {
    database: &'a mut D,
    batch: &'a [&'a Admitted<'a>],
    contract: &'a Contract,
    writes: Vec<Write>,
    /// Raw SQL may be an effect of any record.
    has_raw_sql: bool,
    /// The records that have a value which does not fit.
    misfits: Vec<(usize, Failure)>,
    /// The records that seem to have such a value.
    suspects: Vec<usize>,
}

struct Write {
    sources: Sources,
    /// The indexes of the rows that the table kept out.
    kept_out: Vec<usize>,
}

/// What is known about the origin of each row of a write.
enum Sources {
    Records(Vec<usize>),
    /// The rows of an insert have empty keys.
    Keys(Vec<Row>),
}

impl<'a, D: Database> Attribution<'a, D> {
    pub fn new(database: &'a mut D, batch: &'a [&'a Admitted<'a>], contract: &'a Contract) -> Self {
        Self {
            database,
            batch,
            contract,
            writes: Vec::new(),
            has_raw_sql: false,
            misfits: Vec::new(),
            suspects: Vec::new(),
        }
    }

    /// Why the call has failed, if it had values that don't fit and said which records they came from.
    pub fn take_refusal(&mut self) -> Option<Refusal> {
        let failures = std::mem::take(&mut self.misfits);
        (!failures.is_empty()).then_some(Refusal::Named { failures, is_complete: true })
    }

    pub fn into_suspects(self) -> Vec<usize> {
        self.suspects
    }

    /// The records that had no effect, because the tables kept out all of their rows.
    pub fn kept_out(&self) -> Vec<usize> {
        if self.has_raw_sql || self.writes.iter().all(|write| write.kept_out.is_empty()) {
            return Vec::new();
        }
        let by_key = self.records_by_key();
        let mut rows = vec![0; self.batch.len()];
        let mut kept_out = rows.clone();
        for write in &self.writes {
            let records: Option<Vec<usize>> = self.records_of(&write.sources, &by_key).into_iter().collect();
            // A row of unknown origin may be an effect of any record.
            let Some(records) = records else { return Vec::new() };
            records.iter().for_each(|record| rows[*record] += 1);
            write
                .kept_out
                .iter()
                .filter_map(|row| records.get(*row))
                .for_each(|record| kept_out[*record] += 1);
        }
        (0..rows.len()).filter(|record| rows[*record] > 0 && kept_out[*record] == rows[*record]).collect()
    }

    /// A key has no record if several records share it.
    fn records_by_key(&self) -> HashMap<Vec<String>, Option<usize>> {
        let mut by_key = HashMap::new();
        for (index, admitted) in self.batch.iter().enumerate() {
            by_key.entry(admitted.key().parts()).and_modify(|record| *record = None).or_insert(Some(index));
        }
        by_key
    }

    fn records_of(
        &self,
        sources: &Sources,
        by_key: &HashMap<Vec<String>, Option<usize>>,
    ) -> Vec<Option<usize>> {
        let record_of = |key: &Row| {
            let parts: Vec<String> = key.iter().cloned().map(Value::into_text).collect::<Option<_>>()?;
            *by_key.get(&parts)?
        };
        match sources {
            Sources::Records(records) => records.iter().copied().map(Some).collect(),
            Sources::Keys(keys) if self.batch.len() == 1 => vec![Some(0); keys.len()],
            Sources::Keys(keys) => keys.iter().map(record_of).collect(),
        }
    }

    /// Takes [`RECORD_COLUMN`] out of a write, and the version too if the records overwrite any version.
    fn prepare(&self, request: &mut Request) -> Result<Option<Sources>, Failure> {
        let columns = request.columns();
        let position = |name: &String| columns.iter().position(|column| *column == name);
        let key: Vec<usize> = request.key_and_version().0.iter().filter_map(position).collect();
        let Some((rows, last_names)) = request.rows_mut() else { return Ok(None) };
        let sources = if last_names.pop_if(|name| name == RECORD_COLUMN).is_some() {
            Sources::Records(
                rows.iter_mut().map(|row| self.record_index(row.pop())).collect::<Result<_, _>>()?,
            )
        } else {
            let key_of = |row: &Row| key.iter().filter_map(|index| row.get(*index).cloned()).collect();
            Sources::Keys(rows.iter().map(key_of).collect())
        };
        if self.batch.iter().all(|admitted| admitted.overwrites_target()) {
            request.truncate_version(0);
        }
        Ok(Some(sources))
    }

    fn record_index(&self, value: Option<Value>) -> Result<usize, Failure> {
        let count = self.batch.len();
        let index = if let Some(Value::Integer(index)) = value { usize::try_from(index).ok() } else { None };
        index.filter(|index| *index < count).ok_or_else(|| {
            let message =
                format!("a row's `{RECORD_COLUMN}` is not the index of a record in a batch of {count}");
            Failure::new(Cause::PluginBrokeContract, message)
        })
    }

    /// Adds the records that the request refers to. If any of them is refused, the call fails.
    async fn ensure_tables(&mut self, mut wanted: WantedTables) -> Result<Reply, Failure> {
        let count = self.batch.len();
        if wanted.tables.iter().flat_map(|table| &table.records).any(|index| *index >= count) {
            let message =
                format!("the plugin wants a table for a record that is not in its batch of {count}");
            return Err(Failure::new(Cause::PluginBrokeContract, message));
        }
        // The oldest record gives a column its type, and shows which of two names is the old one.
        for table in &mut wanted.tables {
            table.records.sort_by_key(|&index| {
                let message = &self.batch[index].record().message;
                (message.timestamp, message.offset)
            });
        }
        let batch = self.batch.iter().map(|admitted| admitted.record().clone()).collect();
        let wanted = WantedTables { batch, version: self.contract.version.clone(), ..wanted };
        match self.database.serve(Request::EnsureTables(wanted)).await? {
            Reply::Ensured { refused, .. } if !refused.is_empty() => {
                let first = refused[0].1.clone();
                self.misfits.extend(refused);
                Err(first)
            }
            reply => Ok(reply),
        }
    }

    /// Notes the rows of a failed write that don't fit. Returns whether the plugin should go on, to show more of them.
    fn note_misfits(&mut self, sources: &Sources) -> bool {
        let misfits = self.database.take_misfits();
        match sources {
            Sources::Records(records) => {
                self.misfits.extend(misfits.into_iter().map(|(row, failure)| (records[row], failure)));
                return !self.misfits.is_empty();
            }
            Sources::Keys(keys) if !misfits.is_empty() => {
                let records = self.records_of(sources, &self.records_by_key());
                let by_position = |row| (keys.len() == self.batch.len()).then_some(row);
                self.suspects =
                    misfits.iter().filter_map(|(row, _)| records[*row].or(by_position(*row))).collect();
            }
            Sources::Keys(_) => {}
        }
        false
    }
}

impl<D: Database> Database for Attribution<'_, D> {
    async fn serve(&mut self, mut request: Request) -> Result<Reply, Failure> {
        if let Request::EnsureTables(wanted) = request {
            return self.ensure_tables(wanted).await;
        }
        self.has_raw_sql |= request.table().is_none();
        let Some(sources) = self.prepare(&mut request)? else { return self.database.serve(request).await };
        let kept_out = match self.database.serve(request).await {
            Ok(Reply::KeptOut(rows)) => rows,
            Ok(_) => Vec::new(),
            Err(_) if self.note_misfits(&sources) => Vec::new(),
            Err(failure) => return Err(failure),
        };
        self.writes.push(Write { sources, kept_out });
        Ok(Reply::Written)
    }
}
