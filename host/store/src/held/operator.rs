//! What an operator sees of held rows, and does to them.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use keylane_core::guard::held::{QueuePosition, Reason, RecordAddress, Request, RowId};
use keylane_core::guard::operator::Order;
use keylane_core::sql::Value;
use keylane_core::{Failure, Key};

use super::{DELIVERY_COLUMNS, DROP_MESSAGE, by_ids, read_address};
use crate::cells::{Cells, damaged};
use crate::error::DbResult;
use crate::guard_rows::indexed;
use crate::statement::Template;
use crate::transaction::Share;
use crate::{Connection, Registration};

const PAGE_ROWS: usize = 500;

/// An open held record, without its message.
#[derive(Clone, Debug)]
pub struct HeldRow {
    pub row: RowId,
    pub address: RecordAddress,
    pub key: Option<Key>,
    pub reason: Reason,
    pub error: String,
    pub held_at: Timestamp,
    /// On the store's clock.
    pub age: Duration,
    /// It was held before a `guard reset`, so nothing releases it unasked.
    pub orphaned: bool,
    /// What has been asked for, and not yet done.
    pub request: Option<Request>,
    pub turn: Option<QueuePosition>,
}

/// Which open records an operator means. The default is all.
#[derive(Clone, Debug, Default)]
pub struct HeldFilter {
    pub key: Option<Key>,
    pub reason: Option<Reason>,
    pub row: Option<RowId>,
}

impl Connection {
    /// The page of a pipeline's open records that follows `after`: by reason, and then oldest first.
    pub(crate) async fn held(
        &mut self,
        pipeline: &str,
        filter: &HeldFilter,
        after: Option<&HeldRow>,
    ) -> Result<Vec<HeldRow>, Failure> {
        if !self.has_tables().await? {
            return Ok(Vec::new());
        }
        let epoch = self.registration(pipeline).await?.map(|saved| saved.epoch_id());
        let sql = format!(
            "SELECT id, {DELIVERY_COLUMNS}, whole_key, reason, error, held_at, {} - held_at, epoch_id, request, turn
             FROM keylane_held {} WHERE pipeline = ? AND state = 'open' AND reason = ? AND id > ? {} {} ORDER BY id LIMIT {PAGE_ROWS}",
            self.dialect().now(),
            self.dialect().index("by_state"),
            if filter.key.is_some() { "AND guard_key = ?" } else { "" },
            filter.row.map(|row| format!("AND id = {}", row.0)).unwrap_or_default(),
        );
        let read = |mut cells: Cells| -> DbResult<HeldRow> {
            Ok(HeldRow {
                row: RowId(cells.integer()?),
                address: read_address(&mut cells)?,
                key: cells.optional(Cells::bytes)?.map(|bytes| Key::from_bytes(&bytes)),
                reason: cells.named(Reason::from_name)?,
                error: cells.text()?,
                held_at: Timestamp::from_millisecond(cells.integer()?).map_err(|_| damaged("time"))?,
                age: Duration::from_millis(cells.integer::<i64>()?.try_into().unwrap_or(0)),
                orphaned: Some(cells.integer::<i64>()?.into()) != epoch,
                request: cells.optional(|cells| cells.named(Request::from_name))?,
                turn: cells.optional(Cells::integer)?.map(QueuePosition::from_column),
            })
        };
        let reasons =
            Reason::ALL.iter().skip_while(|reason| after.is_some_and(|after| after.reason != **reason));
        for &reason in reasons.filter(|reason| filter.reason.is_none_or(|wanted| wanted == **reason)) {
            let after = after.filter(|after| after.reason == reason).map_or(0, |after| after.row.0);
            let mut parameters = vec![pipeline.into(), reason.name().into(), after.into()];
            parameters.extend(filter.key.as_ref().map(indexed));
            let rows = self.query(&sql, parameters).await?;
            if !rows.is_empty() {
                return Ok(rows.into_iter().map(Cells::new).map(read).collect::<DbResult<_>>()?);
            }
        }
        Ok(Vec::new())
    }

