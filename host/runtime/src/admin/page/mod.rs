//! The page, and the routes under `/page` that feed it. Those are its own, and may change with it.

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

use super::{Problem, Shared, Site, Watched};
use crate::kafka::PartitionOffsets;
use crate::operator::command::{OperatorCommand, change_for};
use crate::operator::{advice, explanation};

/// Of each reason, the oldest so many.
const MAX_SHOWN: usize = 20;

const ACTIONS: [(&str, OperatorCommand); 4] = [
    ("retry", OperatorCommand::Retry { force: false }),
    ("force", OperatorCommand::Retry { force: true }),
    ("gap", OperatorCommand::Skip { gap: true }),
    ("skip", OperatorCommand::Skip { gap: false }),
];

pub(super) fn routes() -> Router<Arc<Site>> {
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

async fn pipelines(site: Shared) -> Json<Value> {
    let show = |(name, watched): (&String, &Arc<Watched>)| {
        let (monitor, held) = (&watched.pipeline.monitor, watched.held.lock().clone());
        let (state, loaded) = (monitor.state(), monitor.loaded());
        json!({
            "name": name,
            "state": state.name(),
            "cause": state.cause(),
            "hash": loaded.hash,
            "settings": loaded.settings,
            "tally": monitor.counts(),
            "lag": watched.partitions.lock().as_ref().map(|all| all.iter().map(PartitionOffsets::lag).sum::<i64>()),
            "held": held.as_ref().map(|held| held.counts.values().sum::<u64>()),
            "oldest": held.filter(|held| !held.counts.is_empty()).map(|held| advice::age(held.oldest)),
            "buffer": monitor.buffer.get() as f64 / monitor.buffer_limit.get().max(1) as f64,
        })
    };
    Json(site.pipelines.iter().map(show).collect())
}

async fn held(site: Shared, Path(name): Path<String>) -> Result<Json<Value>, Problem> {
    let (mut store, mut rows) = (site.find(&name)?.store().await?, Vec::new());
    for &reason in Reason::ALL {
        let filter = HeldFilter { reason: Some(reason), ..HeldFilter::default() };
        rows.extend(store.held_rows().list(&name, &filter, None).await?.into_iter().take(MAX_SHOWN));
    }
    let values = store.held_rows().previews(rows.iter().map(|row| row.row).collect()).await?;
    let show = |row: &keylane_store::HeldRow| {
        // Skipping a record that only waits is for the command line, where it must be asked for by name.
        let suits = |(_, action): &&(&str, OperatorCommand)| {
            row.request.is_none()
                && change_for(*action, row, None).is_ok()
                && (*action != ACTIONS[1].1 || change_for(ACTIONS[0].1, row, None).is_err())
        };
        json!({
            "row": row.row.0,
            "reason": row.reason.name(),
            "key": row.key.as_ref().map(|key| clip(&key.to_string(), 500)),
            "place": format!("{}/{} @ {}", row.address.topic, row.address.partition, row.address.offset.0),
            "age": advice::age(row.age),
            "error": row.error,
            "value": values.get(&row.row).map(|bytes| String::from_utf8_lossy(bytes)),
            "actions": ACTIONS.iter().filter(suits).map(|(name, _)| *name).collect::<Vec<_>>(),
        })
    };
    Ok(Json(rows.iter().map(show).collect()))
}

async fn resolve(
    site: Shared,
    Path((name, row, word)): Path<(String, i64, String)>,
) -> Result<StatusCode, Problem> {
    let gone =
        || Problem(StatusCode::NOT_FOUND, "that record is no longer held, or there is no such action".into());
    let (watched, (_, action)) =
        (site.find(&name)?, ACTIONS.into_iter().find(|(known, _)| *known == word).ok_or_else(gone)?);
    let mut store = watched.store().await?;
    let rows = store
        .held_rows()
        .list(&name, &HeldFilter { row: Some(RowId(row)), ..HeldFilter::default() }, None)
        .await?;
    let held = rows.first().ok_or_else(gone)?;
    let change = change_for(action, held, None)
        .map_err(|why| Problem(StatusCode::CONFLICT, format!("such records stay: {why}")))?;
    let registration = registration(&mut store, &name).await?;
    store.held_rows().change_rows(&registration, change, &rows, &mut GapProgress::default()).await?;
    let place = &held.address;
    let _span = watched.pipeline.span().entered();
    tracing::info!(
        "an operator has asked for `{word}` of {}/{} offset {}",
        place.topic,
        place.partition,
        place.offset.0
    );
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
struct LookUp {
    key: String,
}

async fn explain(
    site: Shared,
    Path(name): Path<String>,
    Query(LookUp { key }): Query<LookUp>,
) -> Result<Json<Value>, Problem> {
    let watched = site.find(&name)?;
    let mut store = watched.store().await?;
    let registration = registration(&mut store, &name).await?;
    let key = Key::parse(&key, registration.contract.key.len())
        .map_err(|why| Problem(StatusCode::BAD_REQUEST, why))?;
    Ok(Json(
        explanation::explain(&mut store, &registration, &watched.pipeline.settings.path, &key).await?.json,
    ))
}

async fn registration(store: &mut Connection, name: &str) -> Result<Registration, Problem> {
    store
        .pipelines()
        .registration(name)
        .await?
        .ok_or_else(|| Problem(StatusCode::CONFLICT, "the pipeline has yet to start on its store".into()))
}
