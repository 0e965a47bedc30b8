//! The routes of Kafka Connect's REST API that act on all instances: stop, resume, and the changes of offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, patch};
use keylane_core::control::Pause;
use keylane_core::{Cause, Failure};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::{ApiError, PipelineView, Server, Shared};
use crate::control::{self, Paused};
use crate::kafka::{Destination, Move, PartitionOffsets, Progress};
use crate::pipeline::Pipeline;

const MAX_BODY_BYTES: usize = 1 << 20;

/// How long `stop` waits for calls under way. It is shorter than the time limit of a request.
const MAX_WAIT_FOR_CALLS: Duration = Duration::from_secs(15);

/// How long a route waits for the store or Kafka, if it can answer without them.
const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(3);

/// Each action opens its own connections, so that a long wait doesn't block the page. This bounds their number.
static ACTIONS: Semaphore = Semaphore::const_new(4);

pub(super) fn offsets_routes() -> MethodRouter<Arc<Server>> {
    patch(alter_offsets).delete(reset_offsets).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

/// Answers 204, as Kafka Connect does, unless there are calls to name.
pub(super) async fn stop(server: Shared, Path(name): Path<String>) -> Result<Response, ApiError> {
    let pipeline = &server.find(&name)?.pipeline;
    let definition = pipeline.definition();
    let _permit = ACTIONS.acquire().await;
    let stopping = control::pause(&definition.config, Pause::Stopped, Some(MAX_WAIT_FOR_CALLS));
    let Paused { control, unfinished_calls } = stopping.instrument(pipeline.span()).await?;
    pipeline.span().in_scope(|| pipeline.observe(control));
    Ok(match unfinished_calls.is_empty() {
        true => StatusCode::NO_CONTENT.into_response(),
        false => Json(json!({ "unfinished_calls": unfinished_calls })).into_response(),
    })
}

/// An unavailable store is an error only if the fleet is known to be paused.
pub(super) async fn resume(pipeline: &Pipeline) -> Result<(), Failure> {
    let definition = pipeline.definition();
    let resuming = async {
        let _permit = ACTIONS.acquire().await;
        let (_, control) = control::resume(&definition.config).await?;
        pipeline.observe(control);
        Ok::<_, Failure>(())
    };
    let resuming = resuming.instrument(pipeline.span());
    if pipeline.monitor.control().is_paused() {
        return resuming.await;
    }
    let _ = tokio::time::timeout(OPTIONAL_TIMEOUT, resuming).await;
    Ok(())
}

/// In a pause, Kafka may not have the offsets of a reset yet, so this asks the store too.
pub(super) async fn offsets_in_pause(view: &PipelineView) -> Option<Vec<PartitionOffsets>> {
    if !view.reads_kafka || !view.pipeline.monitor.control().is_paused() {
        return None;
    }
    let definition = view.pipeline.definition();
    let asking = async {
        let _permit = ACTIONS.acquire().await;
        control::progress(&definition.config).await
    };
    let (progress, _) = tokio::time::timeout(OPTIONAL_TIMEOUT, asking).await.ok()?.ok()?;
    let as_committed = |progress: Progress| PartitionOffsets { committed: progress.next, ..progress.offsets };
    Some(progress.into_iter().map(as_committed).collect())
}

async fn alter_offsets(
    server: Shared,
    Path(name): Path<String>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, ApiError> {
    let view = server.find(&name)?;
    let body = body.map_err(|rejection| ApiError(rejection.status(), rejection.body_text()))?;
    let offsets = parse_offsets(&body).map_err(|message| ApiError(StatusCode::BAD_REQUEST, message))?;
    move_offsets(view, Destination::Offsets(offsets), "altered").await
}

/// Moves to the earliest offsets whatever `source.start` says, so that no record is skipped.
async fn reset_offsets(server: Shared, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    move_offsets(server.find(&name)?, Destination::Earliest, "reset").await
}

async fn move_offsets(
    view: &PipelineView,
    destination: Destination,
    verb: &str,
) -> Result<Json<Value>, ApiError> {
    let pipeline = &view.pipeline;
    if !view.reads_kafka {
        return Err(ApiError(
            StatusCode::BAD_REQUEST,
            "this instance reads a file, which has no offsets".into(),
        ));
    }
    let definition = pipeline.definition();
    let _permit = ACTIONS.acquire().await;
    let moving = async {
        let moves = control::plan_reset(&definition.config, destination).await?;
        pipeline.observe(control::reset(&definition.config, &moves).await?);
        Ok::<_, Failure>(moves)
    };
    let moves = moving.instrument(pipeline.span()).await.map_err(|failure| refusal(pipeline, failure))?;
    let skipped = match moves.iter().map(Move::skipped).sum::<u64>() {
        0 => String::new(),
        count => format!(". Records skipped: up to {count}"),
    };
    Ok(Json(
        json!({ "message": format!("The offsets for this connector have been {verb} successfully{skipped}") }),
    ))
}

/// Clients of Kafka Connect look for the words "STOPPED state".
fn refusal(pipeline: &Pipeline, failure: Failure) -> ApiError {
    match failure.cause {
        Cause::NotPaused { .. } => ApiError(
            StatusCode::BAD_REQUEST,
            format!(
                "Connectors must be in the STOPPED state before their offsets can be modified. First send \
                 `PUT /connectors/{}/stop`, which pauses all instances",
                pipeline.settings.name
            ),
        ),
        Cause::CommandRefused | Cause::TopicMissing => ApiError(StatusCode::BAD_REQUEST, failure.to_string()),
        _ => failure.into(),
    }
}

/// As in Kafka Connect, a number may be given as a string, and a null or missing `offset` resets its partition.
fn parse_offsets(body: &[u8]) -> Result<BTreeMap<(String, i32), Option<i64>>, String> {
    let body: Value =
        serde_json::from_slice(body).map_err(|error| format!("the body is not JSON: {error}"))?;
    let items = body["offsets"].as_array().filter(|items| !items.is_empty());
    let items = items.ok_or("the body needs `offsets`: a list of partitions, each with its offset")?;
    let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let mut offsets = BTreeMap::new();
    for (index, item) in items.iter().enumerate() {
        let needs = |field: &str, kind: &str| format!("`offsets[{index}].{field}` must be {kind}");
        let topic = item["partition"]["kafka_topic"].as_str();
        let topic = topic.ok_or_else(|| needs("partition.kafka_topic", "a topic's name"))?;
        let partition =
            number(&item["partition"]["kafka_partition"]).and_then(|number| i32::try_from(number).ok());
        let partition = partition.ok_or_else(|| needs("partition.kafka_partition", "an integer"))?;
        let offset = match &item["offset"] {
            Value::Null => None,
            offset => Some(
                number(&offset["kafka_offset"]).ok_or_else(|| needs("offset.kafka_offset", "an integer"))?,
            ),
        };
        if offsets.insert((topic.to_owned(), partition), offset).is_some_and(|earlier| earlier != offset) {
            return Err(format!("`offsets[{index}]` gives a second offset for its partition"));
        }
    }
    Ok(offsets)
}
