//! What keylane's tests and benchmarks share: real services, and processes.
//!
//! Everything here blocks, and panics on failure.

mod admin_instance;
mod browser;
mod certificates;
mod cluster;
mod connect;
mod database;
mod endpoint;
mod example;
pub mod history;
mod http;
mod index;
mod pipeline;
mod process;
mod project;
mod proxy;
mod redis;
pub mod resp;
mod session;
mod topic;
mod valkey;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use admin_instance::AdminInstance;
pub use browser::Browser;
pub use certificates::Certificates;
pub use cluster::Cluster;
pub use connect::Connect;
pub use database::{Database, Server};
pub use endpoint::{Call, Endpoint, Reply, read_head};
pub use example::Example;
pub use http::{Response, read_body, request};
pub use index::{Index, SearchServer};
pub use pipeline::Pipeline;
pub use process::{Finished, Process};
pub use project::{LANGUAGES, Project, Write};
pub use proxy::{Cut, Proxy};
pub use redis::Redis;
pub use session::Session;
pub use topic::{Event, Topic};
pub use valkey::Valkey;

/// The timeout of every wait. It turns a hang into a failure that shows the logs, within two minutes.
/// Optimised builds get longer, because benchmarks and long runs wait for
/// millions of records.
const TIMEOUT: Duration = if cfg!(debug_assertions) { Duration::from_secs(115) } else { LONG_TIMEOUT };

/// The timeout for compilers and other slow work.
const LONG_TIMEOUT: Duration = Duration::from_secs(720);

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Waits for a condition.
#[track_caller]
pub fn until(what: &str, holds: impl FnMut() -> bool) {
    until_within(TIMEOUT, what, holds);
}

/// Like [`until`], for a condition that may need more than the usual timeout.
#[track_caller]
pub fn until_within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A service's address.
pub fn service(variable: &str) -> String {
    (cluster::address(variable).or_else(|| std::env::var(variable).ok()))
        .unwrap_or_else(|| panic!("{variable} is not set; `scripts/test --full` provides it"))
}

/// A name that no other test or run has.
pub fn unique_name() -> String {
    format!("test_{:012x}", fastrand::u64(..1 << 48))
}
