//! Held rows in brief, for metrics, the page and `explain`.

use std::collections::HashMap;
use std::time::Duration;

use keylane_core::guard::GuardRow;
use keylane_core::guard::held::{Reason, RowId, State};
use keylane_core::{Failure, Key};

use super::by_ids;
use crate::cells::Cells;
use crate::error::DbResult;
use crate::guard_rows::{self, indexed};
use crate::{Connection, Registration};

const PREVIEW_BYTES: usize = 2_000;

/// A pipeline's open records.
#[derive(Clone, Debug, Default)]
pub struct HeldSummary {
    pub counts: HashMap<Reason, u64>,
    /// On the store's clock.
    pub oldest: Duration,
}

/// What the store has on one key, beside its open records.
#[derive(Clone, Debug)]
pub struct KeyState {
    pub row: Option<GuardRow>,
    /// How many of its held rows are in each state.
    pub held: HashMap<State, u64>,
}

impl Connection {
    pub(crate) async fn summarise_held(&mut self, pipeline: &str) -> Result<HeldSummary, Failure> {
        let (mut summary, mut firsts) = (HeldSummary::default(), Vec::new());
        if !self.has_tables().await? {
            return Ok(summary);
        }
        let sql = format!(
            "SELECT reason, COUNT(*), MIN(id) FROM keylane_held {} WHERE pipeline = ? AND state = 'open' GROUP BY reason",
            self.dialect().index("by_state")
        );
        for mut cells in self.query(&sql, vec![pipeline.into()]).await?.into_iter().map(Cells::new) {
            summary.counts.insert(cells.named(Reason::from_name)?, cells.integer()?);
            firsts.push(RowId(cells.integer()?));
        }
        let (template, ids) = by_ids(
            format!("SELECT {} - held_at FROM keylane_held WHERE id IN (", self.dialect().now()),
            firsts,
        );
        for row in self.for_rows(&template, ids).await? {
            let age = Cells::new(row).integer::<i64>()?.try_into().unwrap_or(0);
            summary.oldest = summary.oldest.max(Duration::from_millis(age));
        }
        Ok(summary)
    }

    /// The start of each row's value.
    pub(crate) async fn previews(&mut self, rows: Vec<RowId>) -> Result<HashMap<RowId, Vec<u8>>, Failure> {
        self.connect().await?;
        let head = format!(
            "SELECT id, SUBSTR(kafka_value, 1, {PREVIEW_BYTES}) FROM keylane_held WHERE kafka_value IS NOT NULL AND id IN ("
        );
        let (template, ids) = by_ids(head, rows);
        let read = |mut cells: Cells| {
            Ok((RowId(cells.integer()?), cells.optional(Cells::bytes)?.unwrap_or_default()))
        };
        Ok(self
            .for_rows(&template, ids)
            .await?
            .into_iter()
            .map(Cells::new)
            .map(read)
            .collect::<DbResult<_>>()?)
    }

    /// It locks nothing.
    pub(crate) async fn key_state(
        &mut self,
        pipeline: &Registration,
        key: &Key,
    ) -> Result<KeyState, Failure> {
        self.connect().await?;
        let row = guard_rows::read(self, pipeline, &[key], "").await?.remove(key);
        let sql = format!(
            "SELECT state, COUNT(*) FROM keylane_held {} WHERE epoch_id = ? AND guard_key = ? GROUP BY state",
            self.dialect().index("by_turn")
        );
        let rows =
            self.query(&sql, vec![pipeline.epoch_id(), indexed(key)]).await?.into_iter().map(Cells::new);
        let held = rows
            .map(|mut cells| Ok((cells.named(State::from_name)?, cells.integer()?)))
            .collect::<DbResult<_>>()?;
        Ok(KeyState { row, held })
    }
}
