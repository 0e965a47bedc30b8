//! Declares every metric. docs/reference/metrics.md lists them.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder,
};

const LATENCY_BUCKETS: [f64; 15] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0, 3_600.0];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// The first label of every metric is `pipeline`.
pub struct Metrics {
    registry: Registry,
    pub read: IntCounterVec,
    pub records: IntCounterVec,
    pub stale_after_delete: IntCounterVec,
    pub frozen_keys: IntGaugeVec,
    pub retries: IntCounterVec,
    pub fence_refusals: IntCounterVec,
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
                HistogramVec::new(
                    HistogramOpts::new(name, help).buckets(LATENCY_BUCKETS.into()),
                    &["pipeline"],
                ),
            )
        };
        Self {
            read: declare!(IntCounterVec "keylane_records_read_total" [] "Records that this instance has read."),
            records: declare!(IntCounterVec "keylane_records_total" ["outcome"] "Records that this instance has finished, by outcome."),
            stale_after_delete: declare!(IntCounterVec "keylane_stale_after_delete_total" []
                "Upserts that were stale because their key had been deleted at a higher version."),
            frozen_keys: declare!(IntGaugeVec "keylane_frozen_keys" [] "Keys whose recent updates on this instance were all stale."),
            retries: declare!(IntCounterVec "keylane_retries_total" ["cause"] "Transactions and calls that failed and were retried."),
            fence_refusals: declare!(IntCounterVec "keylane_fence_refusals_total" []
                "Writes that a fenced target refused, because it had a higher number."),
            rebalances: declare!(IntCounterVec "keylane_rebalances_total" [] "Partition assignments that this instance has received."),
            reloads: declare!(IntCounterVec "keylane_reloads_total" ["result"] "Reloads of the pipeline's files."),
            lag: declare!(IntGaugeVec "keylane_lag_records" ["topic", "partition"] "Offsets that the consumer group has not committed yet."),
            held: declare!(IntGaugeVec "keylane_held_records" ["reason"] "Open held records in the store."),
            oldest_held: declare!(GaugeVec "keylane_oldest_held_seconds" [] "The age of the oldest open held record."),
            buffer: declare!(IntGaugeVec "keylane_buffer_bytes" [] "Bytes of the buffer that unfinished records use."),
            buffer_limit: declare!(IntGaugeVec "keylane_buffer_limit_bytes" [] "The size of the buffer, in bytes."),
            state: declare!(IntGaugeVec "keylane_pipeline_state" ["state"] "1 for the state that the pipeline is in on this instance."),
            plugin: declare!(IntGaugeVec "keylane_plugin_info" ["hash"] "1 for the plugin that is running."),
            record_latency: latency(
                "keylane_record_latency_seconds",
                "Time from a message's timestamp to its record's outcome.",
            ),
            transaction_latency: latency(
                "keylane_transaction_seconds",
                "Duration of a batch's transaction, including the call of a transactional plugin.",
            ),
            call_latency: latency("keylane_call_seconds", "Duration of a call of an external plugin."),
            registry,
        }
    }

    /// All metrics, in Prometheus's text format.
    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("the names above are valid, and distinct")
}
