//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::{Shared, Site};
use crate::metrics::METRICS;
use crate::monitor::State;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(healthy)).route("/readyz", get(ready))
}

async fn metrics(site: Shared) -> impl IntoResponse {
    for (name, watched) in &site.pipelines {
        let current = watched.pipeline.monitor.state().name();
        for state in State::NAMES {
            METRICS.state.with_label_values(&[name, state]).set((state == current).into());
        }
    }
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.render())
}

/// Restarting the process is no use while any pipeline is running, or only waits.
async fn healthy(site: Shared) -> impl IntoResponse {
    answer(states(&site).any(|state| !matches!(state, State::Failed(_))), "every pipeline has failed\n")
}

async fn ready(site: Shared) -> impl IntoResponse {
    let is_ready = states(&site).all(|state| matches!(state, State::Running | State::Paused));
    answer(is_ready, "a pipeline is starting, waiting or has failed\n")
}

fn states(site: &Site) -> impl Iterator<Item = State> {
    site.pipelines.values().map(|watched| watched.pipeline.monitor.state())
}

/// It names nothing, since it needs no token.
fn answer(is_well: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if is_well { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}
