//! The thread that reads Kafka as a member of the consumer group. [`read`] commits the start of a new group,
//! and then runs one `session` after another. A session polls a `member` of the group. The member's
//! `assignment` keeps each partition paused until a `lookup` has found its start.

mod assignment;
mod background;
mod cursor;
mod decode_buffer;
mod fetch_progress;
mod housekeeping;
mod inspection;
mod lookup;
mod member;
mod new_group;
mod out_of_range;
mod saved_offsets;
mod session;
mod shared;
mod topic_ids;
mod wait_reasons;

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use keylane_config::Source;
use parking_lot::Mutex;

use self::background::Background;
use self::decode_buffer::DecodeBuffer;
pub use self::saved_offsets::SavedOffsets;
use self::session::{Interruption, POLL_WAIT, Session};
use self::shared::Shared;
use self::wait_reasons::{Step, WaitReasons};
use super::client::SHORT_TIMEOUT;
use super::client::commit_epoch::KnownEpochs;
use crate::decoding::Decoding;
use crate::engine::SharedEngine;

/// The delay between two attempts to commit a new group's start, or to join the group.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Reads until the engine stops or, with `catching_up`, until caught up. Then it commits and leaves the group.
pub fn read(
    source: &Source,
    decoding: &Decoding,
    engine: &Arc<SharedEngine>,
    known_epochs: KnownEpochs,
    saved: SavedOffsets,
    catching_up: Option<&ProgressBar>,
) -> anyhow::Result<()> {
    let wait_reasons = WaitReasons::new(Arc::clone(&engine.monitor));
    let shared = Arc::new(Shared {
        engine: Arc::clone(engine),
        known_epochs,
        saved,
        wait_reasons,
        deleted_partitions: Mutex::default(),
    });
    let mut decode_buffer = DecodeBuffer::new(decoding, engine);
    commit_start_with_retries(source, &shared)?;
    while !engine.is_stopping() {
        let mut session = Session::new(source, &shared, &mut decode_buffer, catching_up)?;
        let result = match session.run() {
            Ok(()) => Ok(()),
            Err(Interruption::Failed(error)) => Err(error),
            Err(Interruption::Reconnect) => {
                session.abandon();
                continue;
            }
            Err(Interruption::Wait(reason)) => {
                session.abandon();
                shared.wait_reasons.set(Step::Join, Some(reason));
                back_off(engine);
                continue;
            }
        };
        if result.is_err() || engine.is_stopping() {
            engine.stop();
            engine.await_idle();
        }
        session.close();
        save_at_end(&shared)?;
        return result;
    }
    Ok(())
}

fn commit_start_with_retries(source: &Source, shared: &Shared) -> anyhow::Result<()> {
    while !shared.engine.is_stopping() {
        match new_group::commit_start(source, &shared.saved) {
            Ok(()) => break,
            Err(failure) if failure.is_transient() => {
                shared.wait_reasons.set(Step::CommitStart, Some(failure.to_string()))
            }
            Err(failure) => anyhow::bail!(failure),
        }
        back_off(&shared.engine);
    }
    shared.wait_reasons.set(Step::CommitStart, None);
    Ok(())
}

/// An unavailable store doesn't delay the stop, because Kafka has the offsets too.
fn save_at_end(shared: &Arc<Shared>) -> anyhow::Result<()> {
    let mut saving = Background::due();
    let shared = Arc::clone(shared);
    saving.start(move || shared.saved.save())?;
    if saving.wait(SHORT_TIMEOUT) != Some(Ok(())) {
        tracing::debug!("the last offsets were not saved in the store");
    }
    Ok(())
}

fn back_off(engine: &SharedEngine) {
    let since = Instant::now();
    while since.elapsed() < RETRY_AFTER && !engine.is_stopping() {
        std::thread::sleep(POLL_WAIT);
    }
}
