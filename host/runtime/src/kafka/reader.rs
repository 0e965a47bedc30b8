//! The thread that reads Kafka: it places a new group, and then runs one session after another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use keylane_config::Source;
use parking_lot::Mutex;

use super::assignment::Partition;
use super::background::Background;
use super::intake::Intake;
use super::obstacles::{Obstacles, Step};
use super::session::{Interruption, POLL_WAIT, Session};
use super::{KnownEpochs, SHORT_TIMEOUT, SavedOffsets, start};
use crate::decoding::Decoding;
use crate::queue::Queue;

/// Between two tries at placing the group, or at joining it.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What outlives a session.
pub(super) struct Shared {
    pub queue: Arc<Queue>,
    pub known_epochs: KnownEpochs,
    pub saved: SavedOffsets,
    pub obstacles: Obstacles,
    /// Partitions of deleted topics, until the records that were read from them are finished.
    pub orphans: Mutex<Vec<Partition>>,
}

/// Reads until the queue stops or, with `catching_up`, until caught up. Then it commits and leaves the group.
pub fn read(
    source: &Source,
    decoding: &Decoding,
    queue: &Arc<Queue>,
    known_epochs: KnownEpochs,
    saved: SavedOffsets,
    catching_up: Option<&ProgressBar>,
) -> anyhow::Result<()> {
    let obstacles = Obstacles::new(Arc::clone(&queue.monitor));
    let shared = Arc::new(Shared {
        queue: Arc::clone(queue),
        known_epochs,
        saved,
        obstacles,
        orphans: Mutex::default(),
    });
    let mut intake = Intake::new(decoding, queue);
    place_patiently(source, &shared)?;
    while !queue.is_stopping() {
        let mut session = Session::new(source, &shared, &mut intake, catching_up)?;
        let result = match session.run() {
            Ok(()) => Ok(()),
            Err(Interruption::Failed(error)) => Err(error),
            Err(Interruption::Reconnect) => {
                session.abandon();
                continue;
            }
            Err(Interruption::Wait(why)) => {
                session.abandon();
                shared.obstacles.set(Step::Join, Some(why));
                rest(queue);
                continue;
            }
        };
        if result.is_err() || queue.is_stopping() {
            queue.stop();
            queue.await_idle();
        }
        session.close();
        save_at_end(&shared)?;
        return result;
    }
    Ok(())
}

fn place_patiently(source: &Source, shared: &Shared) -> anyhow::Result<()> {
    while !shared.queue.is_stopping() {
        match start::place_new_group(source, &shared.saved) {
            Ok(()) => break,
            Err(failure) if failure.is_transient() => {
                shared.obstacles.set(Step::Place, Some(failure.to_string()))
            }
            Err(failure) => anyhow::bail!(failure),
        }
        rest(&shared.queue);
    }
    shared.obstacles.set(Step::Place, None);
    Ok(())
}

/// A store that is away doesn't hold up the stop, since Kafka has the offsets too.
fn save_at_end(shared: &Arc<Shared>) -> anyhow::Result<()> {
    let mut saving = Background::due();
    let shared = Arc::clone(shared);
    saving.start(move || shared.saved.save())?;
    if saving.wait(SHORT_TIMEOUT) != Some(Ok(())) {
        tracing::debug!("the last offsets were not saved in the store");
    }
    Ok(())
}

fn rest(queue: &Queue) {
    let since = Instant::now();
    while since.elapsed() < RETRY_AFTER && !queue.is_stopping() {
        std::thread::sleep(POLL_WAIT);
    }
}
