//! Kafka Connect's REST shapes. A pipeline is a connector with one task: this instance.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Problem, Shared, Site, Watched};
use crate::kafka::PartitionOffsets;
use crate::monitor::State;

type Parameters = Query<Vec<(String, String)>>;

pub(super) fn routes() -> Router<Arc<Site>> {
    let show = |show: fn(&Site, &Watched) -> Value| {
        get(async move |site: Shared, Path(name): Path<String>| {
            site.find(&name).map(|watched| Json(show(&site, watched)))
        })
    };
    Router::new()
        .route("/connectors", get(list))
        .route("/connectors/{name}", show(info))
        .route("/connectors/{name}/status", show(status))
        .route(
            "/connectors/{name}/config",
            show(|_, watched| json!(watched.pipeline.monitor.loaded().settings)),
        )
        .route("/connectors/{name}/offsets", get(offsets))
        .route("/connectors/{name}/pause", put(async |site, name| set_paused(site, name, true)))
        .route("/connectors/{name}/resume", put(async |site, name| set_paused(site, name, false)))
        .route("/connectors/{name}/restart", post(restart))
        .route("/connectors/{name}/tasks/0/restart", post(restart))
}

async fn list(site: Shared, Query(parameters): Parameters) -> Json<Value> {
    let wanted = || parameters.iter().filter(|(name, _)| name == "expand").map(|(_, part)| part.as_str());
    let expanded = |watched: &Watched| -> Value {
        let parts = [("status", status(&site, watched)), ("info", info(&site, watched))];
        parts.into_iter().filter(|(part, _)| wanted().any(|wanted| wanted == *part)).collect()
    };
    Json(match wanted().next() {
        None => site.pipelines.keys().map(String::as_str).collect(),
        Some(_) => site.pipelines.iter().map(|(name, watched)| (name, expanded(watched))).collect(),
    })
}

fn info(_: &Site, Watched { pipeline, .. }: &Watched) -> Value {
    let name = &pipeline.settings.name;
    json!({ "name": name, "config": pipeline.monitor.loaded().settings, "tasks": [{ "connector": name, "task": 0 }], "type": "sink" })
}

fn status(site: &Site, Watched { pipeline, .. }: &Watched) -> Value {
    let state = pipeline.monitor.state();
    let word = match state {
        State::Starting => "UNASSIGNED",
        State::Running | State::Waiting(_) => "RUNNING",
        State::Paused => "PAUSED",
        State::Failed(_) => "FAILED",
        State::Stopped => "STOPPED",
    };
    let mut connector = json!({ "state": word, "worker_id": site.address.to_string() });
    if let Some(cause) = state.cause() {
        connector["trace"] = cause.into();
    }
    let mut task = connector.clone();
    task["id"] = 0.into();
    json!({ "name": pipeline.settings.name, "connector": connector, "tasks": [task], "type": "sink" })
}

async fn offsets(site: Shared, Path(name): Path<String>) -> Result<Json<Value>, Problem> {
    let offset = |PartitionOffsets { topic, partition, committed, .. }: &PartitionOffsets| {
        Some(
            json!({ "partition": { "kafka_topic": topic, "kafka_partition": partition }, "offset": { "kafka_offset": (*committed)? } }),
        )
    };
    let offsets: Vec<Value> =
        site.find(&name)?.partitions.lock().iter().flatten().filter_map(offset).collect();
    Ok(Json(json!({ "offsets": offsets })))
}

fn set_paused(site: Shared, Path(name): Path<String>, paused: bool) -> Result<StatusCode, Problem> {
    let pipeline = &site.find(&name)?.pipeline;
    if pipeline.monitor.paused.send_replace(paused) != paused {
        pipeline
            .span()
            .in_scope(|| tracing::info!("{} by an operator", if paused { "paused" } else { "resumed" }));
    }
    Ok(StatusCode::ACCEPTED)
}

async fn restart(
    site: Shared,
    Path(name): Path<String>,
    Query(parameters): Parameters,
) -> Result<Response, Problem> {
    let (watched, is_set) = (site.find(&name)?, |flag: &str| {
        parameters.iter().any(|(name, value)| name == flag && value == "true")
    });
    if !is_set("onlyFailed") || matches!(watched.pipeline.monitor.state(), State::Failed(_)) {
        watched.pipeline.monitor.restart.notify_one();
    }
    Ok(match is_set("onlyFailed") || is_set("includeTasks") {
        true => (StatusCode::ACCEPTED, Json(status(&site, watched))).into_response(),
        false => StatusCode::NO_CONTENT.into_response(),
    })
}
