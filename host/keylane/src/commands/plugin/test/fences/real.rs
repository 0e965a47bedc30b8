//! Checks a plugin's fences against its real target, by writing the sample's records there.

use keylane_core::failure::Action;
use keylane_core::guard::{Admitted, Fence};
use keylane_core::{Cause, Failure};
use keylane_wasm::Plugin;

use super::super::bench::TestBench;
use super::trial::{Outcome, Trial, is_delete, with_last_late};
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
    // Each key's last upsert with its fence, and whether the key has been deleted since.
    let mut upserts = Vec::<(Admitted<'_>, u64, bool)>::new();
    let mut fence = 0;
    for record in trial.records().take(MAX_RECORDS) {
        match write(&mut trial, &record, fence).await? {
            Some(taken) => fence = taken,
            None => continue,
        }
        let mut checked = trial.send_one(&record, fence).await.of_accepted("an equal");
        if !is_delete(&record) {
            checked = checked.and(trial.send_one(&record, fence - 1).await.of_lower(fence..=fence));
            upserts.retain(|(upsert, ..)| upsert.key() != record.key());
            upserts.push((record.clone(), fence, false));
        } else if let Some((upsert, its_fence, is_deleted)) =
            upserts.iter_mut().find(|(upsert, ..)| upsert.key() == record.key())
        {
            // This is the request that would bring the key back. Any fence above its own keeps it out.
            checked = checked.and(trial.send_one(upsert, *its_fence).await.of_lower(*its_fence + 1..=fence));
            *is_deleted = true;
        }
        flaws.extend(checked.err().map(|flaw| trial.at_line(&record, &flaw)));
        if flaws.len() == MAX_FLAWS {
            break;
        }
    }
    if upserts.is_empty() {
        flaws.push("the target takes no upsert of the sample, so no fence is tested".into());
    }
    upserts.retain(|(.., is_deleted)| !is_deleted);
    let (records, fences): (Vec<_>, Vec<_>) =
        upserts.into_iter().map(|(record, fence, _)| (record, fence)).unzip();
    if let Some(batch) = trial.mixed_batch(&records).filter(|_| flaws.is_empty()) {
        let found = fences[fences.len() - 1];
        let outcomes = trial.send(&with_last_late(&batch, fence + 1, found - 1)).await;
        flaws = trial.judge_mixed(&batch, &outcomes, found);
    }
    Ok(FenceReport { flaws, refused_by: Some(Refuser::Target) })
}

/// Writes `record` with a fence above `last`, and returns that fence. `None` if the record is rejected.
async fn write(trial: &mut Trial<'_>, record: &Admitted<'_>, last: u64) -> Result<Option<u64>, Failure> {
    // From the clock, as the guard's are, so that a pipeline's later fences are higher.
    let mut fence = jiff::Timestamp::now().as_microsecond().unsigned_abs().max(last + 2);
    let mut outcome = trial.send_one(record, fence).await;
    if let Outcome::Refused { found } = outcome
        && found < Fence::MAX.0 - 2 * (MAX_RECORDS as u64 + 1)
    {
        fence = found + 2;
        outcome = trial.send_one(record, fence).await;
    }
    match outcome {
        Outcome::Done => Ok(Some(fence)),
        Outcome::Failed(failure) if failure.action() == Action::Hold => {
            tracing::warn!("{}", trial.at_line(record, &format!("it is rejected: {failure}")));
            Ok(None)
        }
        Outcome::Failed(failure) => Err(failure),
        Outcome::Refused { found } => {
            let message = format!("the target refuses even a new fence, because it has {found}");
            Err(Failure::new(Cause::CommandRefused, trial.at_line(record, &message)))
        }
    }
}