    /// How many of a pipeline's records await an operator.
    pub(crate) async fn count_held(&mut self, pipeline: &str) -> Result<u64, Failure> {
        self.connect().await?;
        let reasons = Reason::ALL.iter().filter(|reason| reason.needs_operator());
        let reasons: Vec<String> = reasons.map(|reason| format!("'{}'", reason.name())).collect();
        let sql = format!(
            "SELECT COUNT(*) FROM keylane_held {} WHERE pipeline = ? AND state = 'open' AND reason IN ({}) AND request IS NULL",
            self.dialect().index("by_state"),
            reasons.join(", ")
        );
        let row = self.query(&sql, vec![pipeline.into()]).await?.pop().unwrap_or_default();
        Ok(Cells::new(row).integer()?)
    }

    /// Gives an order for rows of one page, and returns to how many it applied: those that are still
    /// open for the reason that the operator saw. No batch of the pipeline runs meanwhile.
    pub(crate) async fn give_order(
        &mut self,
        pipeline: &Registration,
        order: Order,
        rows: &[HeldRow],
    ) -> Result<u64, Failure> {
        let Some(reason) = rows.first().map(|row| row.reason) else { return Ok(0) };
        let mut transaction = self.begin().await?;
        let now = transaction.check_epoch(pipeline, Share::Alone).await?;
        let connection = &mut *transaction.connection;
        let change = match order {
            Order::Ask(request) => format!("request = '{}', due_at = {now}", request.name()),
            Order::Skip => format!(
                "state = 'skipped', {DROP_MESSAGE}, due_at = CASE WHEN turn IS NOT NULL THEN {now} END"
            ),
        };
        let head = format!(
            "UPDATE keylane_held {} SET {change}, epoch_id = ? WHERE state = 'open' AND reason = ? AND id IN (",
            connection.dialect().index("PRIMARY")
        );
        let (template, ids) = by_ids(head, rows.iter().map(|row| row.row));
        let changed = connection
            .call_for_rows(&template.leading(vec![pipeline.epoch_id(), reason.name().into()]), ids)
            .await?
            .matched;

        // Rows before these would go on waiting for a gap that is now skipped, or that a failed one was let past.
        if order == Order::Ask(Request::Gap)
            || (order == Order::Ask(Request::Retry) && reason == Reason::Failed)
        {
            let head = format!(
                "UPDATE keylane_held {} SET request = '{}', due_at = {now} WHERE id IN (",
                connection.dialect().index("PRIMARY"),
                Request::Gap.name()
            );
            let (template, ids) = by_ids(head, connection.idle_before(pipeline, rows).await?);
            connection.for_rows(&template, ids).await?;
        }
        transaction.commit().await?;
        Ok(changed)
    }

    /// The rows that only wait their turn, and come before one of `rows` in a queue. The gaps before
    /// later ones are not what the operator saw.
    async fn idle_before(&mut self, pipeline: &Registration, rows: &[HeldRow]) -> DbResult<Vec<RowId>> {
        let mut last = HashMap::<Vec<u8>, Option<QueuePosition>>::new();
        for (key, turn) in rows.iter().filter_map(|row| Some((row.key.as_ref()?, row.turn))) {
            let last = last.entry(key.indexed().into_owned()).or_default();
            *last = turn.max(*last);
        }
        let head = format!(
            "SELECT id, guard_key, turn FROM keylane_held {}
             WHERE epoch_id = ? AND turn IS NOT NULL AND (state = 'skipped'
                OR state = 'open' AND reason IN ('early', 'waiting') AND request IS NULL) AND guard_key IN (",
            self.dialect().index("by_turn")
        );
        let template = Template::list(head).leading(vec![pipeline.epoch_id()]);
        let keys = last.keys().map(|key| vec![Value::Bytes(key.clone())]).collect();
        let mut before = Vec::new();
        for mut cells in self.for_rows(&template, keys).await?.into_iter().map(Cells::new) {
            let (row, key, turn) =
                (RowId(cells.integer()?), cells.bytes()?, QueuePosition::from_column(cells.integer()?));
            if last.get(&key).is_some_and(|last| Some(turn) < *last) {
                before.push(row);
            }
        }
        Ok(before)
    }
}
