//! The read-only routes of Kafka Connect's REST API that describe the worker: its version, health, plugins and logger.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, put};
use axum::{Json, Router};
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;

use super::{ApiError, Server, Shared, health};
use crate::definition::bundled_names;

/// Clients choose their routes by the worker's version. So it starts with the first release of Kafka Connect that
/// can stop a connector and change its offsets.
const VERSION: &str = concat!("3.6.0-keylane-", env!("CARGO_PKG_VERSION"));

const FILES_ONLY: &str =
    "keylane reads pipelines only from YAML files; `keylane import FILE` converts a connector's settings";

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/health", get(health))
        .route("/connector-plugins", get(plugins))
        .route("/connector-plugins/{name}/config", get(plugin_settings))
        .route("/connector-plugins/{name}/config/validate", put(validate))
        .route("/admin/loggers", get(async || Json(json!({ "root": logger() }))))
        .route("/admin/loggers/{name}", get(named_logger))
}

/// Whether `Accept` names JSON, and not HTML.
pub(super) fn asks_for_json(headers: &HeaderMap) -> bool {
    let names = |wanted: &str| {
        let lists = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
        lists.flat_map(|list| list.split(',')).any(|range| {
            let mut parts = range.split(';').map(str::trim);
            let is_refusal =
                |part: &str| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0_f32));
            parts.next().is_some_and(|kind| kind.eq_ignore_ascii_case(wanted)) && !parts.any(is_refusal)
        })
    };
    names("application/json") && !names("text/html")
}

/// What Kafka Connect answers at `/`. It too says `unknown` if a build doesn't know its commit.
pub(super) fn info(server: &Server) -> Json<Value> {
    let cluster_id = server.pipelines.values().find_map(|view| view.cluster_id.lock().clone());
    Json(json!({ "version": VERSION, "commit": "unknown", "kafka_cluster_id": cluster_id }))
}

async fn health(server: Shared) -> (StatusCode, Json<Value>) {
    let (status, message) = health::healthy(server).await;
    let word = if status.is_success() { "healthy" } else { "unhealthy" };
    (status, Json(json!({ "status": word, "message": message.trim_end() })))
}

/// The bundled plugins, and the files that the pipelines use. Each is named as in the setting `connector.class`.
fn classes(server: &Server) -> BTreeSet<String> {
    let used = server
        .pipelines
        .values()
        .filter_map(|view| view.pipeline.monitor.loaded().settings.get("connector.class").cloned());
    bundled_names().map(str::to_owned).chain(used).collect()
}

async fn plugins(server: Shared) -> Json<Value> {
    let plugin = |class| json!({ "class": class, "type": "sink", "version": env!("CARGO_PKG_VERSION") });
    Json(classes(&server).into_iter().map(plugin).collect())
}

/// A class that is a path is also found by its file's name.
fn find_class(server: &Server, name: &str) -> Result<String, ApiError> {
    let found =
        classes(server).into_iter().find(|class| class == name || class.rsplit('/').next() == Some(name));
    found.ok_or_else(|| ApiError(StatusCode::NOT_FOUND, format!("this instance has no plugin {name:?}")))
}

/// No setting can be changed through this API, so a plugin defines only the setting that names it.
fn class_setting() -> Value {
    json!({
        "name": "connector.class", "type": "STRING", "required": true, "default_value": null, "importance": "HIGH",
        "documentation": FILES_ONLY, "group": "Common", "order": 1, "width": "LONG", "display_name": "Plugin",
        "dependents": [],
    })
}

async fn plugin_settings(server: Shared, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    find_class(&server, &name).map(|_| Json(json!([class_setting()])))
}

/// Some clients call this route for every plugin, only to list its settings. It never calls a configuration valid.
async fn validate(server: Shared, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    let class = find_class(&server, &name)?;
    let value = json!({
        "name": "connector.class", "value": class, "recommended_values": [], "errors": [FILES_ONLY], "visible": true,
    });
    let configs = json!([{ "definition": class_setting(), "value": value }]);
    Ok(Json(json!({ "name": class, "error_count": 1, "groups": ["Common"], "configs": configs })))
}

fn logger() -> Value {
    json!({ "level": LevelFilter::current().to_string().to_uppercase(), "last_modified": null })
}

async fn named_logger(Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    match name.eq_ignore_ascii_case("root") {
        true => Ok(Json(logger())),
        false => Err(ApiError(StatusCode::NOT_FOUND, "the only logger is `root`".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_given_only_if_it_is_named_and_html_is_not() {
        let asks =
            |accept: &str| asks_for_json(&HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]));
        let json =
            ["application/json", "Application/JSON; charset=utf-8, */*", "application/json, text/html;q=0"];
        assert!(json.into_iter().all(asks));
        assert!(!["*/*", "", "text/html, application/json", "application/json;q=0.0"].into_iter().any(asks));
    }
}
