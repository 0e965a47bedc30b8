//! Each pipeline's row in `keylane_controls`: its pause, the offsets that an operator has moved it to, and its
//! fence floor.
//!
//! The row outlives a reset of the guard, and may exist before the pipeline has ever run.

use std::collections::{BTreeMap, BTreeSet};

use keylane_core::contract::Grants;
use keylane_core::control::{Control, Pause, ResetNumber};
use keylane_core::sql::{Row, TableName, Value};
use keylane_core::{Cause, Failure};
use serde::{Deserialize, Serialize};

use super::registration::{CONTROL_COLUMNS, not_migrated, read_control, start_locking};
use super::{GuardStore, fence_floor, migration, privileges, reset, schema};
use crate::error::{DbResult, Kind};
use crate::session::{Cells, OpenTransaction, damaged};

/// Where the last reset of one partition has put a consumer group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResetOffset {
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub topic_id: u128,
    pub next_offset: i64,
    /// Before the offset is saved, the highest number that it must overrule. The store then gives it a higher one.
    pub reset_number: ResetNumber,
}

pub struct Controls<'a>(pub(crate) GuardStore<'a>);

impl Controls<'_> {
    /// Whether the store has the current format's tables. Without them, no pipeline is paused. This writes nothing.
    pub async fn exist(&mut self) -> Result<bool, Failure> {
        Ok(schema::is_current(&mut self.0).await?)
    }

    /// Like [`exist`](Self::exist), but fails if the store has tables that must be migrated.
    pub async fn exist_unless_empty(&mut self) -> Result<bool, Failure> {
        match self.exist().await? {
            false if schema::has_tables(&mut self.0).await? => Err(not_migrated()),
            exist => Ok(exist),
        }
    }

    /// Creates keylane's tables if there are none. Fails if they must be migrated.
    pub async fn prepare(&mut self) -> Result<(), Failure> {
        migration::create_tables(&mut self.0).await?;
        if self.exist().await? { Ok(()) } else { Err(not_migrated()) }
    }

    /// Takes no lock. The tables must [`exist`](Self::exist).
    pub async fn read(&mut self, name: &str) -> Result<Control, Failure> {
        self.0.session.connect().await?;
        Ok(read(&mut self.0, name, "").await?.unwrap_or_default())
    }

    /// The offsets of all resets so far, and the number of the last one. The tables must [`exist`](Self::exist).
    pub async fn reset_offsets(&mut self, name: &str) -> Result<(ResetNumber, Vec<ResetOffset>), Failure> {
        self.0.session.connect().await?;
        Ok(reset_offsets(&mut self.0, name).await?)
    }

    /// Waits for the pipeline's running transactions. Its later transactions apply nothing.
    pub async fn pause(&mut self, name: &str, pause: Pause) -> Result<Control, Failure> {
        self.change(name, Change::Pause(pause)).await
    }

    /// Also ends the wait that an interrupted rebuild has left.
    pub async fn resume(&mut self, name: &str) -> Result<Control, Failure> {
        self.change(name, Change::Resume).await
    }

    /// Saves `offsets` under the next reset number. Returns `None`, and changes nothing, unless the pipeline is paused.
    pub async fn reset(&mut self, name: &str, offsets: &[ResetOffset]) -> Result<Option<Control>, Failure> {
        let control = self.change(name, Change::Reset(offsets)).await?;
        Ok(control.is_paused().then_some(control))
    }

    /// Makes the instances wait until [`end_rebuild`](Self::end_rebuild).
    pub async fn begin_rebuild(&mut self, name: &str) -> Result<Control, Failure> {
        self.change(name, Change::BeginRebuild).await
    }

    /// Ends the epoch and saves `offsets` in one transaction, and then deletes the epoch's rows.
    /// Returns how many guard rows it deleted. Returns `None` if the instances no longer wait for the rebuild.
    pub async fn rebuild(&mut self, name: &str, offsets: &[ResetOffset]) -> Result<Option<u64>, Failure> {
        reset::prepare(&mut self.0, name).await?;
        if !self.change(name, Change::Rebuild(offsets)).await?.is_rebuilding {
            return Ok(None);
        }
        Ok(Some(reset::clear_ended_epochs(&mut self.0).await?))
    }

    pub async fn end_rebuild(&mut self, name: &str) -> Result<Control, Failure> {
        self.change(name, Change::EndRebuild).await
    }

    /// Those of a plugin's tables that have a row, for the warning before a rebuild. This writes nothing.
    pub async fn tables_with_rows(&mut self, needs: &Grants) -> Result<Vec<String>, Failure> {
        let GuardStore { session, sql } = &mut self.0;
        session.connect().await?;
        let (patterns, mut tables): (BTreeSet<String>, BTreeSet<String>) =
            needs.tables.iter().cloned().partition(|table| table.contains('*'));
        if !patterns.is_empty() {
            for row in session.query(sql.table_names, Row::new()).await? {
                let table = Cells::new(row).text()?;
                if needs.allows_table(&table) && !TableName::parse(&table).is_reserved() {
                    tables.insert(table);
                }
            }
        }
        let mut with_rows = Vec::new();
        for table in tables {
            let select = format!("SELECT 1 FROM {} LIMIT 1", session.dialect.table(&table));
            match session.query_row(&select, Row::new()).await {
                Err(error) if error.kind == Kind::NoTable => {}
                row => with_rows.extend(row?.map(|_| table)),
            }
        }
        match patterns.iter().find(|pattern| TableName::split(pattern).0.is_some()) {
            Some(pattern) if with_rows.is_empty() => Err(Failure::new(
                Cause::CommandRefused,
                format!("`{pattern}` stands for tables of another schema"),
            )),
            _ => Ok(with_rows),
        }
    }

    /// Makes `change` under the pipeline's exclusive lock, and returns the control as it then is.
    async fn change(&mut self, name: &str, change: Change<'_>) -> Result<Control, Failure> {
        let sql = self.0.sql;
        self.0.session.connect().await?;
        insert_if_missing(&mut self.0, name).await?;
        let mut transaction = OpenTransaction::begin(self.0.session).await?;
        let store = &mut GuardStore { session: transaction.session(), sql };
        let locking_clause = start_locking(store, name, sql.exclusive_lock).await?;
        let lock =
            format!("SELECT min_writer, real_epoch FROM keylane_pipelines WHERE name = ? {locking_clause}");
        if let Some(mut cells) = store.session.query_row(&lock, vec![name.into()]).await? {
            schema::check_format(cells.integer()?)?;
            // The migration has not stopped the instances of format 1 yet, and they would ignore the change.
            cells.optional(Cells::bytes)?.ok_or_else(not_migrated)?;
        }
        let before = read(store, name, locking_clause).await?.unwrap_or_default();
        let mut control = before;
        match change {
            Change::Pause(pause) => control.pause = Some(pause),
            Change::Resume => control = Control { pause: None, is_rebuilding: false, ..control },
            Change::Reset(_) if !control.is_paused() => {}
            Change::Reset(offsets) => control.reset_number = save_offsets(store, name, offsets).await?,
            Change::BeginRebuild => control.is_rebuilding = true,
            Change::Rebuild(_) if !control.is_rebuilding => {}
            Change::Rebuild(offsets) => {
                control.reset_number = save_offsets(store, name, offsets).await?;
                fence_floor::note_ending_epoch(store, name, locking_clause).await?;
                reset::delete_pipeline(store, name).await?;
            }
            Change::EndRebuild => control.is_rebuilding = false,
        }
        if control != before {
            control.revision += 1;
            write(store, name, control).await?;
        }
        transaction.commit().await?;
        Ok(control)
    }
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Pause(Pause),
    Resume,
    Reset(&'a [ResetOffset]),
    BeginRebuild,
    Rebuild(&'a [ResetOffset]),
    EndRebuild,
}

/// Must run outside a transaction.
pub(super) async fn insert_if_missing(store: &mut GuardStore<'_>, name: &str) -> DbResult<()> {
    if read(store, name, "").await?.is_some() {
        return Ok(());
    }
    match store.session.call("INSERT INTO keylane_controls (pipeline) VALUES (?)", vec![name.into()]).await {
        Err(error) if error.kind != Kind::Duplicate => Err(error),
        _ => Ok(()),
    }
}

async fn read(store: &mut GuardStore<'_>, name: &str, locking_clause: &str) -> DbResult<Option<Control>> {
    let sql = format!("SELECT {CONTROL_COLUMNS} FROM keylane_controls WHERE pipeline = ? {locking_clause}");
    let cells = privileges::query_row(store, &sql, vec![name.into()]).await?;
    cells.map(|mut cells| read_control(&mut cells)).transpose()
}

async fn write(store: &mut GuardStore<'_>, name: &str, control: Control) -> DbResult<()> {
    let sql = "UPDATE keylane_controls SET revision = ?, pause = ?, rebuilding = ?, reset_number = ?
               WHERE pipeline = ?";
    let parameters: Row = vec![
        control.revision.into(),
        control.pause.map_or(Value::Null, |pause| pause.name().into()),
        i64::from(control.is_rebuilding).into(),
        control.reset_number.0.into(),
        name.into(),
    ];
    store.session.call(sql, parameters).await.map(drop)
}

async fn reset_offsets(store: &mut GuardStore<'_>, name: &str) -> DbResult<(ResetNumber, Vec<ResetOffset>)> {
    let sql = "SELECT reset_number, reset_offsets FROM keylane_controls WHERE pipeline = ?";
    let Some(mut cells) = store.session.query_row(sql, vec![name.into()]).await? else {
        return Ok(Default::default());
    };
    let number = ResetNumber(cells.integer()?);
    let offsets = match cells.optional(Cells::bytes)? {
        Some(json) => serde_json::from_slice(&json).map_err(|_| damaged("list of offsets"))?,
        None => Vec::new(),
    };
    Ok((number, offsets))
}

/// Returns the new reset's number. The other partitions keep the offsets and numbers of their earlier resets.
async fn save_offsets(
    store: &mut GuardStore<'_>,
    name: &str,
    offsets: &[ResetOffset],
) -> Result<ResetNumber, Failure> {
    let (last, earlier) = reset_offsets(store, name).await?;
    let highest = offsets.iter().map(|offset| offset.reset_number).fold(last, Ord::max);
    let reset_number = ResetNumber(highest.0 + 1);
    let new = offsets.iter().map(|offset| ResetOffset { reset_number, ..offset.clone() });
    let mut by_partition = BTreeMap::new();
    for offset in earlier.into_iter().chain(new) {
        by_partition.insert((offset.group.clone(), offset.topic.clone(), offset.partition), offset);
    }
    let json = serde_json::to_string(&Vec::from_iter(by_partition.values()))
        .map_err(|error| Failure::new(Cause::Internal, error.to_string()))?;
    let sql = "UPDATE keylane_controls SET reset_offsets = ? WHERE pipeline = ?";
    store.session.call(sql, vec![Value::Text(json), name.into()]).await?;
    Ok(reset_number)
}
