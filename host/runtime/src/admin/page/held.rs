//! The routes that read held records.
//!
//! A scan takes the view's connection for one page at a time, so that other requests can go between its pages. It
//! stops at a time limit, and its answer says so.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::{AppendHeaders, IntoResponse, Response};
use keylane_core::guard::held::{Reason, RowId};
use keylane_core::text::clip;
use keylane_store::HeldRow;
use serde::Deserialize;
use serde_json::{Value, json};

use super::actions::offered;
use super::filter::{Filter, write_position};
use super::{ApiError, PipelineView, Shared, bad_request, no_longer_held};
use crate::operator::criteria::Scan;
use crate::operator::summary::{ErrorCounts, Group};
use crate::operator::{advice, message};

const PAGE_ROWS: usize = 50;
const MAX_KEY_BYTES: usize = 500;
const SEARCH_TIME: Duration = Duration::from_secs(5);
const COUNTING_TIME_PER_REASON: Duration = Duration::from_secs(2);

/// One page of records. If there may be more, the header `keylane-next` has the next page's `after`.
pub(super) async fn list(
    server: Shared,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
) -> Result<Response, ApiError> {
    let view = server.find(&name)?;
    let mut scan = filter.scan(view).await?;
    let started = Instant::now();
    let mut rows: Vec<HeldRow> = Vec::new();
    let next = loop {
        let Some(page) = scan.next_page(&mut *view.store().await?).await? else { break None };
        rows.extend(page);
        if rows.len() > PAGE_ROWS {
            rows.truncate(PAGE_ROWS);
            break rows.last().map(HeldRow::position);
        }
        if started.elapsed() > SEARCH_TIME {
            break scan.position;
        }
    };
    let shown = with_previews(view, &rows).await?;
    let header = next.map(|position| ("keylane-next", write_position(position)));
    Ok((AppendHeaders(header), shown).into_response())
}

#[derive(Deserialize)]
pub(super) struct RowNumbers {
    /// Separated by commas.
    rows: String,
}

/// Those of the given rows that are still held.
pub(super) async fn rows(
    server: Shared,
    Path(name): Path<String>,
    Query(numbers): Query<RowNumbers>,
) -> Result<Json<Value>, ApiError> {
    let view = server.find(&name)?;
    let ids: Result<Vec<RowId>, _> =
        numbers.rows.split(',').map(|number| number.parse().map(RowId)).collect();
    let ids = ids.map_err(|_| bad_request("`rows` must be numbers with commas between them".into()))?;
    let rows = view.store().await?.held_rows().find(&name, ids).await?;
    with_previews(view, &rows).await
}

/// One record, with its whole key and message. A `lost` record has no message.
pub(super) async fn show(
    server: Shared,
    Path((name, row)): Path<(String, i64)>,
) -> Result<Json<Value>, ApiError> {
    let view = server.find(&name)?;
    let mut store = view.store().await?;
    let row = store.held_rows().find(&name, vec![RowId(row)]).await?.pop().ok_or_else(no_longer_held)?;
    let message = store.held_rows().message(row.row).await?;
    if message.is_none() && row.reason != Reason::Lost {
        return Err(no_longer_held());
    }
    let path = &view.pipeline.settings.path;
    let mut shown = advice::as_json(path, &row);
    shown["advice"] = advice::for_row_alone(path, &row).into();
    shown["place"] = place(&row).into();
    shown["message"] = message.as_ref().map(message::as_json).into();
    Ok(Json(shown))
}

/// The counts by reason and error. The filter's own reason is ignored.
pub(super) async fn causes(
    server: Shared,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
) -> Result<Json<Value>, ApiError> {
    let view = server.find(&name)?;
    let mut criteria = filter.criteria(view).await?;
    let mut counts = ErrorCounts::default();
    let mut is_partial = false;
    let held = view.store().await?.held_rows().summary(&name).await?;
    for &reason in Reason::ALL {
        if !held.counts.contains_key(&reason) {
            continue;
        }
        criteria.filter.reason = Some(reason);
        let mut scan = Scan::new(&name, criteria.clone());
        let started = Instant::now();
        let mut unread = held.counts[&reason];
        while let Some(page) = scan.next_page(&mut *view.store().await?).await? {
            page.iter().for_each(|row| counts.add(row));
            unread = unread.saturating_sub(page.len() as u64);
            if unread == 0 || started.elapsed() > COUNTING_TIME_PER_REASON {
                is_partial |= unread > 0;
                break;
            }
        }
    }
    let show = |group: &Group| {
        let example = &group.tally.example;
        json!({
            "reason": example.reason.name(),
            "pattern": group.pattern,
            "label": group.label(),
            "count": group.tally.count,
            "actions": offered(example, Some(example.reason)),
        })
    };
    Ok(Json(
        json!({ "groups": counts.into_groups().iter().map(show).collect::<Vec<_>>(), "partial": is_partial }),
    ))
}

async fn with_previews(view: &PipelineView, rows: &[HeldRow]) -> Result<Json<Value>, ApiError> {
    let ids: Vec<RowId> = rows.iter().map(|row| row.row).collect();
    let values: HashMap<RowId, Vec<u8>> = view.store().await?.held_rows().previews(ids).await?;
    let show = |row: &HeldRow| {
        json!({
            "row": row.row.0,
            "reason": row.reason.name(),
            "key": row.key.as_ref().map(|key| clip(&key.to_string(), MAX_KEY_BYTES)),
            "place": place(row),
            "age": advice::age(row.age),
            "error": row.error,
            "value": values.get(&row.row).map(|bytes| String::from_utf8_lossy(bytes)),
            "requested": row.request.is_some(),
            "actions": offered(row, None),
        })
    };
    Ok(Json(rows.iter().map(show).collect()))
}

/// An offset is sent as text, because JavaScript would round a large number.
pub(super) fn place(row: &HeldRow) -> String {
    format!("{}/{} @ {}", row.address.topic, row.address.partition, row.address.offset.0)
}
