//! How many workers and callers a pipeline has, and how large its batches are, for each kind of delivery.

use std::time::Duration;

use super::backlog::{BatchLimits, CallPolicy, Linger, Policy};
use crate::Contract;
use crate::contract::{Effect, Mode};
use crate::guard::CLAIM_FRESH_FOR;

const DEFAULT_TRANSACTIONS: usize = 4;
const DEFAULT_CALLS: usize = 64;

/// A fenced plugin's calls are large. Many at once would overflow the target, and leave no records to supersede.
const DEFAULT_FENCED_CALLS: usize = 4;

/// Fewer workers make fewer commits: one transaction confirms all answers that arrived during the last one.
const CALLERS_PER_WORKER: usize = 128;

/// Large calls make long transactions. With several workers, the store, the guard and the target all work at once.
const WORKERS_FOR_LARGE_CALLS: usize = 3;

/// Each call of a replay takes a connection to the store.
const MAX_REPLAY_CALLS: usize = 16;

/// The bounds on a batch's keys, whatever the plugin takes in one call.
const MIN_BATCH_KEYS: usize = 64;
const MAX_BATCH_KEYS: usize = 4_096;
const MAX_BATCH_BYTES: usize = 4 << 20;
const MAX_CLAIMS: usize = 16_384;

const MAX_BAD_RECORDS_IN_A_ROW: u64 = 1_000;

/// What the pipeline's file and its store allow.
#[derive(Clone, Copy, Debug)]
pub struct UserLimits {
    /// `limits.buffer`, in bytes.
    pub buffer: usize,
    /// `limits.concurrency`.
    pub concurrency: Option<usize>,
    /// `limits.rate`, as the time between two records.
    pub interval: Option<Duration>,
    /// `limits.call_timeout`.
    pub call_timeout: Duration,
    /// `errors.attempts`.
    pub max_attempts: u32,
    /// Whether `errors.max_version_jump` is set. A record that overtook its lane would then seem to jump.
    pub limits_jumps: bool,
    /// How many connections can write to the store at once.
    pub max_writers: usize,
}

/// The settings of one plugin generation.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Each worker has a connection to the store.
    pub workers: usize,
    /// Each caller has an instance of an external plugin.
    pub callers: usize,
    pub records_per_call: usize,
    /// A claim that is older than this is renewed before its call.
    pub claim_fresh_for: Duration,
    pub max_attempts: u32,
    /// The engine stops after this many `failed` or `invalid` records in a row, since the set-up is then the likely cause.
    pub max_bad_records_in_a_row: u64,
    pub batch: BatchLimits,
    pub backlog: Policy,
}

impl Settings {
    /// Workers call the plugin inside their transactions.
    pub fn transactional(limits: UserLimits, contract: &Contract) -> Self {
        let workers = limits.concurrency.unwrap_or(DEFAULT_TRANSACTIONS);
        Self::without_callers(limits, contract, workers, contract.max_batch.max(MIN_BATCH_KEYS))
    }

    /// Workers commit claims, and callers call the plugin.
    pub fn external(limits: UserLimits, contract: &Contract) -> Self {
        let callers = limits.concurrency.unwrap_or(default_calls(contract));
        let claims_for = |calls: usize| contract.max_batch.saturating_mul(calls).min(MAX_CLAIMS);
        let (workers, max_claims, batch_keys) = if makes_large_calls(contract) {
            // Lanes that wait unclaimed collect newer records. So the only claims that are made ahead are those of the
            // running batches, which the limit doesn't count.
            let calls = callers.max(2);
            let calls_per_batch = calls.div_ceil(DEFAULT_FENCED_CALLS);
            (WORKERS_FOR_LARGE_CALLS.min(calls), claims_for(calls), claims_for(calls_per_batch))
        } else {
            let workers =
                callers.div_ceil(CALLERS_PER_WORKER).min(DEFAULT_TRANSACTIONS).min(limits.max_writers);
            // A caller's next claims are made while it is busy, so that it never waits for the store.
            let max_claims = claims_for((1 + workers) * callers);
            (workers, max_claims, max_claims)
        };
        let mut settings = Self::without_callers(limits, contract, workers, batch_keys.max(MIN_BATCH_KEYS));
        settings.callers = callers;
        if contract.is_fenced {
            // A call then ends within twice its time limit of its claim, which is how long the target remembers a delete.
            settings.claim_fresh_for = CLAIM_FRESH_FOR.min(limits.call_timeout);
        }
        settings.backlog.calls = Some(CallPolicy {
            max_claims,
            newest_first: contract.mode == Mode::Latest && !limits.limits_jumps,
            max_attempts: limits.max_attempts,
        });
        settings.backlog.linger =
            contract.linger.map(|time| Linger { time, records_per_call: contract.max_batch });
        settings
    }

    /// A replay makes no claims. Workers call any plugin while they have the guard rows locked, once in a transaction.
    pub fn replay(limits: UserLimits, contract: &Contract) -> Self {
        let workers = match contract.effect {
            Effect::Transactional => limits.concurrency.unwrap_or(DEFAULT_TRANSACTIONS),
            Effect::External => limits.concurrency.unwrap_or(default_calls(contract)).min(MAX_REPLAY_CALLS),
        };
        Self::without_callers(limits, contract, workers, contract.max_batch.max(1))
    }

    /// Whether callers call the plugin, outside the transactions.
    pub fn makes_calls(&self) -> bool {
        self.callers > 0
    }

    fn without_callers(limits: UserLimits, contract: &Contract, workers: usize, batch_keys: usize) -> Self {
        let workers = workers.min(limits.max_writers);
        Self {
            workers,
            callers: 0,
            records_per_call: contract.max_batch,
            claim_fresh_for: CLAIM_FRESH_FOR,
            max_attempts: limits.max_attempts,
            max_bad_records_in_a_row: MAX_BAD_RECORDS_IN_A_ROW,
            batch: BatchLimits {
                lanes: batch_keys.min(MAX_BATCH_KEYS),
                // Half of the buffer stays free, and fills while every worker is busy.
                bytes: (limits.buffer / (2 * workers)).min(MAX_BATCH_BYTES),
            },
            backlog: Policy {
                buffer: limits.buffer,
                interval: limits.interval.unwrap_or_default(),
                calls: None,
                linger: None,
            },
        }
    }
}

fn default_calls(contract: &Contract) -> usize {
    if makes_large_calls(contract) { DEFAULT_FENCED_CALLS } else { DEFAULT_CALLS }
}

fn makes_large_calls(contract: &Contract) -> bool {
    contract.is_fenced && contract.max_batch > 1
}
