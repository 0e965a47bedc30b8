//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::{Server, Shared};
use crate::metrics::METRICS;
use crate::monitor::State;

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(healthy)).route("/readyz", get(ready))
}

async fn metrics(server: Shared) -> impl IntoResponse {
    for (name, view) in &server.pipelines {
        let current = view.pipeline.monitor.state().name();
        for state in State::NAMES {
            METRICS.state.with_label_values(&[name, state]).set((state == current).into());
        }
    }
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.render())
}

/// Fails only if every pipeline has failed. Restarting the process doesn't help a pipeline that is running or waiting.
async fn healthy(server: Shared) -> impl IntoResponse {
    answer(states(&server).any(|state| !matches!(state, State::Failed(_))), "every pipeline has failed\n")
}

async fn ready(server: Shared) -> impl IntoResponse {
    let is_ready = states(&server).all(|state| matches!(state, State::Running | State::Paused));
    answer(is_ready, "a pipeline is starting or waiting, or has failed\n")
}

fn states(server: &Server) -> impl Iterator<Item = State> {
    server.pipelines.values().map(|view| view.pipeline.monitor.state())
}

/// The body names no pipeline, since these routes need no token.
fn answer(is_ok: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if is_ok { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}
