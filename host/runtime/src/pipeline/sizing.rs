//! How much of everything a pipeline gets, from its limits and its plugin's contract.

use keylane_config::Config;
use keylane_core::Contract;
use keylane_core::contract::{Effect, Mode};
use keylane_core::engine::backlog::{BatchLimits, Policy};

const DEFAULT_TRANSACTIONS: usize = 4;
const DEFAULT_CALLS: usize = 64;

/// Few workers make few commits: all that was answered during one goes into the next.
const CALLERS_PER_WORKER: usize = 128;

/// Each takes a connection to the store.
const MAX_REPLAY_CALLS: usize = 16;

/// The fewest and the most keys in a transaction, whatever the plugin takes in one call.
const KEYS_PER_BATCH: (usize, usize) = (64, 4_096);
const MAX_BATCH_BYTES: usize = 4 << 20;
const MAX_CLAIMS: usize = 16_384;

#[derive(Clone, Copy)]
pub(super) struct Sizing {
    /// Each has a connection to the store.
    pub workers: usize,
    /// Each has an instance of an external plugin.
    pub callers: usize,
    pub batch: BatchLimits,
    pub policy: Policy,
}

impl Sizing {
    /// A replay makes no claims: it calls any plugin while it has the guard rows locked, once for each transaction.
    pub fn of(config: &Config, contract: &Contract, is_replay: bool) -> Self {
        let (limits, max_batch) = (config.limits, contract.max_batch);
        let most = config.store().map_or(1, |store| store.max_writers());
        let (workers, callers) = match contract.effect {
            Effect::Transactional => (limits.concurrency.unwrap_or(DEFAULT_TRANSACTIONS).min(most), 0),
            Effect::External if is_replay => {
                (limits.concurrency.unwrap_or(DEFAULT_CALLS).min(MAX_REPLAY_CALLS).min(most), 0)
            }
            Effect::External => {
                let callers = limits.concurrency.unwrap_or(DEFAULT_CALLS);
                (callers.div_ceil(CALLERS_PER_WORKER).min(DEFAULT_TRANSACTIONS).min(most), callers)
            }
        };
        // Each caller's next claims are made while it is busy, so that it never waits for the store.
        let calls = (callers > 0).then(|| max_batch.saturating_mul((1 + workers) * callers).min(MAX_CLAIMS));
        let overtake = callers > 0 && contract.mode == Mode::Latest;
        Self {
            workers,
            callers,
            batch: BatchLimits {
                lanes: calls
                    .unwrap_or(max_batch)
                    .clamp(if is_replay { 1 } else { KEYS_PER_BATCH.0 }, KEYS_PER_BATCH.1),
                // Half of the buffer stays free to fill while every worker is busy.
                bytes: (limits.buffer / (2 * workers)).min(MAX_BATCH_BYTES),
            },
            policy: Policy {
                buffer: limits.buffer,
                interval: limits.interval.unwrap_or_default(),
                calls,
                overtake,
            },
        }
    }
}
