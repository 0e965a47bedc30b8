//! After a batch's rollback: makes the changes that the batch needs.
//!
//! Each change is one transaction that takes the shared lock, reads the table again, and runs what is still missing. A
//! change takes effect whole or not at all. So instances may race or die at any point.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use keylane_core::contract::Grants;
use keylane_core::schema::{ColumnChange, SchemaLimits};
use keylane_core::sql::TableName;
use keylane_core::text::{clip, quote};
use keylane_core::wanted_table::{WantedTable, WantedTables};
use keylane_core::{Cause, Failure, Record};

use super::{DdlSql, DdlState, TableDraft};
use crate::error::{DbError, DbResult, Kind};
use crate::session::{Cells, OpenTransaction, Session};

/// A widening may rewrite a large table.
const MAX_STATEMENT_TIME: Duration = Duration::from_secs(24 * 3_600);

/// How much of a statement an error quotes.
const MAX_QUOTED_BYTES: usize = 300;

/// Makes the changes that are pending in `state`, on a connection of their own. If the database refuses a change, the
/// records that need it are noted in `state`, and the batch's next run rejects them.
pub(crate) async fn change_tables(
    sql: &'static dyn DdlSql,
    mut session: Session,
    state: &mut DdlState,
    needs: &Grants,
    limits: SchemaLimits,
) -> Result<(), Failure> {
    let Some(wanted) = state.pending.take() else { return Ok(()) };
    session.connect().await?;
    session.set_timeout(MAX_STATEMENT_TIME);
    let mut changer = Changer {
        sql,
        wanted: &wanted,
        needs,
        limits,
        state,
        tried: HashMap::new(),
        full_schemas: HashSet::new(),
    };
    for table in &wanted.tables {
        changer.follow(&mut session, table).await?;
    }
    Ok(())
}

struct Changer<'a> {
    sql: &'static dyn DdlSql,
    wanted: &'a WantedTables,
    needs: &'a Grants,
    limits: SchemaLimits,
    state: &'a mut DdlState,
    /// The statements that have been run, each with why it is no use to run them again.
    tried: HashMap<Vec<String>, String>,
    /// The schemas in which the pipeline has as many tables as it may.
    full_schemas: HashSet<Option<String>>,
}

/// Records whose changes are made together.
#[derive(Clone, Copy)]
enum Group<'a> {
    All,
    One(&'a Record),
}

impl<'a> Changer<'a> {
    /// First tries one change for all records. Then checks each record alone, which finds those that are at fault if
    /// that change has failed.
    async fn follow(&mut self, session: &mut Session, table: &'a WantedTable) -> Result<(), Failure> {
        let each = self.wanted.records(table).map(|(_, record)| Group::One(record));
        let mut groups: VecDeque<Group<'a>> = [Group::All].into_iter().chain(each).collect();
        loop {
            let mut transaction = OpenTransaction::begin(session).await?;
            let current = match self.lock_and_read(transaction.session(), table).await {
                Ok(current) => current,
                // The name has been taken since the check, perhaps by the index of a table that was just created.
                Err(error) if error.kind == Kind::Setup => {
                    transaction.rollback().await;
                    for (_, record) in self.wanted.records(table) {
                        self.state.refuse(table, record, error.message.clone());
                    }
                    return Ok(());
                }
                Err(error) => return Err(failure(error, &format!("changing `{}`", table.name))),
            };
            let Some((changed, statements)) = self.next_change(&current, table, &mut groups) else {
                transaction.rollback().await;
                return Ok(());
            };
            let text = statements.join("; ").replace("\n  ", " ").replace('\n', " ");
            let shown = clip(&text, MAX_QUOTED_BYTES);
            tracing::info!("running {text}");
            let reason = match transaction.session().script(&statements.join(";\n")).await {
                Ok(()) => {
                    transaction.commit().await?;
                    changed.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
                    format!("the table still doesn't fit after {shown}")
                }
                Err(error) => {
                    transaction.rollback().await;
                    if matches!(
                        error.kind,
                        Kind::Unavailable | Kind::Race | Kind::Locked | Kind::AccessDenied
                    ) {
                        return Err(failure(error, &shown));
                    }
                    tracing::warn!("the database has refused {shown}: {}", error.message);
                    format!("the database has refused {shown}: {}", error.message)
                }
            };
            self.tried.insert(statements, reason);
        }
    }

