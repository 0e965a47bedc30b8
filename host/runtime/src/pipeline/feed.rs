//! Where a pipeline's messages come from.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keylane_core::Offset;

use super::{Arrival, Pipeline, Queue};
use crate::input::Lines;
use crate::kafka;
use crate::kafka::{KnownEpochs, Observer, SavedOffsets};

/// How often a wait looks whether the pipeline is stopping.
const PATIENCE: Duration = Duration::from_millis(100);

pub enum Feed {
    Kafka {
        until_caught_up: bool,
    },
    File(Lines),
    /// Records that were applied before, to be written again.
    Replay(Window),
}

/// Of messages' timestamps, with both ends.
#[derive(Clone, Copy)]
pub struct Window {
    pub from: Timestamp,
    pub to: Option<Timestamp>,
    pub dry_run: bool,
}

impl Feed {
    pub fn is_endless(&self) -> bool {
        matches!(self, Self::Kafka { until_caught_up: false })
    }

    pub(super) fn window(&self) -> Option<Window> {
        if let Self::Replay(window) = self { Some(*window) } else { None }
    }

    /// Blocks until there is no more to read, or the queue stops.
    pub(super) fn read(
        self,
        pipeline: &Pipeline,
        queue: &Arc<Queue>,
        known_epochs: KnownEpochs,
        saved: SavedOffsets,
    ) -> anyhow::Result<()> {
        let Pipeline { config, decoding, .. } = pipeline;
        let bar = (!self.is_endless()).then(|| crate::progress::progress_bar(&config.name));
        let (Some(bar), Self::File(_) | Self::Replay(_)) = (&bar, &self) else {
            return kafka::read(&config.source, decoding, queue, known_epochs, saved, bar.as_ref());
        };
        // Nothing is committed, so all messages can count as one partition's.
        let assignment_id = queue.assign(Offset(0));
        let push = |offset, records| {
            while !queue.is_stopping() && !queue.await_room(PATIENCE) {}
            queue.push([Arrival { assignment_id, offset, records }]);
            !queue.is_stopping()
        };
        match self {
            Self::Kafka { .. } => {}
            Self::File(mut lines) => {
                bar.set_length(lines.bytes_in_all);
                while let Some(message) = lines.next_message()?
                    && push(message.offset, decoding.decoder.decode(message))
                {
                    bar.set_position(lines.bytes_read);
                }
            }
            // Timestamps needn't rise with offsets, so the scan goes on past the window's end.
            Self::Replay(Window { from, to, .. }) => {
                let window = from.as_millisecond()..=to.map_or(i64::MAX, Timestamp::as_millisecond);
                Observer::new(&config.source)?.scan(Some(from), bar, |message| match message.timestamp {
                    Some(time) if window.contains(&time) => {
                        Ok(push(message.offset, decoding.decode_blocking(&message)?))
                    }
                    _ => Ok(!queue.is_stopping()),
                })?;
            }
        }
        while !queue.is_stopping() && !queue.await_read_out(PATIENCE) {}
        Ok(())
    }
}
