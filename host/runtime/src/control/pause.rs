//! Pauses and resumes the whole fleet.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use keylane_config::Config;
use keylane_core::control::{Control, Pause};
use keylane_core::guard::LEASE_MARGIN;
use keylane_core::{Cause, Failure};
use keylane_store::{Access, Connection, OpenClaim, PendingKeys};

use super::report::{SeenReport, UnfinishedCall};
use super::retries::with_retries;
use crate::clients::connect;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A wait for calls is logged once it has lasted this long.
const LOG_WAIT_AFTER: Duration = Duration::from_secs(2);

pub struct Paused {
    pub control: Control,
    pub unfinished_calls: Vec<UnfinishedCall>,
}

/// When this returns, no transaction applies a record and no call is admitted. It waits for the calls under way until
/// they end or their leases do, but no longer than `max_wait`.
pub async fn pause(config: &Config, pause: Pause, max_wait: Option<Duration>) -> Result<Paused, Failure> {
    let mut connection = connect(config, Access::Write)?;
    connection.controls().prepare().await?;
    let control = with_retries!(config, connection.controls().pause(&config.name, pause))?;
    let unfinished_calls = wait_for_calls(&mut connection, config, control, max_wait).await?;
    Ok(Paused { control, unfinished_calls })
}

/// Returns whether the fleet was paused, and the control as it is now.
pub async fn resume(config: &Config) -> Result<(bool, Control), Failure> {
    let mut connection = connect(config, Access::Write)?;
    connection.controls().prepare().await?;
    let before = connection.controls().read(&config.name).await?;
    if !before.is_paused() {
        return Ok((false, before));
    }
    Ok((true, with_retries!(config, connection.controls().resume(&config.name))?))
}

/// Returns the calls that were not seen to end. `paused` is the control that began the pause.
///
/// A claim alone doesn't show a call under way: it also stays while its call waits to be made or repeated. So a claim
/// counts until its owner reports that it is idle in this pause.
///
/// A fenced call may outlast its lease. So the claim of an owner that still reports counts for as long as a call can take.
pub(super) async fn wait_for_calls(
    connection: &mut Connection,
    config: &Config,
    paused: Control,
    max_wait: Option<Duration>,
) -> Result<Vec<UnfinishedCall>, Failure> {
    let name = &config.name;
    let Some(registration) = connection.pipelines().registration(name).await? else { return Ok(Vec::new()) };
    let started = Instant::now();
    // Only a scan of the guard finds the pending records. A pipeline that calls no server has none.
    let binding = connection.pipelines().binding(&registration).await?.binding;
    let makes_calls = binding.is_none_or(|binding| !binding.endpoints.is_empty());
    let mut pending_keys = if makes_calls { PendingKeys::default() } else { PendingKeys::none() };
    let mut has_logged = false;
    loop {
        if !connection.controls().read(name).await?.is_paused() {
            return Err(Failure::new(
                Cause::CommandRefused,
                "another operator has resumed the pipeline meanwhile",
            ));
        }
        let reports = SeenReport::list(connection, name).await?;
        let is_idle = |seen: &&SeenReport| seen.report.idle_at_revision >= Some(paused.revision);
        let idle: Vec<_> = reports.iter().filter(is_idle).map(|seen| &seen.report).collect();
        let mut claims = connection.instances().open_claims(&registration, &mut pending_keys).await?;
        claims.retain(|claim| !idle.iter().any(|report| report.owner == Some(claim.owner.0)));

        let call_left = (config.limits.call_timeout + LEASE_MARGIN).saturating_sub(started.elapsed());
        let time_left = |claim: &OpenClaim| {
            let is_owner = |seen: &SeenReport| seen.report.owner == Some(claim.owner.0) && !seen.is_silent();
            if reports.iter().any(is_owner) { claim.lease_left.max(call_left) } else { claim.lease_left }
        };
        let longest_wait = claims.iter().map(time_left).max().unwrap_or_default();
        if longest_wait.is_zero() || max_wait.is_some_and(|max_wait| started.elapsed() >= max_wait) {
            let unanswered = idle.iter().flat_map(|report| report.unanswered_calls.iter().cloned());
            let calls: BTreeSet<_> = claims.into_iter().map(unfinished).chain(unanswered).collect();
            return Ok(calls.into_iter().collect());
        }
        if !has_logged && started.elapsed() >= LOG_WAIT_AFTER {
            has_logged = true;
            tracing::info!(
                "no more calls start. Waiting up to {} s for those under way: {}",
                longest_wait.as_secs() + 1,
                claims.len()
            );
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn unfinished(OpenClaim { key, topic, partition, offset, .. }: OpenClaim) -> UnfinishedCall {
    UnfinishedCall { topic, partition, offset, key: key.map(|key| key.to_string()).unwrap_or_default() }
}
