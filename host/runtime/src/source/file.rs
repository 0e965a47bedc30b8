//! A file of JSON Lines as a source.

use std::sync::Arc;

use async_trait::async_trait;
use keylane_core::{Failure, Offset};
use keylane_store::Registration;
use parking_lot::Mutex;

use super::untracked::UntrackedPartition;
use super::{Lines, Reader, Source};
use crate::definition::PipelineDefinition;
use crate::kafka::DeadLetters;
use crate::progress::progress_bar;

pub struct FileSource(Arc<Mutex<Lines>>);

impl FileSource {
    pub fn new(lines: Lines) -> Self {
        Self(Arc::new(Mutex::new(lines)))
    }
}

#[async_trait]
impl Source for FileSource {
    /// The file was checked when it was opened.
    async fn check(&self, _: &PipelineDefinition) -> Result<(), Failure> {
        Ok(())
    }

    async fn open(&self, definition: &PipelineDefinition, _: &Registration) -> Result<Reader, Failure> {
        let lines = Arc::clone(&self.0);
        let decoding = Arc::clone(&definition.decoding);
        let name = definition.config.name.clone();
        Ok(Box::new(move |engine| {
            let mut lines = lines.lock();
            let bar = progress_bar(&name);
            bar.set_length(lines.total_bytes);
            let partition = UntrackedPartition::new(engine);
            // Lines that were read together reach the engine together, as the messages of one Kafka fetch do.
            let mut chunk = Vec::new();
            let mut result = Ok(());
            // The lines before a wrong line still get their outcomes.
            while !engine.is_stopping()
                && let Some(message) = lines.next_message().unwrap_or_else(|error| {
                    result = Err(error);
                    None
                })
            {
                chunk.push((Offset(lines.number()), decoding.decoder.decode(message)));
                if !lines.has_buffered_line() {
                    partition.push(chunk.drain(..));
                    bar.set_position(lines.bytes_read);
                }
            }
            partition.push(chunk);
            partition.finish();
            result
        }))
    }

    async fn dead_letters(&self, definition: &PipelineDefinition) -> Result<Option<DeadLetters>, Failure> {
        if definition.config.errors.dead_letter_topic.is_some() {
            tracing::warn!(
                "with --input nothing is copied to the dead-letter topic; held records are in the store"
            );
        }
        Ok(None)
    }
}
