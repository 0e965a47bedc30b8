//! The state that outlives a session.

use std::sync::Arc;

use parking_lot::Mutex;

use super::assignment::Partition;
use super::saved_offsets::SavedOffsets;
use super::wait_reasons::WaitReasons;
use crate::engine::SharedEngine;
use crate::kafka::client::commit_epoch::KnownEpochs;

pub(super) struct Shared {
    pub engine: Arc<SharedEngine>,
    pub known_epochs: KnownEpochs,
    pub saved: SavedOffsets,
    pub wait_reasons: WaitReasons,
    /// Partitions of deleted topics, until the records that were read from them are finished.
    pub deleted_partitions: Mutex<Vec<Partition>>,
}
