//! The store's copy of each consumer group's offsets. It is used if Kafka has lost the group's own offsets.
//!
//! Like the group's own offsets, these rows survive a `guard reset`.

use std::sync::Arc;

use keylane_core::control::ResetNumber;
use keylane_core::guard::Epoch;
use keylane_core::sql::{Row, Value};
use keylane_core::{Failure, Log};

use super::registration::epoch_id;
use super::{GuardStore, Registration};
use crate::error::DbResult;
use crate::session::Cells;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SavedOffset {
    pub topic: String,
    pub partition: i32,
    /// Distinguishes the topic from an earlier topic with the same name.
    pub topic_id: u128,
    pub next_offset: i64,
    pub leader_epoch: Option<i32>,
    /// The last reset of the offsets that its writer knew.
    pub reset_number: ResetNumber,
}

pub struct Offsets<'a>(pub(crate) GuardStore<'a>);

impl Offsets<'_> {
    /// Each of the group's offsets, and whether it was saved in the pipeline's current epoch.
    pub async fn load(
        &mut self,
        pipeline: &Registration,
        group: &str,
    ) -> Result<Vec<(SavedOffset, bool)>, Failure> {
        if !pipeline.is_current() {
            return Ok(Vec::new());
        }
        self.load_by_name(&pipeline.name, Some(pipeline.epoch), group).await
    }

    /// The partitions for which any group of the pipeline has an offset. The store must have the current format.
    pub async fn logs(&mut self, name: &str) -> Result<Vec<Arc<Log>>, Failure> {
        self.0.session.connect().await?;
        let sql = "SELECT topic, topic_id, partition_number FROM keylane_offsets WHERE pipeline = ?";
        let rows = self.0.session.query(sql, vec![name.into()]).await?;
        let read = |mut cells: Cells| -> DbResult<_> {
            Ok(Log::new(&cells.text()?, u128::from_be_bytes(cells.array()?), cells.integer()?))
        };
        Ok(rows.into_iter().map(Cells::new).map(read).collect::<DbResult<_>>()?)
    }

    /// Like [`load`](Self::load), for a pipeline that may have no epoch. The store must have the current format.
    pub async fn load_by_name(
        &mut self,
        name: &str,
        epoch: Option<Epoch>,
        group: &str,
    ) -> Result<Vec<(SavedOffset, bool)>, Failure> {
        self.0.session.connect().await?;
        let sql =
            "SELECT topic, partition_number, topic_id, next_offset, leader_epoch, reset_number, epoch_id
                   FROM keylane_offsets WHERE pipeline = ? AND consumer_group = ?";
        let rows = self.0.session.query(sql, vec![name.into(), group.into()]).await?;
        let read = |row: Row| -> DbResult<_> {
            let mut cells = Cells::new(row);
            let saved = SavedOffset {
                topic: cells.text()?,
                partition: cells.integer()?,
                topic_id: u128::from_be_bytes(cells.array()?),
                next_offset: cells.integer()?,
                leader_epoch: cells.optional(Cells::integer)?,
                reset_number: ResetNumber(cells.integer()?),
            };
            Ok((saved, Some(cells.integer::<i64>()?) == epoch.map(epoch_id)))
        };
        Ok(rows.into_iter().map(read).collect::<DbResult<_>>()?)
    }

    /// The rows are independent, so this needs no transaction. It takes no lock that a batch takes.
    pub async fn save(
        &mut self,
        pipeline: &Registration,
        group: &str,
        offsets: Vec<SavedOffset>,
    ) -> Result<(), Failure> {
        if offsets.is_empty() {
            return Ok(());
        }
        self.0.session.connect().await?;
        Ok(save(&mut self.0, pipeline, group, offsets).await?)
    }

    /// Whether the pipeline may have read from Kafka without saving offsets: it was created in format 1, which
    /// saved none, and it has saved none since.
    pub async fn history_is_unknown(&mut self, pipeline: &Registration) -> Result<bool, Failure> {
        self.0.session.connect().await?;
        Ok(history_is_unknown(&mut self.0, pipeline).await?)
    }
}

async fn history_is_unknown(store: &mut GuardStore<'_>, pipeline: &Registration) -> DbResult<bool> {
    let sql = "SELECT name FROM keylane_pipelines WHERE name = ? AND created_in_format = 1
               AND NOT EXISTS (SELECT 1 FROM keylane_offsets WHERE pipeline = ?)";
    Ok(store.session.query_row(sql, vec![pipeline.name.as_str().into(); 2]).await?.is_some())
}

/// If the pipeline's history is known, saves a row that belongs to no group. The history then stays known after a reset,
/// even though the pipeline will count as created in format 1.
pub(super) async fn keep_history_known(store: &mut GuardStore<'_>, pipeline: &Registration) -> DbResult<()> {
    if history_is_unknown(store, pipeline).await? {
        return Ok(());
    }
    save(store, pipeline, "", vec![SavedOffset::default()]).await
}

async fn save(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    group: &str,
    offsets: Vec<SavedOffset>,
) -> DbResult<()> {
    let row = |saved: SavedOffset| {
        vec![
            pipeline.name.as_str().into(),
            group.into(),
            Value::Text(saved.topic),
            Value::Integer(saved.partition.into()),
            saved.topic_id.to_be_bytes().as_slice().into(),
            Value::Integer(saved.next_offset),
            saved.leader_epoch.map(i64::from).into(),
            pipeline.epoch_id(),
            saved.reset_number.0.into(),
        ]
    };
    let rows = offsets.into_iter().map(row).collect();
    store.session.for_rows(&store.sql.save_offsets, &[], rows).await.map(drop)
}
