//! REST targets: the `webhook` plugin's selectors, deletes, statuses and batches, and the host's OAuth, proxy and timeouts.

mod batches;
mod oauth;
mod proxy;
mod requests;
mod timeouts;

use keylane_harness::Endpoint;

/// `host:port`.
fn server(endpoint: &Endpoint) -> &str {
    endpoint.url.split('/').nth(2).unwrap()
}

/// The first line of each request, sorted.
fn lines(endpoint: &Endpoint) -> Vec<String> {
    let mut lines = Vec::from_iter(endpoint.calls().into_iter().map(|call| call.line));
    lines.sort();
    lines
}
