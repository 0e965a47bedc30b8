//! Checks that a fenced plugin honours its fence: against the stand-in server, and on request against its real target.

mod real;
mod recorded;
pub mod search;
mod trial;

use keylane_core::guard::{Admitted, Epoch, Fence};
use keylane_core::{Contract, Failure};
use keylane_wasm::Plugin;
use serde::Serialize;

use super::bench::TestBench;

/// A check ends once it has found this many.
const MAX_FLAWS: usize = 20;

/// The fences of a test start here, so that they have as many digits as real ones.
const BASE_FENCE: u64 = 1_500_000_000_000_000;

/// What a check of the fences has found.
#[derive(Default, Serialize)]
pub struct FenceReport {
    /// Each way in which the plugin fails to honour its fence.
    pub flaws: Vec<String>,
    /// What refused the lower fences. `None` if the test can't tell how this plugin's target does that.
    pub refused_by: Option<Refuser>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refuser {
    StandIn,
    Target,
}

/// `real` is the bench's plugin, loaded so that it reaches its target. It is used only if the stand-in shows no flaw.
pub async fn check(bench: &TestBench, real: Option<&Plugin>) -> Result<FenceReport, Failure> {
    let report = recorded::check(bench).await;
    match real {
        Some(plugin) if report.flaws.is_empty() => real::check(bench, plugin).await,
        _ => Ok(report),
    }
}

/// Gives a fenced plugin's records the same fences in every run, so that their requests can be compared. The guard's
/// fences come from a clock.
pub fn with_stable_fences<'a>(
    admitted: Vec<Admitted<'a>>,
    contract: &Contract,
    epoch: Epoch,
) -> Vec<Admitted<'a>> {
    let with_stable_fence = |record: Admitted<'a>| {
        let of_token = u64::from_str_radix(&record.token(epoch)[..12], 16).expect("a token is hex digits");
        record.with_trial_fence(Fence(BASE_FENCE + of_token))
    };
    if contract.is_fenced { admitted.into_iter().map(with_stable_fence).collect() } else { admitted }
}
