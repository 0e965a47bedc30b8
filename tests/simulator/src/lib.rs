//! A deterministic simulator. It drives `keylane-core`'s own engine and guard on several instances, under a schedule
//! of faults that a seed decides. Then it gives the history to the checker.
//!
//! Only the engine's surroundings are models: the topic, the group, the store's locks, the target and the clock.

mod busy;
mod caller;
mod calm;
mod fences;
mod fleet;
mod group;
mod instance;
mod operator;
mod pending;
mod plan;
mod producer;
mod replay;
mod report;
mod schedule;
mod target;
mod too_high;
mod topic;
mod worker;
mod world;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

pub use report::{Counterexample, Coverage, trace};

/// Runs the schedules of these seeds on all cores, and stops at a violation.
pub fn explore(seeds: Range<u64>) -> Result<Coverage, Counterexample> {
    let next = AtomicU64::new(seeds.start);
    let failed = AtomicU64::new(u64::MAX);
    let search = || {
        let mut coverage = Coverage::default();
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end.min(failed.load(Ordering::Relaxed))
        {
            match report::attempt(seed) {
                Some(seen) => coverage.merge(&seen),
                None => _ = failed.fetch_min(seed, Ordering::Relaxed),
            }
        }
        coverage
    };
    let mut total = Coverage::default();
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(search)).collect();
        threads.into_iter().for_each(|thread| total.merge(&thread.join().unwrap()));
    });
    match failed.into_inner() {
        u64::MAX => Ok(total),
        seed => Err(Counterexample::of(seed)),
    }
}
