//! The web page, and the routes under `/page` that give it its data. Those routes are not a public API.
//!
//! `assets/` has the files that the browser loads. `main.js` lists the scripts and their jobs.

mod actions;
mod filter;
mod held;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::{Path, Query};
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use keylane_core::Key;
use keylane_store::{Connection, Registration};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiError, PipelineView, Server, Shared};
use crate::kafka::PartitionOffsets;
use crate::operator::{advice, explanation};

pub(super) const HTML: &str = include_str!("assets/page.html");

const SCRIPTS: [(&str, &str); 13] = [
    ("api.js", include_str!("assets/api.js")),
    ("bulk.js", include_str!("assets/bulk.js")),
    ("causes.js", include_str!("assets/causes.js")),
    ("controls.js", include_str!("assets/controls.js")),
    ("dom.js", include_str!("assets/dom.js")),
    ("held.js", include_str!("assets/held.js")),
    ("lookup.js", include_str!("assets/lookup.js")),
    ("main.js", include_str!("assets/main.js")),
    ("message.js", include_str!("assets/message.js")),
    ("overview.js", include_str!("assets/overview.js")),
    ("pipelines.js", include_str!("assets/pipelines.js")),
    ("plot.js", include_str!("assets/plot.js")),
    ("row.js", include_str!("assets/row.js")),
];

const STYLES: [(&str, &str); 3] = [
    ("held.css", include_str!("assets/held.css")),
    ("page.css", include_str!("assets/page.css")),
    ("theme.css", include_str!("assets/theme.css")),
];

pub(super) fn routes() -> Router<Arc<Server>> {
    let file =
        |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    let mut router = Router::new();
    for (name, text) in SCRIPTS {
        router = router.route(&format!("/page/{name}"), file("text/javascript; charset=utf-8", text));
    }
    for (name, text) in STYLES {
        router = router.route(&format!("/page/{name}"), file("text/css; charset=utf-8", text));
    }
    router
        .route("/page/pipelines", get(pipelines))
        .route("/page/pipelines/{name}/explain", get(explain))
        .route("/page/pipelines/{name}/causes", get(held::causes))
        .route("/page/pipelines/{name}/rows", get(held::rows))
        .route("/page/pipelines/{name}/held", get(held::list))
        .route("/page/pipelines/{name}/held/{row}", get(held::show))
        .route("/page/pipelines/{name}/held/{row}/{action}", post(actions::resolve))
        .route("/page/pipelines/{name}/plan/{action}", post(actions::plan))
        .route("/page/pipelines/{name}/apply/{plan}", post(actions::apply))
        .layer(Extension(Arc::new(actions::Plans::default())))
}

async fn pipelines(server: Shared) -> Json<Value> {
    let show = |(name, view): (&String, &Arc<PipelineView>)| {
        let monitor = &view.pipeline.monitor;
        let held = view.held.lock().clone();
        // Read before the state, so that a new run never comes with the state of the run before it.
        let runs = view.pipeline.runs.load(Ordering::SeqCst);
        let state = monitor.state();
        let loaded = monitor.loaded();
        let reload = view.pipeline.reload_status.lock().clone();
        json!({
            "name": name,
            "state": state.name(),
            "cause": state.cause(),
            "runs": runs,
            "paused_here": *monitor.paused.borrow(),
            "paused_everywhere": monitor.control().is_paused(),
            "refused_reload": reload.refusal,
            "deferred": reload.deferred,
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
    let key = Key::parse(&key, registration.contract.key.len()).map_err(bad_request)?;
    Ok(Json(explanation::explain(&mut store, &registration, &view.pipeline.settings.path, &key).await?.json))
}

async fn registration(store: &mut Connection, name: &str) -> Result<Registration, ApiError> {
    store
        .pipelines()
        .registration(name)
        .await?
        .ok_or_else(|| ApiError(StatusCode::CONFLICT, "the pipeline has not started on its store yet".into()))
}

fn bad_request(message: String) -> ApiError {
    ApiError(StatusCode::BAD_REQUEST, message)
}

fn no_longer_held() -> ApiError {
    ApiError(StatusCode::NOT_FOUND, "that record is no longer held".into())
}
