//! The web page, and the routes under `/page` that give it its data. Those routes are not a public API.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::{Json, Router};
use keylane_core::Key;
use keylane_core::guard::held::{Reason, RowId};
use keylane_core::text::clip;
use keylane_store::{Connection, GapProgress, HeldFilter, Registration};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiError, PipelineView, Server, Shared};
use crate::kafka::PartitionOffsets;
use crate::operator::command::{OperatorCommand, change_for};
use crate::operator::{advice, explanation};

/// The page shows the oldest rows of each held reason.
const MAX_ROWS_PER_REASON: usize = 20;

const RETRY: OperatorCommand = OperatorCommand::Retry { force: false };
const FORCE: OperatorCommand = OperatorCommand::Retry { force: true };
const ACTIONS: [(&str, OperatorCommand); 4] = [
    ("retry", RETRY),
    ("force", FORCE),
    ("gap", OperatorCommand::Skip { gap: true }),
    ("skip", OperatorCommand::Skip { gap: false }),
];

pub(super) fn routes() -> Router<Arc<Server>> {
    let file =
        |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("page.html")))
        .route("/page/page.css", file("text/css; charset=utf-8", include_str!("page.css")))
        .route("/page/page.js", file("text/javascript; charset=utf-8", include_str!("page.js")))
        .route("/page/pipelines", get(pipelines))
        .route("/page/pipelines/{name}/held", get(held))
        .route("/page/pipelines/{name}/held/{row}/{action}", post(resolve))
        .route("/page/pipelines/{name}/explain", get(explain))
}

async fn pipelines(server: Shared) -> Json<Value> {
    let show = |(name, view): (&String, &Arc<PipelineView>)| {
        let monitor = &view.pipeline.monitor;
        let held = view.held.lock().clone();
        let state = monitor.state();
        let loaded = monitor.loaded();
        json!({
            "name": name,
            "state": state.name(),
            "cause": state.cause(),
            "hash": loaded.hash,
            "settings": loaded.settings,
            "tally": monitor.counts(),
            "lag": view.partitions.lock().as_ref().map(|all| all.iter().map(PartitionOffsets::lag).sum::<i64>()),
            "held": held.as_ref().map(|held| held.counts.values().sum::<u64>()),
            "oldest": held.filter(|held| !held.counts.is_empty()).map(|held| advice::age(held.oldest)),
            "buffer": monitor.buffer.get() as f64 / monitor.buffer_limit.get().max(1) as f64,
        })
    };
    Json(server.pipelines.iter().map(show).collect())
}

async fn held(server: Shared, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    let mut store = server.find(&name)?.store().await?;
    let mut rows = Vec::new();
    for &reason in Reason::ALL {
        let filter = HeldFilter { reason: Some(reason), ..HeldFilter::default() };
        rows.extend(
            store.held_rows().list(&name, &filter, None).await?.into_iter().take(MAX_ROWS_PER_REASON),
        );
    }
    let values = store.held_rows().previews(rows.iter().map(|row| row.row).collect()).await?;
    let show = |row: &keylane_store::HeldRow| {
        // The page doesn't offer to skip a `waiting` record. That needs `held skip --reason waiting`.
        let is_offered = |(_, action): &&(&str, OperatorCommand)| {
            row.request.is_none()
                && change_for(*action, row, None).is_ok()
                && (*action != FORCE || change_for(RETRY, row, None).is_err())
        };
        json!({
            "row": row.row.0,
            "reason": row.reason.name(),
            "key": row.key.as_ref().map(|key| clip(&key.to_string(), 500)),
            "place": format!("{}/{} @ {}", row.address.topic, row.address.partition, row.address.offset.0),
            "age": advice::age(row.age),
            "error": row.error,
            "value": values.get(&row.row).map(|bytes| String::from_utf8_lossy(bytes)),
            "actions": ACTIONS.iter().filter(is_offered).map(|(name, _)| *name).collect::<Vec<_>>(),
        })
    };
    Ok(Json(rows.iter().map(show).collect()))
}

async fn resolve(
    server: Shared,
    Path((name, row, action_name)): Path<(String, i64, String)>,
) -> Result<StatusCode, ApiError> {
    let not_found = || {
        ApiError(StatusCode::NOT_FOUND, "that record is no longer held, or there is no such action".into())
    };
    let view = server.find(&name)?;
    let (_, action) = ACTIONS.into_iter().find(|(known, _)| *known == action_name).ok_or_else(not_found)?;
    let mut store = view.store().await?;
    let rows = store
        .held_rows()
        .list(&name, &HeldFilter { row: Some(RowId(row)), ..HeldFilter::default() }, None)
        .await?;
    let held = rows.first().ok_or_else(not_found)?;
    let change = change_for(action, held, None).map_err(|reason| {
        ApiError(StatusCode::CONFLICT, format!("this action doesn't apply to such records: {reason}"))
    })?;
    let registration = registration(&mut store, &name).await?;
    store.held_rows().change_rows(&registration, change, &rows, &mut GapProgress::default()).await?;
    let address = &held.address;
    let _span = view.pipeline.span().entered();
    tracing::info!(
        "an operator has requested `{action_name}` for {}/{} offset {}",
        address.topic,
        address.partition,
        address.offset.0
    );
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
struct LookUp {
    key: String,
}

async fn explain(
    server: Shared,
    Path(name): Path<String>,
    Query(LookUp { key }): Query<LookUp>,
) -> Result<Json<Value>, ApiError> {
    let view = server.find(&name)?;
    let mut store = view.store().await?;
    let registration = registration(&mut store, &name).await?;
    let key = Key::parse(&key, registration.contract.key.len())
        .map_err(|message| ApiError(StatusCode::BAD_REQUEST, message))?;
    Ok(Json(explanation::explain(&mut store, &registration, &view.pipeline.settings.path, &key).await?.json))
}

async fn registration(store: &mut Connection, name: &str) -> Result<Registration, ApiError> {
    store
        .pipelines()
        .registration(name)
        .await?
        .ok_or_else(|| ApiError(StatusCode::CONFLICT, "the pipeline has not started on its store yet".into()))
}
