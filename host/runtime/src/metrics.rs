//! Every metric, declared once. docs/reference/metrics.md lists them.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder,
};

const SECONDS: [f64; 15] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0, 3_600.0];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// The first label of each is `pipeline`.
pub struct Metrics {
    registry: Registry,
    pub read: IntCounterVec,
    pub records: IntCounterVec,
    pub stale_after_delete: IntCounterVec,
    pub retries: IntCounterVec,
    pub rebalances: IntCounterVec,
    pub reloads: IntCounterVec,
    pub lag: IntGaugeVec,
    pub held: IntGaugeVec,
    pub oldest_held: GaugeVec,
    pub buffer: IntGaugeVec,
    pub buffer_limit: IntGaugeVec,
    pub state: IntGaugeVec,
    pub plugin: IntGaugeVec,
    pub record_latency: HistogramVec,
    pub transaction_latency: HistogramVec,
    pub call_latency: HistogramVec,
}

impl Metrics {
    fn new() -> Self {
        let registry = Registry::new();
        macro_rules! declare {
            ($kind:ident $name:literal [$($label:literal),*] $help:literal) => {
                register(&registry, $kind::new(Opts::new($name, $help), &["pipeline", $($label),*]))
            };
        }
        let latency = |name, help| {
            register(
                &registry,
                HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), &["pipeline"]),
            )
        };
        Self {
            read: declare!(IntCounterVec "keylane_records_read_total" [] "Records that this instance has read."),
            records: declare!(IntCounterVec "keylane_records_total" ["outcome"] "Outcomes that this instance has given."),
            stale_after_delete: declare!(IntCounterVec "keylane_stale_after_delete_total" []
                "Upserts that were stale because their key had been deleted at a higher version."),
            retries: declare!(IntCounterVec "keylane_retries_total" ["cause"] "Transactions and calls that failed, and are tried again."),
            rebalances: declare!(IntCounterVec "keylane_rebalances_total" [] "Assignments that this instance has been given."),
            reloads: declare!(IntCounterVec "keylane_reloads_total" ["result"] "Reloads of the pipeline's files."),
            lag: declare!(IntGaugeVec "keylane_lag_records" ["topic", "partition"] "Offsets that the whole group has yet to commit."),
            held: declare!(IntGaugeVec "keylane_held_records" ["reason"] "Open held records in the store."),
            oldest_held: declare!(GaugeVec "keylane_oldest_held_seconds" [] "The age of the oldest open held record."),
            buffer: declare!(IntGaugeVec "keylane_buffer_bytes" [] "What the unfinished records count against the buffer."),
            buffer_limit: declare!(IntGaugeVec "keylane_buffer_limit_bytes" [] "The size of the buffer."),
            state: declare!(IntGaugeVec "keylane_pipeline_state" ["state"] "1 for the state that the pipeline is in on this instance."),
            plugin: declare!(IntGaugeVec "keylane_plugin_info" ["hash"] "1 for the plugin that is running."),
            record_latency: latency(
                "keylane_record_latency_seconds",
                "From a message's timestamp to its record's outcome.",
            ),
            transaction_latency: latency(
                "keylane_transaction_seconds",
                "A batch's transaction, with a transactional plugin's call.",
            ),
            call_latency: latency("keylane_call_seconds", "An external plugin's call."),
            registry,
        }
    }

    /// In Prometheus's text format.
    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("the names above are valid, and distinct")
}
