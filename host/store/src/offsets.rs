//! How far each consumer group has come in each partition. It stands in when Kafka has lost the group's offsets.
//!
//! The rows outlive a guard reset, as the group's own offsets do.

use keylane_core::Failure;
use keylane_core::sql::{Row, Value};

use crate::cells::Cells;
use crate::error::DbResult;
use crate::{Connection, Registration};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedOffset {
    pub topic: String,
    pub partition: i32,
    /// Tells the topic from an earlier one of the same name.
    pub topic_id: u128,
    pub next_offset: i64,
    pub leader_epoch: Option<i32>,
}

impl Connection {
    /// Each of the group's offsets, and whether it was saved in the pipeline's present epoch.
    pub(crate) async fn saved_offsets(
        &mut self,
        pipeline: &Registration,
        group: &str,
    ) -> Result<Vec<(SavedOffset, bool)>, Failure> {
        self.connect().await?;
        let sql = "SELECT topic, partition_number, topic_id, next_offset, leader_epoch, epoch_id
                   FROM keylane_offsets WHERE pipeline = ? AND consumer_group = ?";
        let rows = self.query(sql, vec![pipeline.name.as_str().into(), group.into()]).await?;
        let read = |row: Row| -> DbResult<_> {
            let mut cells = Cells::new(row);
            let saved = SavedOffset {
                topic: cells.text()?,
                partition: cells.integer()?,
                topic_id: u128::from_be_bytes(cells.array()?),
                next_offset: cells.integer()?,
                leader_epoch: cells.optional(Cells::integer)?,
            };
            Ok((saved, Value::Integer(cells.integer()?) == pipeline.epoch_id()))
        };
        Ok(rows.into_iter().map(read).collect::<DbResult<_>>()?)
    }

    /// Each row stands alone, so this needs no transaction, and locks nothing that a batch does.
    pub(crate) async fn save_offsets(
        &mut self,
        pipeline: &Registration,
        group: &str,
        offsets: Vec<SavedOffset>,
    ) -> Result<(), Failure> {
        if offsets.is_empty() {
            return Ok(());
        }
        self.connect().await?;
        let template = self.dialect().replacing(
            "keylane_offsets",
            "pipeline, consumer_group, topic, partition_number",
            "topic_id, next_offset, leader_epoch, epoch_id",
        );
        let row = |saved: SavedOffset| {
            vec![
                pipeline.name.as_str().into(),
                group.into(),
                Value::Text(saved.topic),
                Value::Integer(saved.partition.into()),
                saved.topic_id.to_be_bytes().as_slice().into(),
                Value::Integer(saved.next_offset),
                saved.leader_epoch.map_or(Value::Null, |epoch| Value::Integer(epoch.into())),
                pipeline.epoch_id(),
            ]
        };
        self.for_rows(&template, offsets.into_iter().map(row).collect()).await?;
        Ok(())
    }

    /// Whether the pipeline was created in format 1, which kept no offsets, and has saved none since.
    pub(crate) async fn predates_saved_offsets(&mut self, pipeline: &Registration) -> Result<bool, Failure> {
        self.connect().await?;
        let sql = "SELECT name FROM keylane_pipelines WHERE name = ? AND created_in_format = 1
                   AND NOT EXISTS (SELECT 1 FROM keylane_offsets WHERE pipeline = ?)";
        Ok(!self.query(sql, vec![pipeline.name.as_str().into(); 2]).await?.is_empty())
    }
}
