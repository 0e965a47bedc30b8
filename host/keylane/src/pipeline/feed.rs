//! Where a pipeline's messages come from.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::Offset;

use super::{Arrival, Pipeline, Queue};
use crate::input::Lines;
use crate::kafka::Lineage;
use crate::{console, kafka};

/// How often a wait looks whether the pipeline is stopping.
const PATIENCE: Duration = Duration::from_millis(100);

pub enum Feed {
    Kafka { until_caught_up: bool },
    File(Lines),
}

impl Feed {
    /// Blocks until there is no more to read, or the queue stops.
    pub(super) fn read(
        self,
        pipeline: &Pipeline,
        queue: &Arc<Queue>,
        lineage: Lineage,
    ) -> anyhow::Result<()> {
        let Pipeline { config, decoding, .. } = pipeline;
        let mut lines = match self {
            Self::Kafka { until_caught_up } => {
                let bar = until_caught_up.then(|| console::progress_bar(&config.name));
                return kafka::read(&config.source, decoding, queue, lineage, bar.as_ref());
            }
            Self::File(lines) => lines,
        };
        let (bar, generation) = (console::progress_bar(&config.name), queue.assign(Offset(0)));
        bar.set_length(lines.bytes_in_all);
        while !queue.is_stopping() {
            if queue.await_room(PATIENCE) {
                let Some(message) = lines.next()? else { break };
                queue.push([Arrival {
                    generation,
                    offset: message.offset,
                    records: decoding.decoder.decode(message),
                }]);
                bar.set_position(lines.bytes_read);
            }
        }
        while !queue.is_stopping() && !queue.await_read_out(PATIENCE) {}
        Ok(())
    }
}