    async fn lock_and_read(&mut self, session: &mut Session, table: &WantedTable) -> DbResult<TableDraft> {
        self.sql.lock(session).await?;
        let mut current = TableDraft::read(session, self.sql, &table.name).await?;
        current.draft.max_columns = self.limits.columns;
        let schema = TableName::parse(&table.name).schema;
        if !current.draft.exists
            && !self.full_schemas.contains(&schema)
            && count_tables(self.sql, session, schema.as_deref(), self.needs).await? >= self.limits.tables
        {
            self.full_schemas.insert(schema);
        }
        Ok(current)
    }

    /// Removes groups from the front until one needs statements that have not been tried. That group stays.
    fn next_change(
        &mut self,
        current: &TableDraft,
        table: &WantedTable,
        groups: &mut VecDeque<Group<'a>>,
    ) -> Option<(TableDraft, Vec<String>)> {
        while let Some(&group) = groups.front() {
            let mut changed = current.clone();
            let was_limited = self.state.has_failed_to_widen(table);
            changed.draft.widens_only_if_needed = was_limited;
            match (self.statements_for(group, table, &mut changed), group) {
                (Ok(statements), _) if !statements.is_empty() => return Some((changed, statements)),
                (Ok(_), _) | (Err(_), Group::All) => {}
                // The record may fit without the widening.
                (Err(_), Group::One(_)) if !was_limited && has_widening(&changed) => {
                    self.state.note_failed_widening(table);
                    continue;
                }
                (Err(reason), Group::One(record)) => self.state.refuse(table, record, reason),
            }
            groups.pop_front();
        }
        None
    }

    fn statements_for(
        &self,
        group: Group<'_>,
        table: &WantedTable,
        changed: &mut TableDraft,
    ) -> Result<Vec<String>, String> {
        let version = &self.wanted.version;
        match group {
            // A record that can't be fitted is refused when its own turn comes.
            Group::All => self
                .wanted
                .records(table)
                .for_each(|(_, record)| drop(changed.draft.fit(table, version, record))),
            Group::One(record) => changed.draft.fit(table, version, record)?,
        }
        changed.draft.finish(table.evolves);
        let is_created = !changed.draft.exists && changed.draft.has_changes();
        if is_created && self.full_schemas.contains(&TableName::parse(&table.name).schema) {
            return Err(format!(
                "the table {} can't be created: {}",
                quote(&table.name),
                self.limits.too_many_tables()
            ));
        }
        let statements = changed.statements()?;
        self.tried.get(&statements).cloned().map_or(Ok(statements), Err)
    }
}

/// How many tables in `schema`, or in the default one, have names that `needs` may allow.
pub(crate) async fn count_tables(
    sql: &dyn DdlSql,
    session: &mut Session,
    schema: Option<&str>,
    needs: &Grants,
) -> DbResult<usize> {
    let rows = session.query(sql.table_names(), vec![schema.into()]).await?;
    let names: Vec<String> = rows.into_iter().map(|row| Cells::new(row).text()).collect::<DbResult<_>>()?;
    let is_own = |name: &&String| needs.may_allow_table_named(name) && !TableName::parse(name).is_reserved();
    Ok(names.iter().filter(is_own).count())
}

fn has_widening(changed: &TableDraft) -> bool {
    changed.draft.columns.iter().any(|column| matches!(column.change, Some(ColumnChange::Widened { .. })))
}

/// For an error of which no record is the cause. `work` is a statement, or says what was being done.
fn failure(error: DbError, work: &str) -> Failure {
    match error.kind {
        Kind::Locked => {
            Failure::new(Cause::TableChangeBlocked, format!("{work} waits for a lock: {}", error.message))
        }
        Kind::AccessDenied => {
            Failure::new(Cause::TableChangeDenied, format!("{work} is denied: {}", error.message))
        }
        _ => error.into(),
    }
}
