//! A time window of the topics as a source. Its records were applied before, and are written again.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use keylane_core::{Contract, Failure};
use keylane_store::Registration;

use super::untracked::UntrackedPartition;
use super::{Reader, Source};
use crate::definition::PipelineDefinition;
use crate::delivery::{Delivery, Replay};
use crate::kafka::{DeadLetters, Observer};
use crate::progress::progress_bar;

/// The window is one of message timestamps, and includes both ends.
#[derive(Clone, Copy)]
pub struct ReplaySource {
    pub from: Timestamp,
    pub to: Option<Timestamp>,
    pub dry_run: bool,
}

#[async_trait]
impl Source for ReplaySource {
    fn delivery(&self, _: &Contract) -> Arc<dyn Delivery> {
        Arc::new(Replay::new(self.dry_run))
    }

    async fn check(&self, definition: &PipelineDefinition) -> Result<(), Failure> {
        definition.check_topics().await
    }

    async fn open(&self, definition: &PipelineDefinition, _: &Registration) -> Result<Reader, Failure> {
        let Self { from, to, .. } = *self;
        let window = from.as_millisecond()..=to.map_or(i64::MAX, Timestamp::as_millisecond);
        let settings = definition.config.source.clone();
        let decoding = Arc::clone(&definition.decoding);
        let name = definition.config.name.clone();
        Ok(Box::new(move |engine| {
            let bar = progress_bar(&name);
            let partition = UntrackedPartition::new(engine);
            // Timestamps don't always rise with offsets, so the scan goes on past the end of the window.
            Observer::new(&settings)?.scan(Some(from), &bar, |message| {
                if message.timestamp.is_some_and(|timestamp| window.contains(&timestamp)) {
                    partition.push([(message.offset, decoding.decode_blocking(&message)?)]);
                }
                Ok(!engine.is_stopping())
            })?;
            partition.finish();
            Ok(())
        }))
    }

    /// A replay holds no record.
    async fn dead_letters(&self, _: &PipelineDefinition) -> Result<Option<DeadLetters>, Failure> {
        Ok(None)
    }
}
