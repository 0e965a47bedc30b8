//! Reads the first rows of many keys' queues.

use std::collections::HashMap;

use keylane_core::Key;
use keylane_core::sql::{Row, Value};

use super::Registration;
use super::guard_rows::{guard_key, key_rows};
use super::sql::QueueFrontsSql;
use crate::error::DbResult;
use crate::session::Session;

/// A database plans each key's subquery separately, and may limit the number of subqueries in a statement.
pub(super) const QUEUES_PER_STATEMENT: usize = 128;

/// For each key, at most the given number of rows from the front of its queue.
pub(super) async fn fronts(
    session: &mut Session,
    sql: &QueueFrontsSql,
    pipeline: &Registration,
    wanted: &[(&Key, usize)],
) -> DbResult<Vec<Row>> {
    if let Some(all_queues) = &sql.all_queues {
        let limit = 1 + wanted.iter().map(|(_, count)| count).sum::<usize>();
        let shared = [pipeline.epoch_id(), (limit as i64).into()];
        let rows =
            session.for_rows(all_queues, &shared, key_rows(wanted.iter().map(|(key, _)| *key))).await?;
        // If the limit was reached, a long queue may have left no room for the other queues.
        if rows.len() < limit {
            return Ok(keep_fronts(rows, wanted));
        }
    }
    let mut rows = Vec::new();
    for chunk in wanted.chunks(QUEUES_PER_STATEMENT) {
        let parameters =
            |(key, count): &(&Key, usize)| vec![pipeline.epoch_id(), guard_key(key), (*count as i64).into()];
        rows.extend(session.for_rows(&sql.each_queue, &[], chunk.iter().map(parameters).collect()).await?);
    }
    Ok(rows)
}

fn keep_fronts(mut rows: Vec<Row>, wanted: &[(&Key, usize)]) -> Vec<Row> {
    let mut remaining: HashMap<_, _> =
        wanted.iter().map(|(key, count)| (key.indexed().into_owned(), 0..*count)).collect();
    rows.retain(|row| match row.first() {
        Some(Value::Bytes(key)) => remaining.get_mut(key).and_then(Iterator::next).is_some(),
        _ => false,
    });
    rows
}
