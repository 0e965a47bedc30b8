//! `keylane produce`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use keylane_config::{Part, StartupError, Topics};
use keylane_core::record::Body;
use keylane_core::{Message, Record};
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::kafka::Producer;
use keylane_runtime::source::{LineForm, Lines, Sample};
use serde_json::json;

use crate::console;

/// A line's message, and where the line says to send it.
pub(super) struct Outgoing {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub message: Message,
}

pub async fn run(
    path: &Path,
    file: &Path,
    topic: Option<String>,
    form: LineForm,
    json: bool,
) -> anyhow::Result<()> {
    let pipeline = PipelineDefinition::load(path, &[Part::Kafka, Part::Plugin]).await?;
    let topics = &pipeline.config.source.topics;
    ensure!(
        topic.as_ref().is_none_or(|topic| topics.include(topic)),
        StartupError::Usage(choose_one_of(topics))
    );
    let topic_of = |named: Option<String>| destination(topics, topic.clone().or(named));
    let open = || Lines::open_as(file, form, pipeline.plugin.contract());
    let nothing_sent = |error: anyhow::Error| StartupError::Usage(format!("{error:#}; nothing was sent"));

    // Every line of a file is checked before anything is sent. A pipe can be read only once, so it is not checked first.
    let mut lines = open()?;
    if file.is_file() {
        for_each_line(&pipeline, lines, |outgoing| topic_of(outgoing.topic).map(drop))
            .await
            .map_err(nothing_sent)?;
        lines = open()?.without_hints();
    }
    let producer = Producer::new(&pipeline.config.source)?;
    let mut counts = BTreeMap::<String, u64>::new();
    let mut lacks_topic = false;
    let sent = for_each_line(&pipeline, lines, |Outgoing { topic, partition, message }| {
        let topic = topic_of(topic).inspect_err(|_| lacks_topic = true)?;
        producer.send_message(&topic, partition, &message)?;
        *counts.entry(topic).or_default() += 1;
        Ok(())
    })
    .await;
    match producer.flush().and(sent) {
        // Leaving out --topic is a wrong command. Any other error in a pipe is a failure, whichever line has it.
        Err(error) if lacks_topic && counts.is_empty() => bail!(nothing_sent(error)),
        Err(error) => return Err(error),
        Ok(0) => counts.extend([(topic_of(None).map_err(nothing_sent)?, 0)]),
        Ok(_) => {}
    }
    for (topic, sent) in counts {
        match json {
            true => console::print(json!({ "topic": topic, "produced": sent }))?,
            false => console::print(format!("{topic}: {} sent", console::count(sent, "record")))?,
        }
    }
    Ok(())
}

fn destination(topics: &Topics, named: Option<String>) -> anyhow::Result<String> {
    match (named, topics) {
        (None, Topics::Named(names)) if let [only] = &names[..] => Ok(only.clone()),
        (Some(topic), _) if topics.include(&topic) => Ok(topic),
        _ => bail!(choose_one_of(topics)),
    }
}

fn choose_one_of(topics: &Topics) -> String {
    format!("use --topic to choose one of the topics that the pipeline reads: {topics}")
}

/// Calls `send` with each line's message, and returns the number of lines.
pub(super) async fn for_each_line(
    pipeline: &PipelineDefinition,
    mut lines: Lines,
    mut send: impl FnMut(Outgoing) -> anyhow::Result<()>,
) -> anyhow::Result<u64> {
    let mut count = 0;
    while let Some(sample) = lines.next_sample()? {
        let Sample { topic, partition, timestamp, key, .. } = sample.clone();
        // Kafka assigns the offset.
        let message = Arc::new(lines.complete(Sample { offset: None, ..sample })?);
        let records = pipeline.decoding.decode(&message).await?;
        let sent = kafka_key(&records).and_then(|contract_key| {
            let key = key.unwrap_or_else(|| Some(contract_key.into()));
            send(Outgoing {
                topic,
                partition,
                message: Message { key, timestamp, ..Message::clone(&message) },
            })
        });
        sent.with_context(|| lines.place())?;
        count += 1;
    }
    Ok(count)
}

/// The Kafka key for a line that gives none. A message of a change stream may change several keys. Its Kafka key is
/// therefore the source table's name, which sends all of that table's messages to one partition.
fn kafka_key(records: &[Record]) -> anyhow::Result<String> {
    let mut key = String::new();
    for Record { body, context, .. } in records {
        let source = context.as_ref().and_then(|context| context.source.as_ref());
        match (body, source.filter(|source| !source.table.is_empty())) {
            (Body::Invalid { error, .. }, _) => bail!("{error}"),
            (_, Some(source)) => key.clone_from(&source.table),
            (Body::Valid { key: record_key, .. }, None) => key = record_key.to_string(),
            (Body::Ignored | Body::Placeholder { .. }, None) => {}
        }
    }
    Ok(key)
}
