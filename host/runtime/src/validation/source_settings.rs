//! Looks for unsafe settings of a pipeline's source, in the topics' configuration and in their latest messages.

use std::collections::HashMap;

use keylane_core::{Cause, Failure};
use keylane_formats::Format;

use crate::definition::PipelineDefinition;
use crate::kafka::{self, Observer};

const SAMPLES_PER_PARTITION: usize = 100;

/// Returns the warnings, and also logs them.
pub(super) async fn source_warnings(definition: &PipelineDefinition) -> Vec<String> {
    let source = &definition.config.source;
    let (sampled, topics) = tokio::join!(inspect_messages(definition), kafka::topic_settings(source));
    let mut warnings = Vec::new();
    for (topic, settings) in topics.iter().flatten() {
        warnings.extend(topic_warnings(topic, settings, source.decoding.format));
    }
    let failures = [sampled.err(), topics.err()].into_iter().flatten();
    warnings
        .extend(failures.map(|failure| format!("the source was not checked for unsafe settings: {failure}")));
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let decoder_warnings = definition.decoding.decoder.warnings();
    decoder_warnings.iter().map(|warning| warning.text().to_owned()).chain(warnings).collect()
}

/// Passes the latest messages to the decoder, which collects warnings about them.
async fn inspect_messages(definition: &PipelineDefinition) -> Result<(), Failure> {
    let source = definition.config.source.clone();
    let sampled =
        tokio::task::spawn_blocking(move || Observer::new(&source)?.sample(SAMPLES_PER_PARTITION)).await;
    for message in sampled.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?? {
        definition.decoding.decode(&message).await?;
        definition.decoding.decoder.inspect_message(&message);
    }
    Ok(())
}

fn topic_warnings(topic: &str, settings: &HashMap<String, String>, format: Format) -> Vec<String> {
    let setting = |name: &str| settings.get(name).map_or("", String::as_str);
    let mut warnings = Vec::new();
    if format.captures_changes()
        && setting("cleanup.policy").contains("compact")
        && setting("min.compaction.lag.ms") == "0"
    {
        warnings.push(format!(
            "the topic `{topic}` is compacted, so Kafka may remove a delete before keylane reads it, and the deleted row would stay in the target. Set \
             min.compaction.lag.ms above the pipeline's longest possible lag"
        ));
    }
    if setting("unclean.leader.election.enable") == "true" {
        warnings.push(format!(
            "the topic `{topic}` has unclean.leader.election.enable=true, so a failover can drop records. Set it to false"
        ));
    }
    warnings
}
