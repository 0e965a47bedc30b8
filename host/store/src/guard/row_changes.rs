//! Applies an operator's [`RowChange`] to `keylane_held`. `keylane_core::guard::operator` decides what happens to each row.

use std::collections::HashMap;

use keylane_core::Key;
use keylane_core::guard::held::{QueuePosition, Reason, Request, RowId, State, StoredHeldRow};
use keylane_core::guard::operator::{ChangedColumns, RowChange, SkippedGaps};
use keylane_core::sql::Row;

use super::guard_rows::{guard_key, with_keys};
use super::held_columns::{id_rows, read_stored_row};
use super::queues::QUEUES_PER_STATEMENT;
use super::sql::STORED_ROW;
use super::{GuardStore, Registration};
use crate::error::DbResult;
use crate::session::{BulkSql, Cells};

/// The most queued rows that one statement reads.
const MAX_ROWS_PER_READ: usize = 4_096;

const MAX_REMEMBERED_QUEUES: usize = 100_000;

/// How far the earlier pages of one command have skipped gaps in each queue. With it, a command reads each row of a
/// long queue once, and not once for each page.
#[derive(Debug, Default)]
pub struct GapProgress(HashMap<Key, QueuePosition>);

impl GapProgress {
    pub(super) fn extend(&mut self, advanced: Self) {
        // Forgetting a queue only means that its front is read again.
        if self.0.len() > MAX_REMEMBERED_QUEUES {
            self.0.clear();
        }
        self.0.extend(advanced.0);
    }
}

/// One page of a command, in a transaction that has the pipeline's exclusive lock.
pub(super) struct Page<'a> {
    pub pipeline: &'a Registration,
    pub change: RowChange,
    pub seen_reason: Reason,
    pub now: i64,
}

/// The part of a key's queue that is still to be read. Positions are values of the column `turn`.
struct QueueRange<'a> {
    key: &'a Key,
    first_position: i64,
    /// Rows at the first position are in the range only if they come after this row.
    previous_id: RowId,
    /// Exclusive.
    end_position: i64,
}

type Updates = HashMap<ChangedColumns, Vec<RowId>>;

impl Page<'_> {
    /// Updates the rows that the operator selected, and returns how many changed.
    pub async fn update_selected(&self, store: &mut GuardStore<'_>, ids: Vec<RowId>) -> DbResult<u64> {
        let select = BulkSql::list(format!("SELECT {STORED_ROW} FROM keylane_held WHERE id IN"), "");
        let mut updates = Updates::new();
        let mut skipped = Vec::new();
        for row in store.session.for_rows(&select, &[], id_rows(ids)).await? {
            let StoredHeldRow { row, columns, .. } = read_stored_row(&mut Cells::new(row))?;
            if let Some(update) = self.change.update(self.seen_reason, &columns, self.now) {
                updates.entry(update).or_default().push(row);
                skipped.extend((update.state == State::Skipped).then_some(row));
            }
        }
        let changed = updates.values().map(Vec::len).sum::<usize>() as u64;
        self.write(store, updates).await?;
        store.session.for_rows(&store.sql.delete_messages, &[], id_rows(skipped)).await?;
        Ok(changed)
    }

    /// Updates the rows that come before the `selected` rows in their queues, if the change skips gaps.
    /// Returns the queues in which it got further than `progress`.
    pub async fn skip_gaps(
        &self,
        store: &mut GuardStore<'_>,
        selected: Vec<(Option<&Key>, Option<QueuePosition>)>,
        progress: &GapProgress,
    ) -> DbResult<GapProgress> {
        let gaps = SkippedGaps::new(self.change, self.seen_reason, selected);
        let mut advanced = GapProgress::default();
        let mut ranges = Vec::new();
        for (key, bound) in gaps.bounds() {
            let first_position = progress.0.get(key).map_or(i64::MIN, |done| done.to_column());
            let end_position = bound.to_column();
            if first_position < end_position {
                ranges.push(QueueRange { key, first_position, previous_id: RowId(i64::MIN), end_position });
                advanced.0.insert(key.clone(), bound);
            }
        }
        while !ranges.is_empty() {
            let chunk = ranges.split_off(ranges.len().saturating_sub(QUEUES_PER_STATEMENT));
            let limit = MAX_ROWS_PER_READ / chunk.len();
            let mut queues = self.read(store, &chunk, limit).await?;
            let mut updates = Updates::new();
            for range in chunk {
                let rows = queues.remove(range.key).unwrap_or_default();
                for StoredHeldRow { row, columns, .. } in &rows {
                    if let Some(update) = gaps.update(range.key, columns, self.now) {
                        updates.entry(update).or_default().push(*row);
                    }
                }
                let last = rows.iter().map(|stored| (stored.columns.queue_position, stored.row)).max();
                if rows.len() == limit
                    && let Some((Some(position), previous_id)) = last
                {
                    ranges.push(QueueRange { first_position: position.to_column(), previous_id, ..range });
                }
            }
            self.write(store, updates).await?;
        }
        Ok(advanced)
    }

    /// Reads the first `limit` rows of each range.
    async fn read(
        &self,
        store: &mut GuardStore<'_>,
        ranges: &[QueueRange<'_>],
        limit: usize,
    ) -> DbResult<HashMap<Key, Vec<StoredHeldRow>>> {
        let parameters = |range: &QueueRange<'_>| -> Row {
            vec![
                self.pipeline.epoch_id(),
                guard_key(range.key),
                range.first_position.into(),
                range.end_position.into(),
                range.first_position.into(),
                range.previous_id.0.into(),
                (limit as i64).into(),
            ]
        };
        let parameters = ranges.iter().map(parameters).collect();
        let rows = store.session.for_rows(&store.sql.queue_ranges, &[], parameters).await?;
        let mut queues: HashMap<Key, Vec<StoredHeldRow>> = HashMap::new();
        for (key, mut cells) in with_keys(rows, ranges.iter().map(|range| range.key))? {
            queues.entry(key).or_default().push(read_stored_row(&mut cells)?);
        }
        Ok(queues)
    }

    /// Also moves each row into the current epoch, so that the held-row poller finds a row that was an orphan.
    async fn write(&self, store: &mut GuardStore<'_>, updates: Updates) -> DbResult<()> {
        for (ChangedColumns { state, request, due_at }, ids) in updates {
            let shared = [
                state.name().into(),
                request.map(Request::name).into(),
                due_at.into(),
                self.pipeline.epoch_id(),
            ];
            store.session.for_rows(&store.sql.change_rows, &shared, id_rows(ids)).await?;
        }
        Ok(())
    }
}
