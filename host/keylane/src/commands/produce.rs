//! `keylane produce`.

use std::path::Path;

use anyhow::{Context, bail};
use keylane_core::record::Body;
use serde_json::json;

use crate::config::Part;
use crate::input::Lines;
use crate::kafka::Producer;
use crate::pipeline::Pipeline;
use crate::{Refusal, console};

pub async fn run(path: &Path, file: &Path, topic: Option<String>, json: bool) -> anyhow::Result<()> {
    let pipeline = Pipeline::load(path, &[Part::Kafka, Part::Plugin]).await?;
    let topic = match (topic, pipeline.config.source.topics.as_slice()) {
        (None, [only]) => only.clone(),
        (Some(topic), topics) if topics.contains(&topic) => topic,
        (_, topics) => {
            bail!(Refusal(format!("choose one of the pipeline's topics with --topic: {}", topics.join(", "))))
        }
    };
    // A bad line is found before anything is sent, unless the input is a pipe and can be read only once.
    if file.is_file() {
        for_each_line(&pipeline, file, |_, _| Ok(()))
            .map_err(|error| Refusal(format!("{error:#}; nothing was sent")))?;
    }
    let producer = Producer::new(&pipeline.config.source)?;
    let sent = for_each_line(&pipeline, file, |key, value| producer.send(&topic, key, value));
    let sent = producer.flush().and(sent)?;
    match json {
        true => console::print(json!({ "topic": topic, "produced": sent }))?,
        false => console::print(format!("{topic}: {sent} records sent"))?,
    }
    Ok(())
}

/// Calls `send` with each line's key and value, and returns how many there were.
pub(super) fn for_each_line(
    pipeline: &Pipeline,
    file: &Path,
    mut send: impl FnMut(&[u8], &[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<u64> {
    let (mut lines, mut count) = (Lines::open(file, pipeline.plugin.contract())?, 0);
    while let Some(message) = lines.next()? {
        let (number, value) = (message.offset.0, message.value.clone().unwrap_or_default());
        let sent = match pipeline.decoder.decode(message).into_iter().next().map(|record| record.body) {
            Some(Body::Valid { key, .. }) => send(key.to_string().as_bytes(), &value),
            Some(Body::Invalid { error, .. }) => Err(anyhow::Error::msg(error)),
            Some(Body::Ignored | Body::Unread { .. }) | None => continue,
        };
        sent.with_context(|| format!("{}:{number}", file.display()))?;
        count += 1;
    }
    Ok(count)
}
