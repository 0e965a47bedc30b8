//! One transaction of a verification: reads the guard, works out the rows of some keys, and compares them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use keylane_core::guard::held::Owner;
use keylane_core::guard::history::{Evidence, Expectation, History, LogState, histories};
use keylane_core::guard::{Admitted, Entry, Rules, Snapshot};
use keylane_core::sql::{Reply, Request};
use keylane_core::verify::{Comparison, ExpectedRow, IfMissing, StoredRow};
use keylane_core::{Cause, Failure, Key, LogId};
use keylane_store::{Access, Connection, Registration, Transaction};

use super::recorder::Recorder;
use super::report::{ColumnDifference, Finding, Verdict};
use crate::decoding::Decoding;
use crate::definition::PipelineDefinition;

const RECORD_IS_GONE: &str = "the key's current record was not in the topics when they were read";
const NEVER_INSERTS: &str = "`write: update` never inserts a row";
const STILL_DIFFERS: &str =
    "the row still differs after it was written, so a trigger or a default may change it";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Locks no key, and reads no held rows. A difference is only a suspicion.
    Quick,
    Locked,
    Repair,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    First,
    /// Leaves out the records that the table may never have accepted: earlier held records, and unread records.
    Second,
}

pub(super) struct Checker {
    connection: Connection,
    examiner: Examiner,
}

struct Examiner {
    definition: Arc<PipelineDefinition>,
    registration: Registration,
    rules: Rules,
    logs: HashMap<LogId, LogState>,
    was_seeded: bool,
    recorder: Recorder,
    /// The tables that keys have been looked up in.
    tables: BTreeSet<Arc<str>>,
}

impl Checker {
    pub fn new(
        definition: Arc<PipelineDefinition>,
        connection: Connection,
        registration: Registration,
        logs: HashMap<LogId, LogState>,
        was_seeded: bool,
    ) -> Self {
        let contract = definition.plugin.contract();
        let rules = definition.rules(Owner::default());
        let fixed_tables = contract.needs.tables.iter().filter(|table| !table.contains('*'));
        let tables = fixed_tables.map(|table| table.as_str().into()).collect();
        let recorder = Recorder::new(Arc::clone(&definition.plugin), registration.epoch);
        let examiner = Examiner { definition, registration, rules, logs, was_seeded, recorder, tables };
        Self { connection, examiner }
    }

    pub fn decoding(&self) -> Arc<Decoding> {
        Arc::clone(&self.examiner.definition.decoding)
    }

    pub fn rules(&self) -> &Rules {
        &self.examiner.rules
    }

    pub fn allow_writes(&mut self) -> Result<(), Failure> {
        self.connection = self.examiner.definition.connection(Access::Write)?;
        Ok(())
    }

    /// One finding for each key of `entries`. In a repair, a finding says what was wrong before.
    pub async fn check(
        &mut self,
        entries: &[Entry],
        condensed: &HashSet<Key>,
        pass: Pass,
        attempt: Attempt,
    ) -> Result<Vec<Finding>, Failure> {
        let mut transaction = match pass {
            Pass::Quick => self.connection.begin_reading().await?,
            Pass::Locked | Pass::Repair => self.connection.begin().await?,
        };
        let findings = self.examiner.examine(entries, condensed, pass, attempt, &mut transaction).await;
        if pass == Pass::Repair && findings.is_ok() {
            transaction.commit().await?;
        } else {
            transaction.rollback().await;
        }
        findings
    }

    /// The guard rows of `entries`, with no locks and no held rows.
    pub async fn snapshot(&mut self, entries: &[Entry]) -> Result<Snapshot, Failure> {
        let mut transaction = self.connection.begin_reading().await?;
        let snapshot = self.examiner.read_unlocked(entries, &mut transaction).await;
        transaction.rollback().await;
        snapshot
    }

