//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use keylane_core::text::one_line;

use super::{Server, Shared, access};
use crate::metrics::METRICS;
use crate::monitor::State;

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(healthy)).route("/readyz", get(ready))
}

async fn metrics(server: Shared) -> impl IntoResponse {
    for (name, view) in &server.pipelines {
        METRICS.frozen_keys.with_label_values(&[name]).set(view.pipeline.monitor.frozen_keys.count() as i64);
        let current = view.pipeline.monitor.state().name();
        for state in State::NAMES {
            METRICS.state.with_label_values(&[name, state]).set((state == current).into());
        }
    }
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.render())
}

/// Fails only if every pipeline has failed. Restarting the process doesn't help a pipeline that is running or waiting.
pub(super) async fn healthy(server: Shared) -> (StatusCode, &'static str) {
    let has_failed = |state| matches!(state, State::Failed(_));
    match server.pipelines.values().all(|view| has_failed(view.pipeline.monitor.state())) {
        true => (StatusCode::SERVICE_UNAVAILABLE, "every pipeline has failed\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

/// This route needs no token, so only a client that may use the other routes learns the names and the causes.
async fn ready(server: Shared, headers: HeaderMap) -> (StatusCode, String) {
    let states = server.pipelines.iter().map(|(name, view)| (name, view.pipeline.monitor.state()));
    let lines: String = states
        .filter(|(_, state)| !matches!(state, State::Running | State::Paused))
        .map(|(name, state)| match state.cause() {
            Some(cause) => format!("{name} is {}: {}\n", state.name(), one_line(cause)),
            None => format!("{name} is {}\n", state.name()),
        })
        .collect();
    if lines.is_empty() {
        return (StatusCode::OK, "ok\n".into());
    }
    let details = if access::is_authorized(&server, &headers) { lines.as_str() } else { "" };
    (StatusCode::SERVICE_UNAVAILABLE, format!("a pipeline is starting or waiting, or has failed\n{details}"))
}
