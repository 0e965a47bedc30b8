//! Looks for unsafe settings of a pipeline's source: in its topics' settings, and in their last messages.

use std::collections::HashMap;

use keylane_core::{Cause, Failure};
use keylane_formats::Format;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::kafka::{self, Observer};

/// Of each partition.
const SAMPLED_MESSAGES: usize = 100;

/// Each is logged too.
pub async fn source_warnings(pipeline: &PipelineDefinition) -> Vec<String> {
    let source = &pipeline.config.source;
    let (sampled, topics) = tokio::join!(inspect_messages(pipeline), kafka::topic_settings(source));
    let mut warnings = Vec::new();
    for (topic, settings) in topics.iter().flatten() {
        warnings.extend(topic_warnings(topic, settings, source.decoding.format));
    }
    let failures = [sampled.err(), topics.err()].into_iter().flatten();
    warnings
        .extend(failures.map(|failure| format!("the source was not checked for unsafe settings: {failure}")));
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let raised = pipeline.decoding.decoder.warnings();
    raised.iter().map(|warning| warning.text().to_owned()).chain(warnings).collect()
}

/// The decoder warns of what it meets in them.
async fn inspect_messages(pipeline: &PipelineDefinition) -> Result<(), Failure> {
    let source = pipeline.config.source.clone();
    let sampled = tokio::task::spawn_blocking(move || Observer::new(&source)?.sample(SAMPLED_MESSAGES)).await;
    for message in sampled.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?? {
        pipeline.decoding.decode(&message).await?;
        pipeline.decoding.decoder.inspect_message(&message);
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
            "the topic `{topic}` is compacted, so a delete may be gone before it is read, and its row would stay. Set \
             min.compaction.lag.ms above the longest that the pipeline may lag"
        ));
    }
    if setting("unclean.leader.election.enable") == "true" {
        warnings.push(format!(
            "the topic `{topic}` has unclean.leader.election.enable=true, so a failover can drop records. Set it to false"
        ));
    }
    warnings
}
