//! Fills an emptied target again: forgets the guard, and rewinds to the earliest offsets.

use keylane_config::Config;
use keylane_core::contract::Grants;
use keylane_core::{Cause, Failure};
use keylane_store::Access;

use super::offsets::{plan_moves, prepare_moves, publish_moves};
use super::pause::wait_for_calls;
use super::report::UnfinishedCall;
use super::retries::with_retries;
use crate::clients::connect;
use crate::kafka::{Destination, Move};

/// The most tables or partitions that one warning names.
const MAX_NAMED: usize = 10;

pub struct Rebuilt {
    /// How many guard rows were deleted.
    pub forgotten: u64,
    pub moves: Vec<Move>,
    /// Whether the fleet was paused before, and so still is.
    pub is_paused: bool,
    /// Calls of the old epoch, which may land after the calls of the new one.
    pub unfinished_calls: Vec<UnfinishedCall>,
}

/// Checks that a rebuild is possible, and says why the target may not equal the topics after it. This writes nothing.
pub async fn rebuild_warnings(config: &Config, needs: &Grants) -> Result<Vec<String>, Failure> {
    let mut connection = connect(config, Access::Inspect)?;
    connection.controls().exist_unless_empty().await?;
    let mut warnings = Vec::new();

    let moves = plan_moves(config, Destination::Earliest).await?;
    let shortened = moves.iter().map(|step| &step.from.offsets).filter(|offsets| offsets.first > 0);
    let shortened: Vec<String> = shortened
        .map(|offsets| format!("{}/{} starts at offset {}", offsets.topic, offsets.partition, offsets.first))
        .collect();
    if !shortened.is_empty() {
        warnings.push(format!(
            "retention has removed records, and the rebuild can't bring back their effects: {}",
            list(&shortened)
        ));
    }

    match connection.controls().tables_with_rows(needs).await {
        Ok(tables) if tables.is_empty() => {}
        Ok(tables) => warnings.push(format!(
            "the target is not empty: {}. The rebuild deletes nothing, so rows that the topics don't have will stay",
            list(&tables.iter().map(|table| format!("`{table}` has rows")).collect::<Vec<_>>())
        )),
        Err(failure) => warnings.push(format!("can't check whether the target is empty: {failure}")),
    }
    Ok(warnings)
}

/// The instances wait from the first step to the last. If this is interrupted, they wait until it is run again.
pub async fn rebuild(config: &Config) -> Result<Rebuilt, Failure> {
    let name = &config.name;
    let mut connection = connect(config, Access::Write)?;
    connection.controls().prepare().await?;
    let waiting = with_retries!(config, connection.controls().begin_rebuild(name))?;
    let finish = async {
        let unfinished_calls = wait_for_calls(&mut connection, config, waiting, None).await?;
        let moves = plan_moves(config, Destination::Earliest).await?;
        let offsets = prepare_moves(config, &moves).await?;
        let forgotten = with_retries!(config, connection.controls().rebuild(name, &offsets))?;
        let Some(forgotten) = forgotten else { return Ok(None) };
        let is_paused = with_retries!(config, connection.controls().end_rebuild(name))?.is_paused();
        Ok::<_, Failure>(Some(Rebuilt { forgotten, moves, is_paused, unfinished_calls }))
    };
    let refusal = |message: String| Failure::new(Cause::CommandRefused, message);
    let rebuilt = finish.await.map_err(|failure| {
        refusal(format!(
            "{failure}\nThe rebuild is unfinished, and the instances wait. Run the same command again"
        ))
    })?;
    let rebuilt = rebuilt.ok_or_else(|| {
        refusal("the pipeline was resumed before the rebuild could finish. Run the same command again".into())
    })?;
    publish_moves(config, &rebuilt.moves, None).await?;
    Ok(rebuilt)
}

fn list(items: &[String]) -> String {
    let named = items[..items.len().min(MAX_NAMED)].join(", ");
    match items.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