    /// How many rows all of the pipeline's tables have.
    pub async fn count_rows(&mut self) -> Result<u64, Failure> {
        let mut rows = 0;
        for table in &self.examiner.tables {
            let mut transaction = self.connection.begin_reading().await?;
            let counted = transaction.count_rows(table).await;
            transaction.rollback().await;
            rows += counted
                .or_else(|failure| if failure.cause == Cause::TableMissing { Ok(0) } else { Err(failure) })?;
        }
        Ok(rows)
    }
}

impl Examiner {
    async fn read_unlocked(
        &self,
        entries: &[Entry],
        transaction: &mut Transaction<'_>,
    ) -> Result<Snapshot, Failure> {
        let mut snapshot = transaction.lock_rows(&self.registration, &[]).await?;
        snapshot.rows = transaction.read_rows(&self.registration, &keys_of(entries)).await?;
        Ok(snapshot)
    }

    async fn examine(
        &mut self,
        entries: &[Entry],
        condensed: &HashSet<Key>,
        pass: Pass,
        attempt: Attempt,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<Finding>, Failure> {
        let snapshot = match pass {
            Pass::Quick => self.read_unlocked(entries, transaction).await?,
            Pass::Locked | Pass::Repair => transaction.lock_to_inspect(&self.registration, entries).await?,
        };
        let mut unlocked = keys_of(entries);
        unlocked.retain(|key| !snapshot.rows.contains_key(*key));
        let evidence = Evidence {
            rules: &self.rules,
            logs: &self.logs,
            was_seeded: self.was_seeded,
            condensed,
            includes_released: attempt == Attempt::First,
        };
        let (histories, writes) = histories(entries, snapshot, evidence);
        if pass == Pass::Repair {
            transaction.write(&self.registration, &writes).await?;
        }

        let (suspects, histories): (Vec<_>, Vec<_>) =
            histories.into_iter().partition(|history| pass == Pass::Quick && history.has_missed);
        let mut findings: Vec<_> =
            suspects.iter().map(|history| Finding::new(history.key, Verdict::Different)).collect();
        let records: Vec<&Admitted<'_>> = histories.iter().flat_map(History::records).collect();
        let mut recorded = self.recorder.rows(&records, pass == Pass::Quick, transaction).await?.into_iter();
        let mut expected = Vec::new();
        for history in &histories {
            match ExpectedRow::of_history(history, &mut recorded) {
                Ok(Some(row)) => expected.push((history, row)),
                Ok(None) => {
                    findings.push(Finding::new(history.key, unless_waiting(history, Verdict::Unverified)))
                }
                // The key is deleted, and a table that was never created has no row for it.
                Err(failure) if failure.cause == Cause::TableMissing => {
                    findings.push(Finding::new(history.key, unless_waiting(history, Verdict::Equal)));
                }
                // The guard row must not move to a record that can't be written.
                Err(failure) if pass == Pass::Repair => return Err(failure),
                Err(failure) => findings.push(Finding::refused(history.key, &failure)),
            }
        }

        let stored = transaction.find_rows(&expected.iter().map(|(_, row)| row).collect::<Vec<_>>()).await?;
        let mut repairs = Vec::new();
        for ((history, row), stored) in expected.into_iter().zip(stored) {
            self.tables.insert(Arc::clone(&row.table));
            let mut comparison = row.compare(stored.as_ref());
            let may_be_excused =
                comparison.is_difference() && pass != Pass::Quick && attempt == Attempt::First;
            if may_be_excused && self.shows_alternative(history, transaction).await? {
                comparison = Comparison::Uncertain;
            }
            let mut finding = finding(history, &row, stored.as_ref(), comparison);
            if pass == Pass::Repair && finding.is_repairable() {
                finding.is_known_in_part = comparison == Comparison::Missing
                    && !history.is_complete
                    && lacks_columns(&row, transaction).await?;
                repairs.push(row.for_repair(stored.is_some()));
            }
            findings.push(finding);
        }

        match pass {
            Pass::Quick => {}
            // A guard row that didn't exist could not be locked. If it exists now, the pipeline has just written
            // the key. A repair inserts that guard row itself, and so would have failed.
            Pass::Locked => {
                let written = transaction.read_rows(&self.registration, &unlocked).await?;
                for finding in findings.iter_mut().filter(|finding| written.contains_key(&finding.key)) {
                    *finding =
                        Finding { row_id: finding.row_id, ..Finding::new(&finding.key, Verdict::Pending) };
                }
            }
            Pass::Repair => write(&repairs, transaction).await?,
        }
        Ok(findings)
    }

    async fn shows_alternative(
        &mut self,
        history: &History<'_>,
        transaction: &mut Transaction<'_>,
    ) -> Result<bool, Failure> {
        let records: Vec<_> = history.alternatives.iter().collect();
        let recorded = self.recorder.rows(&records, false, transaction).await?;
        let rows: Vec<&ExpectedRow> = recorded.iter().flatten().collect();
        let stored = transaction.find_rows(&rows).await?;
        Ok(rows.iter().zip(&stored).any(|(row, stored)| row.compare(stored.as_ref()) == Comparison::Equal))
    }
}

/// Writes `rows`, and checks that the table then has them.
async fn write(rows: &[ExpectedRow], transaction: &mut Transaction<'_>) -> Result<(), Failure> {
    let rows: Vec<&ExpectedRow> = rows.iter().collect();
    for request in ExpectedRow::requests(&rows) {
        transaction.serve(request).await?;
    }
    let stored = transaction.find_rows(&rows).await?;
    if rows.iter().zip(&stored).any(|(row, stored)| row.compare(stored.as_ref()).is_difference()) {
        return Err(Failure::new(Cause::ValueDoesNotFit, STILL_DIFFERS));
    }
    Ok(())
}

async fn lacks_columns(row: &ExpectedRow, transaction: &mut Transaction<'_>) -> Result<bool, Failure> {
    let described = transaction.serve(Request::Describe { table: row.table.to_string() }).await?;
    let Reply::Table(table) = described else { return Ok(false) };
    Ok(table
        .columns
        .iter()
        .any(|column| !column.generated && row.all_cells().all(|cell| *cell.column != *column.name)))
}

fn finding(
    history: &History<'_>,
    row: &ExpectedRow,
    stored: Option<&StoredRow>,
    comparison: Comparison,
) -> Finding {
    let lacks_values = row.exists && matches!(history.expectation, Expectation::Presence { .. });
    let verdict = match comparison {
        Comparison::Equal if !lacks_values => unless_waiting(history, Verdict::Equal),
        Comparison::Equal | Comparison::Uncertain => unless_waiting(history, Verdict::Unverified),
        Comparison::Missing => Verdict::Missing,
        Comparison::Extra => Verdict::Extra,
        Comparison::Different => Verdict::Different,
    };
    let mut finding = Finding::new(history.key, verdict);
    finding.row_id = stored.map(|stored| row_id(&row.table, stored));
    if verdict.is_difference() {
        finding.table = Some(row.table.to_string());
        finding.columns = stored.map(|stored| ColumnDifference::all(row, stored)).unwrap_or_default();
        let needs_insert = stored.is_none() && row.if_missing != IfMissing::Insert;
        let obstacle = lacks_values.then_some(RECORD_IS_GONE).or(needs_insert.then_some(NEVER_INSERTS));
        finding.obstacle = obstacle.map(str::to_owned);
    }
    finding
}

/// `verdict`, unless the key has a newer record than its row shows.
fn unless_waiting(history: &History<'_>, verdict: Verdict) -> Verdict {
    if history.is_pending {
        Verdict::Pending
    } else if history.is_held {
        Verdict::Held
    } else {
        verdict
    }
}

fn row_id(table: &str, stored: &StoredRow) -> i64 {
    let mut hasher = DefaultHasher::new();
    (table, format!("{:?}", stored.key)).hash(&mut hasher);
    hasher.finish().cast_signed()
}

fn keys_of(entries: &[Entry]) -> Vec<&Key> {
    let mut keys: Vec<&Key> = entries.iter().filter_map(|entry| entry.record.lane()).collect();
    keys.dedup();
    keys
}
