//! The routes of Kafka Connect's REST API. Each pipeline appears as a connector with one task, which is this instance.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{ApiError, PipelineView, Server, Shared};
use crate::kafka::PartitionOffsets;
use crate::monitor::State;

type Parameters = Query<Vec<(String, String)>>;

pub(super) fn routes() -> Router<Arc<Server>> {
    let show = |show: fn(&Server, &PipelineView) -> Value| {
        get(async move |server: Shared, Path(name): Path<String>| {
            server.find(&name).map(|view| Json(show(&server, view)))
        })
    };
    Router::new()
        .route("/connectors", get(list))
        .route("/connectors/{name}", show(info))
        .route("/connectors/{name}/status", show(status))
        .route("/connectors/{name}/config", show(|_, view| json!(view.pipeline.monitor.loaded().settings)))
        .route("/connectors/{name}/offsets", get(offsets))
        .route("/connectors/{name}/pause", put(async |server, name| set_paused(server, name, true)))
        .route("/connectors/{name}/resume", put(async |server, name| set_paused(server, name, false)))
        .route("/connectors/{name}/restart", post(restart))
        .route("/connectors/{name}/tasks/0/restart", post(restart))
}

async fn list(server: Shared, Query(parameters): Parameters) -> Json<Value> {
    let wanted = || parameters.iter().filter(|(name, _)| name == "expand").map(|(_, part)| part.as_str());
    let expanded = |view: &PipelineView| -> Value {
        let parts = [("status", status(&server, view)), ("info", info(&server, view))];
        parts.into_iter().filter(|(part, _)| wanted().any(|wanted| wanted == *part)).collect()
    };
    Json(match wanted().next() {
        None => server.pipelines.keys().map(String::as_str).collect(),
        Some(_) => server.pipelines.iter().map(|(name, view)| (name, expanded(view))).collect(),
    })
}

fn info(_: &Server, PipelineView { pipeline, .. }: &PipelineView) -> Value {
    let name = &pipeline.settings.name;
    json!({ "name": name, "config": pipeline.monitor.loaded().settings, "tasks": [{ "connector": name, "task": 0 }], "type": "sink" })
}

fn status(server: &Server, PipelineView { pipeline, .. }: &PipelineView) -> Value {
    let state = pipeline.monitor.state();
    let connect_state = match state {
        State::Starting => "UNASSIGNED",
        State::Running | State::Waiting(_) => "RUNNING",
        State::Paused => "PAUSED",
        State::Failed(_) => "FAILED",
        State::Stopped => "STOPPED",
    };
    let mut connector = json!({ "state": connect_state, "worker_id": server.address.to_string() });
    if let Some(cause) = state.cause() {
        connector["trace"] = cause.into();
    }
    let mut task = connector.clone();
    task["id"] = 0.into();
    json!({ "name": pipeline.settings.name, "connector": connector, "tasks": [task], "type": "sink" })
}

async fn offsets(server: Shared, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    let offset = |PartitionOffsets { topic, partition, committed, .. }: &PartitionOffsets| {
        Some(
            json!({ "partition": { "kafka_topic": topic, "kafka_partition": partition }, "offset": { "kafka_offset": (*committed)? } }),
        )
    };
    let offsets: Vec<Value> =
        server.find(&name)?.partitions.lock().iter().flatten().filter_map(offset).collect();
    Ok(Json(json!({ "offsets": offsets })))
}

fn set_paused(server: Shared, Path(name): Path<String>, paused: bool) -> Result<StatusCode, ApiError> {
    let pipeline = &server.find(&name)?.pipeline;
    if pipeline.monitor.paused.send_replace(paused) != paused {
        pipeline
            .span()
            .in_scope(|| tracing::info!("{} by an operator", if paused { "paused" } else { "resumed" }));
    }
    Ok(StatusCode::ACCEPTED)
}

async fn restart(
    server: Shared,
    Path(name): Path<String>,
    Query(parameters): Parameters,
) -> Result<Response, ApiError> {
    let view = server.find(&name)?;
    let is_set = |flag: &str| parameters.iter().any(|(name, value)| name == flag && value == "true");
    if !is_set("onlyFailed") || matches!(view.pipeline.monitor.state(), State::Failed(_)) {
        view.pipeline.monitor.restart.notify_one();
    }
    Ok(match is_set("onlyFailed") || is_set("includeTasks") {
        true => (StatusCode::ACCEPTED, Json(status(&server, view))).into_response(),
        false => StatusCode::NO_CONTENT.into_response(),
    })
}
