//! Sources: where a pipeline's messages come from.
//!
//! | source | reads | commits offsets |
//! | --- | --- | --- |
//! | [`KafkaSource`] | the topics, as a member of the consumer group | yes |
//! | [`FileSource`] | a file of JSON Lines, for `run --input` | no |
//! | [`ReplaySource`] | a time window of the topics, outside the group, for `replay` | no |

mod file;
mod kafka;
mod lines;
mod replay;
mod sample;
mod untracked;

use std::sync::Arc;

use async_trait::async_trait;
use keylane_core::guard::Positions;
use keylane_core::{Contract, Failure, Log, Offset};
use keylane_store::{Access, Registration};

pub use self::file::FileSource;
pub use self::kafka::KafkaSource;
pub use self::lines::Lines;
pub use self::replay::ReplaySource;
pub use self::sample::{LineForm, Sample, bytes_of};
use crate::definition::PipelineDefinition;
use crate::delivery::{self, Delivery};
use crate::engine::SharedEngine;
use crate::kafka::DeadLetters;

/// Pushes messages into the engine. It blocks, so it runs on a thread of its own. It returns when the engine stops,
/// or when there is no more to read and every record has its outcome.
pub type Reader = Box<dyn FnOnce(&Arc<SharedEngine>) -> anyhow::Result<()> + Send>;

#[async_trait]
pub trait Source: Send + Sync {
    /// Whether it reads until it is stopped. Only a pipeline with such a source can be restarted.
    fn is_endless(&self) -> bool {
        false
    }

    /// Whether its reader ends the state `starting`, once it knows if there is anything to wait for.
    fn reports_its_start(&self) -> bool {
        false
    }

    /// Whether it reads from the group's offsets, and so starts again when an operator resets them.
    fn follows_resets(&self) -> bool {
        false
    }

    /// How its records reach the plugin.
    fn delivery(&self, contract: &Contract) -> Arc<dyn Delivery> {
        delivery::for_effect(contract.effect)
    }

    /// Checks that it can be read. This writes nothing.
    async fn check(&self, definition: &PipelineDefinition) -> Result<(), Failure>;

    /// Prepares one run. After a transient failure, this is called again.
    async fn open(
        &self,
        definition: &PipelineDefinition,
        registration: &Registration,
    ) -> Result<Reader, Failure>;

    /// For a run that has reached the source's end: where a later run would continue in each of `logs`. It leaves out
    /// those that no run will read.
    ///
    /// By default Kafka is not asked, so any record may come again if the pipeline has read its partition from Kafka.
    async fn positions(
        &self,
        definition: &PipelineDefinition,
        logs: &[Arc<Log>],
    ) -> Result<Positions, Failure> {
        let read = definition.connection(Access::Inspect)?.offsets().logs(&definition.config.name).await?;
        Ok(logs.iter().filter(|log| read.contains(log)).map(|log| (log.id, Offset(0))).collect())
    }

    /// Where held records are copied, if anywhere. A reload asks again.
    async fn dead_letters(&self, definition: &PipelineDefinition) -> Result<Option<DeadLetters>, Failure>;
}
