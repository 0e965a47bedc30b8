//! Reads and moves the offsets of a pipeline's consumer group.

use keylane_config::Config;
use keylane_core::control::Control;
use keylane_core::guard::Epoch;
use keylane_core::{Cause, Failure};
use keylane_store::{Access, ResetOffset};

use super::retries::with_retries;
use crate::clients::{ask_kafka, connect};
use crate::kafka::{Destination, Move, Progress, StoredOffsets};
use crate::operator::advice;

/// The group's progress in each partition, and a message for each topic or partition that Kafka can't report.
pub async fn progress(config: &Config) -> Result<(Vec<Progress>, Vec<String>), Failure> {
    let stored = stored_offsets(config).await?;
    ask_kafka(config, move |observer| observer.group_progress(&stored)).await
}

/// What a reset would do. Fails unless the fleet is paused. This writes nothing.
pub async fn plan_reset(config: &Config, destination: Destination) -> Result<Vec<Move>, Failure> {
    require_pause(config).await?;
    plan_moves(config, destination).await
}

/// Saves the moves in the store. Each instance then drops the records that it has read, and continues from there.
pub async fn reset(config: &Config, moves: &[Move]) -> Result<Control, Failure> {
    require_pause(config).await?;
    let offsets = prepare_moves(config, moves).await?;
    let mut connection = connect(config, Access::Write)?;
    let epoch = connection.pipelines().registration(&config.name).await?.map(|pipeline| pipeline.epoch);
    let control = with_retries!(config, connection.controls().reset(&config.name, &offsets))
        .and_then(|control| control.ok_or_else(|| not_paused(config)));
    let control = control.inspect_err(|_| {
        tracing::warn!(
            "offsets that another client had committed may have moved already. To check: {}",
            advice::command("offsets show", &config.path, "")
        );
    })?;
    publish_moves(config, moves, epoch).await?;
    Ok(control)
}

pub(super) async fn plan_moves(config: &Config, destination: Destination) -> Result<Vec<Move>, Failure> {
    let stored = stored_offsets(config).await?;
    ask_kafka(config, move |observer| observer.plan_moves(&stored, &destination)).await
}

/// Does what Kafka needs before the moves are saved, and returns what to save.
pub(super) async fn prepare_moves(config: &Config, moves: &[Move]) -> Result<Vec<ResetOffset>, Failure> {
    let owned = moves.to_vec();
    ask_kafka(config, move |observer| observer.move_foreign_commits(&owned)).await?;
    Ok(moves.iter().map(|step| step.to_stored(&config.source.group)).collect())
}

pub(super) async fn publish_moves(
    config: &Config,
    moves: &[Move],
    epoch: Option<Epoch>,
) -> Result<(), Failure> {
    let moves = moves.to_vec();
    ask_kafka(config, move |observer| {
        observer.publish_moves(&moves, epoch);
        Ok(())
    })
    .await
}

async fn stored_offsets(config: &Config) -> Result<StoredOffsets, Failure> {
    StoredOffsets::find(&mut connect(config, Access::Inspect)?, &config.name, &config.source.group).await
}

async fn require_pause(config: &Config) -> Result<(), Failure> {
    let mut connection = connect(config, Access::Inspect)?;
    let is_paused = connection.controls().exist_unless_empty().await?
        && connection.controls().read(&config.name).await?.is_paused();
    if is_paused { Ok(()) } else { Err(not_paused(config)) }
}

fn not_paused(config: &Config) -> Failure {
    let cause = Cause::NotPaused { pause_command: advice::command("pause", &config.path, "") };
    Failure::new(cause, "the offsets can be reset only while the pipeline is paused for all instances")
}
