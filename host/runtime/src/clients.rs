//! Reaches the store and the Kafka cluster that a pipeline's file names.

use keylane_config::Config;
use keylane_core::{Cause, Failure};
use keylane_store::{Access, Connection};

use crate::kafka::Observer;

pub(crate) fn connect(config: &Config, access: Access) -> Result<Connection, Failure> {
    config.connection(access).map_err(|error| Failure::new(Cause::InvalidConfig, error.to_string()))
}

/// Kafka's client blocks, so `question` runs on another thread.
pub(crate) async fn ask_kafka<T: Send + 'static>(
    config: &Config,
    question: impl FnOnce(&Observer) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let source = config.source.clone();
    let answer = tokio::task::spawn_blocking(move || question(&Observer::new(&source)?)).await;
    answer.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?
}
