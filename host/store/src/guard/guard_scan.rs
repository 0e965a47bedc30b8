//! Searches all guard rows of an epoch. No index has the pending records or the fences, since it would slow every write.
//!
//! The database does the filtering, in one range of keys at a time, so that no statement runs for long. It takes no locks.

use std::collections::BTreeMap;
use std::ops::Range;

use keylane_core::Key;
use keylane_core::guard::{Fence, GuardRow};
use keylane_core::sql::{Row, Value};

use super::call_state::{self, END_OF_FLAGS, FENCE_BYTES, HAS_PENDING, HAS_TICKET};
use super::tickets::OpenTickets;
use super::{GuardStore, packed};
use crate::error::DbResult;
use crate::session::Cells;

const RANGE_ROWS: usize = 20_000;
const TRANSACTIONS_PER_SCAN: usize = 1_000;

/// The rows that have a pending record. A long key comes in the short form that the store indexes.
pub(super) async fn pending_rows(
    store: &mut GuardStore<'_>,
    epoch_id: Value,
) -> DbResult<Vec<(Key, GuardRow)>> {
    const COLUMNS: &str = "guard_key, version, details";
    // A ticket that is taken away leaves an ordinary pending record, so those are read last.
    let open = OpenTickets::read(store, &epoch_id).await?;
    let transactions: Vec<Value> =
        open.transactions().map(|id| Value::Bytes(id.to_be_bytes().into())).collect();
    let mut rows = Vec::new();
    for ids in transactions.chunks(TRANSACTIONS_PER_SCAN) {
        let among =
            format!("AND SUBSTR(version, {}, 8) IN ({})", FENCE_BYTES + 2, vec!["?"; ids.len()].join(", "));
        rows.extend(
            scan(store, &epoch_id, COLUMNS, HAS_PENDING | HAS_TICKET..END_OF_FLAGS, (&among, ids)).await?,
        );
    }
    rows.extend(scan(store, &epoch_id, COLUMNS, HAS_PENDING..HAS_PENDING | HAS_TICKET, ("", &[])).await?);

    let mut pending = BTreeMap::new();
    for mut cells in rows.into_iter().map(Cells::new) {
        let key = Key::from_bytes(&cells.bytes()?);
        let (row, ticket) = packed::read_with_ticket(&mut cells)?;
        if ticket.is_none_or(|ticket| open.has(ticket)) {
            pending.insert(key, row);
        }
    }
    Ok(pending.into_iter().collect())
}

pub(super) async fn highest_fence(store: &mut GuardStore<'_>, epoch_id: Value) -> DbResult<Fence> {
    let fence = format!("SUBSTR(version, 2, {FENCE_BYTES})");
    let mut highest = Fence::default();
    for row in scan(store, &epoch_id, &fence, 0..END_OF_FLAGS, ("ORDER BY 1 DESC LIMIT 1", &[])).await? {
        highest = highest.max(call_state::fence(Cells::new(row).array()?));
    }
    Ok(highest)
}

/// Selects `columns` of the rows whose `version` starts with a byte among `flags`. `tail` and its parameters apply to each
/// range of keys.
async fn scan(
    store: &mut GuardStore<'_>,
    epoch_id: &Value,
    columns: &str,
    flags: Range<u8>,
    (tail, tail_parameters): (&str, &[Value]),
) -> DbResult<Vec<Row>> {
    let GuardStore { session, sql } = store;
    let is_one_range = match sql.is_guard_small {
        Some(is_small) => session.query_one(is_small, Row::new()).await?.flag()?,
        None => false,
    };
    let from = "FROM keylane_guard WHERE epoch_id = ? AND guard_key >= ?";
    let next_range = format!("SELECT guard_key {from} ORDER BY guard_key LIMIT 1 OFFSET {RANGE_ROWS}");
    let mut found = Vec::new();
    let mut next_start = Some(Vec::new());
    while let Some(start) = next_start {
        let mut parameters = vec![epoch_id.clone(), Value::Bytes(start)];
        let end =
            if is_one_range { None } else { session.query_row(&next_range, parameters.clone()).await? };
        next_start = end.map(|mut cells| cells.bytes()).transpose()?;
        let before_end = if next_start.is_some() { "AND guard_key < ?" } else { "" };
        parameters.extend(next_start.clone().map(Value::Bytes));
        parameters.extend([flags.start, flags.end].map(|byte| Value::Bytes(vec![byte])));
        parameters.extend_from_slice(tail_parameters);
        let select = format!("SELECT {columns} {from} {before_end} AND version >= ? AND version < ? {tail}");
        found.extend(session.query(&select, parameters).await?);
    }
    Ok(found)
}
