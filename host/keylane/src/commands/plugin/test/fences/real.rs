//! Checks a plugin's fences against its real target, by writing the sample's records there.

use std::collections::HashMap;

use keylane_core::Failure;
use keylane_core::failure::Action;
use keylane_core::guard::{Admitted, Fence};
use keylane_wasm::Plugin;

use super::super::bench::TestBench;
use super::trial::{Outcome, Trial};
use super::{FenceReport, MAX_FLAWS, Refuser};

/// Later records of the sample are not written.
const MAX_RECORDS: usize = 100;

/// Fails if the target can't be used.
pub async fn check(bench: &TestBench, plugin: &Plugin) -> Result<FenceReport, Failure> {
    let (warnings, verdict) = plugin.check_target().await;
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    verdict?;
    let mut trial = Trial::new(bench, plugin);
    let mut flaws = Vec::new();
    let mut written = Vec::<Admitted<'_>>::new();
    let mut fences = HashMap::new();
    let mut fence = 0;
    for record in trial.records().take(MAX_RECORDS) {
        // From the clock, as the guard's are, so that a pipeline's later fences are higher.
        fence = jiff::Timestamp::now().as_microsecond().unsigned_abs().max(fence + 2);
        let mut outcome = trial.send_one(&record, fence).await;
        if let Outcome::Refused { found } = outcome
            && found < Fence::MAX.0 - 2 * MAX_RECORDS as u64 - 2
        {
            fence = found + 2;
            outcome = trial.send_one(&record, fence).await;
        }
        let checked = match outcome {
            Outcome::Failed(failure) if failure.action() == Action::Hold => {
                tracing::warn!("{}", trial.at_line(&record, &format!("it is rejected: {failure}")));
                continue;
            }
            Outcome::Failed(failure) => return Err(failure),
            Outcome::Refused { found } => {
                Err(format!("the target refuses even a new fence, and has {found}"))
            }
            Outcome::Done => {
                // An earlier record is what would revive a deleted key.
                let late = written.iter().rfind(|earlier| earlier.key() == record.key()).unwrap_or(&record);
                repeat_and_arrive_late(&mut trial, &record, late, fence).await
            }
        };
        flaws.extend(checked.err().map(|flaw| trial.at_line(&record, &flaw)));
        fences.insert(record.key().clone(), fence);
        written.push(record);
        if flaws.len() == MAX_FLAWS {
            break;
        }
    }
    if written.is_empty() {
        flaws.push("the target takes no record of the sample, so no fence is tested".into());
    }
    if let Some(batch) = trial.mixed_batch(&written).filter(|_| flaws.is_empty()) {
        let found = fences[batch[batch.len() - 1].key()];
        let fence_at = |index: usize| if index + 1 == batch.len() { found - 1 } else { fence + 1 };
        let fenced: Vec<_> =
            batch.iter().enumerate().map(|(index, record)| (*record, fence_at(index))).collect();
        // A delete's fence may have expired since it was written.
        trial.send_one(batch[batch.len() - 1], found).await;
        let outcomes = trial.send(&fenced).await;
        flaws = trial.judge_mixed(&batch, &outcomes, found);
    }
    Ok(FenceReport { flaws, refused_by: Some(Refuser::Target) })
}

/// The target has just taken `record` with `fence`.
async fn repeat_and_arrive_late(
    trial: &mut Trial<'_>,
    record: &Admitted<'_>,
    late: &Admitted<'_>,
    fence: u64,
) -> Result<(), String> {
    trial.send_one(record, fence).await.of_accepted("an equal")?;
    trial.send_one(late, fence - 1).await.of_lower(fence)
}
