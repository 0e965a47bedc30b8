//! The routes of Kafka Connect's REST API. Each pipeline appears as a connector with one task, which is this instance.
//! The routes that act on all instances are in `fleet.rs`, and those that describe the worker in `worker.rs`.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use keylane_config::Topics;
use keylane_core::control::Pause;
use serde_json::{Value, json};

use super::{ApiError, PipelineView, Server, Shared, fleet};
use crate::kafka::PartitionOffsets;
use crate::monitor::State;
use crate::pipeline::Pipeline;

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
        .route("/connectors/{name}/offsets", fleet::offsets_routes().get(offsets))
        .route("/connectors/{name}/stop", put(fleet::stop))
        .route("/connectors/{name}/pause", put(pause))
        .route("/connectors/{name}/resume", put(resume))
        .route("/connectors/{name}/restart", post(restart))
        .route("/connectors/{name}/topics", show(topics))
        .route("/connectors/{name}/tasks", show(tasks))
        .route("/connectors/{name}/tasks-config", show(task_settings))
        .route("/connectors/{name}/tasks/{task}/status", get(task_status))
        .route("/connectors/{name}/tasks/{task}/restart", post(restart_task))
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
    let tasks = Vec::from_iter((!is_stopped(pipeline)).then(|| json!({ "connector": name, "task": 0 })));
    json!({ "name": name, "config": pipeline.monitor.loaded().settings, "tasks": tasks, "type": "sink" })
}

fn tasks(_: &Server, PipelineView { pipeline, .. }: &PipelineView) -> Value {
    let id = json!({ "connector": pipeline.settings.name, "task": 0 });
    let task = json!({ "id": id, "config": pipeline.monitor.loaded().settings });
    Value::from_iter((!is_stopped(pipeline)).then_some(task))
}

fn task_settings(_: &Server, PipelineView { pipeline, .. }: &PipelineView) -> Value {
    let task = (format!("{}-0", pipeline.settings.name), json!(pipeline.monitor.loaded().settings));
    Value::from_iter((!is_stopped(pipeline)).then_some(task))
}

/// The topics that the pipeline names, or those that match its pattern now.
fn topics(_: &Server, view: &PipelineView) -> Value {
    let topics: BTreeSet<String> = match &view.pipeline.definition().config.source.topics {
        Topics::Named(names) => names.iter().cloned().collect(),
        Topics::Matching(..) => {
            view.partitions.lock().iter().flatten().map(|offsets| offsets.topic.clone()).collect()
        }
    };
    Value::from_iter([(view.pipeline.settings.name.as_str(), json!({ "topics": topics }))])
}

async fn task_status(
    server: Shared,
    Path((name, task)): Path<(String, String)>,
) -> Result<Json<Value>, ApiError> {
    let status = status(&server, server.find(&name)?);
    let found = status["tasks"].get(0).filter(|_| task == "0");
    found.cloned().map(Json).ok_or_else(|| no_such_task(&name, &task))
}

async fn restart_task(
    server: Shared,
    Path((name, task)): Path<(String, String)>,
    parameters: Parameters,
) -> Result<Response, ApiError> {
    if task != "0" {
        return Err(no_such_task(&name, &task));
    }
    restart(server, Path(name), parameters).await
}

fn no_such_task(name: &str, task: &str) -> ApiError {
    ApiError(StatusCode::NOT_FOUND, format!("the pipeline {name:?} has no task {task:?}"))
}

/// A connector that was stopped has no tasks.
fn is_stopped(pipeline: &Pipeline) -> bool {
    pipeline.monitor.control().pause == Some(Pause::Stopped)
}

fn status(server: &Server, PipelineView { pipeline, .. }: &PipelineView) -> Value {
    let state = pipeline.monitor.state();
    let connect_state = match state {
        _ if is_stopped(pipeline) => "STOPPED",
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
    let tasks = Vec::from_iter((!is_stopped(pipeline)).then_some(task));
    json!({ "name": pipeline.settings.name, "connector": connector, "tasks": tasks, "type": "sink" })
}

async fn offsets(server: Shared, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    let offset = |PartitionOffsets { topic, partition, committed, .. }: &PartitionOffsets| {
        Some(
            json!({ "partition": { "kafka_topic": topic, "kafka_partition": partition }, "offset": { "kafka_offset": (*committed)? } }),
        )
    };
    let view = server.find(&name)?;
    let polled = view.partitions.lock().clone().unwrap_or_default();
    let partitions = fleet::offsets_in_pause(view).await.unwrap_or(polled);
    Ok(Json(json!({ "offsets": Vec::from_iter(partitions.iter().filter_map(offset)) })))
}

async fn pause(server: Shared, Path(name): Path<String>) -> Result<StatusCode, ApiError> {
    set_paused(&server.find(&name)?.pipeline, true);
    Ok(StatusCode::ACCEPTED)
}

/// Ends both this instance's own pause and a pause of the whole fleet.
async fn resume(server: Shared, Path(name): Path<String>) -> Result<StatusCode, ApiError> {
    let pipeline = &server.find(&name)?.pipeline;
    set_paused(pipeline, false);
    fleet::resume(pipeline).await?;
    Ok(StatusCode::ACCEPTED)
}

fn set_paused(pipeline: &Pipeline, paused: bool) {
    if pipeline.monitor.paused.send_replace(paused) != paused {
        pipeline
            .span()
            .in_scope(|| tracing::info!("{} by an operator", if paused { "paused" } else { "resumed" }));
    }
}

async fn restart(
    server: Shared,
    Path(name): Path<String>,
    Query(parameters): Parameters,
) -> Result<Response, ApiError> {
    let view = server.find(&name)?;
    let is_set = |flag: &str| {
        parameters.iter().any(|(name, value)| name == flag && value.eq_ignore_ascii_case("true"))
    };
    if !is_set("onlyFailed") || matches!(view.pipeline.monitor.state(), State::Failed(_)) {
        view.pipeline.allow_new_source();
        view.pipeline.monitor.restart.notify_one();
    }
    Ok(match is_set("onlyFailed") || is_set("includeTasks") {
        true => (StatusCode::ACCEPTED, Json(status(&server, view))).into_response(),
        false => StatusCode::NO_CONTENT.into_response(),
    })
}
