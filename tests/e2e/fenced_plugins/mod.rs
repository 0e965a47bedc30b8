//! Plugins that are fenced or check their target, through the probe's setting `fenced`.

mod checks;
mod refusals;
mod trials;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use keylane_harness::{Call, Database, Endpoint, Pipeline, Reply, Server};
use serde_json::json;

use crate::probe;

/// An HTTP server that keeps the header `Fence` of each key's last write, and refuses a lower one with 412.
pub struct Target {
    pub endpoint: Endpoint,
    fences: Arc<Mutex<BTreeMap<String, u64>>>,
}

impl Target {
    pub fn new() -> Self {
        Self::refusing(|_, fence, kept| fence < kept)
    }

    /// `refuses` gets a write, its fence and the key's.
    fn refusing(refuses: fn(&Call, u64, u64) -> bool) -> Self {
        Self::start(|_| {}, refuses)
    }

    /// A write takes effect only once `delay` has returned.
    pub fn delaying(delay: impl Fn(&Call) + Send + Sync + 'static) -> Self {
        Self::start(delay, |_, fence, kept| fence < kept)
    }

    fn start(delay: impl Fn(&Call) + Send + Sync + 'static, refuses: fn(&Call, u64, u64) -> bool) -> Self {
        let fences = Arc::<Mutex<BTreeMap<String, u64>>>::default();
        let shared = Arc::clone(&fences);
        let endpoint = Endpoint::new(move |call| {
            let Some(fence) = call.headers.get("fence") else { return Reply::status(200) };
            let fence = fence.parse().unwrap_or_default();
            delay(call);
            let mut fences = shared.lock().unwrap();
            let kept = fences.entry(call.key.clone()).or_default();
            if refuses(call, fence, *kept) {
                return Reply::with_body(412, *kept);
            }
            *kept = fence;
            Reply::status(200)
        });
        Self { endpoint, fences }
    }

    /// Gives `key` a fence that is far ahead of any clock, and returns it.
    pub fn run_ahead(&self, key: &str) -> u64 {
        let fence = (1 << 53) - (1 << 41) - 1;
        self.fences.lock().unwrap().insert(key.into(), fence);
        fence
    }

    pub fn fence_of(&self, key: &str) -> u64 {
        self.fences.lock().unwrap()[key]
    }
}

fn fenced(url: &str) -> (Database, Pipeline) {
    fenced_on(Server::Sqlite, url)
}

pub fn fenced_on(server: Server, url: &str) -> (Database, Pipeline) {
    let (database, pipeline) = probe(server);
    let pipeline = pipeline.config("hosts", ["127.0.0.1"]).config("fenced", url);
    (database, pipeline.set("allow", json!({ "hosts": ["127.0.0.1"] })))
}
