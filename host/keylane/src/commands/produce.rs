//! `keylane produce`.

use std::path::Path;

use anyhow::{Context, bail};
use keylane_config::{Part, StartupError, Topics};
use keylane_core::Record;
use keylane_core::record::Body;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::kafka::Producer;
use keylane_runtime::source::Lines;
use serde_json::json;

use crate::console;

pub async fn run(path: &Path, file: &Path, topic: Option<String>, json: bool) -> anyhow::Result<()> {
    let pipeline = PipelineDefinition::load(path, &[Part::Kafka, Part::Plugin]).await?;
    let topic = match (topic, &pipeline.config.source.topics) {
        (None, Topics::Named(names)) if let [only] = &names[..] => only.clone(),
        (Some(topic), topics) if topics.include(&topic) => topic,
        (_, topics) => bail!(StartupError::Usage(format!(
            "use --topic to choose one of the topics that the pipeline reads: {topics}"
        ))),
    };
    // Every line of a file is checked before anything is sent. A pipe can be read only once, so it is not checked first.
    if file.is_file() {
        for_each_line(&pipeline, file, |_, _| Ok(()))
            .map_err(|error| StartupError::Usage(format!("{error:#}; nothing was sent")))?;
    }
    let producer = Producer::new(&pipeline.config.source)?;
    let sent = for_each_line(&pipeline, file, |key, value| producer.send(&topic, key, value));
    let sent = producer.flush().and(sent)?;
    match json {
        true => console::print(json!({ "topic": topic, "produced": sent }))?,
        false => console::print(format!("{topic}: {} sent", console::count(sent, "record")))?,
    }
    Ok(())
}

/// Calls `send` with each line's key and value, and returns the number of lines.
pub(super) fn for_each_line(
    pipeline: &PipelineDefinition,
    file: &Path,
    mut send: impl FnMut(&[u8], &[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<u64> {
    let mut lines = Lines::open(file, pipeline.plugin.contract())?;
    let mut count = 0;
    while let Some(message) = lines.next_message()? {
        let line_number = message.offset.0;
        let value = message.value.clone().unwrap_or_default();
        let records = pipeline.decoding.decoder.decode(message);
        let sent = kafka_key(&records).and_then(|key| send(key.as_bytes(), &value));
        sent.with_context(|| format!("{}:{line_number}", file.display()))?;
        count += 1;
    }
    Ok(count)
}

/// A message of a change stream may change several keys. Its Kafka key is therefore the source table's name, which
/// sends all of that table's messages to one partition.
fn kafka_key(records: &[Record]) -> anyhow::Result<String> {
    let mut key = String::new();
    for Record { body, context, .. } in records {
        match (body, context.as_ref().and_then(|context| context.source.as_ref())) {
            (Body::Invalid { error, .. }, _) => bail!("{error}"),
            (_, Some(source)) => key.clone_from(&source.table),
            (Body::Valid { key: record_key, .. }, None) => key = record_key.to_string(),
            (Body::Ignored | Body::Placeholder { .. }, None) => {}
        }
    }
    Ok(key)
}
