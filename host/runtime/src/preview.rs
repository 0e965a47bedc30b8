//! What records would become, for `run --dry-run`. Nothing here opens the store, joins the group or calls the plugin.

use std::collections::HashMap;
use std::sync::Arc;

use keylane_core::record::{Body, Payload};
use keylane_core::{Failure, Message, Record};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::clients::ask_kafka;
use crate::definition::PipelineDefinition;

/// One record after the filter and the steps. A record that would be held or ignored shows no value, since a step that
/// masks a field may not have run.
#[derive(Serialize)]
pub struct Preview {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// `upsert`, `delete`, `ignored` or `held`.
    pub outcome: &'static str,
    pub key: Option<String>,
    pub version: Option<Vec<String>>,
    /// The topic that the plugin would see, if a step has changed it.
    pub routed_topic: Option<String>,
    pub source_table: Option<String>,
    pub value: Option<Box<RawValue>>,
    pub before: Option<Box<RawValue>>,
    pub error: Option<String>,
}

impl Preview {
    pub fn of(record: &Record) -> Self {
        let message = &record.message;
        let context = record.context.as_deref();
        let mut preview = Self {
            topic: message.log.topic.clone(),
            partition: message.log.partition,
            offset: message.offset.0,
            outcome: "ignored",
            key: None,
            version: None,
            routed_topic: Some(record.topic().to_owned()).filter(|topic| *topic != message.log.topic),
            source_table: context
                .and_then(|context| Some(context.source.as_ref()?.table.clone()))
                .filter(|table| !table.is_empty()),
            value: None,
            before: None,
            error: None,
        };
        match &record.body {
            Body::Invalid { key, error } => {
                preview.outcome = "held";
                preview.key = key.as_ref().map(ToString::to_string);
                preview.error = Some(error.clone());
            }
            Body::Valid { key, change, .. } if !record.filtered => {
                preview.key = Some(key.to_string());
                preview.version = change.version().map(|version| version.parts());
                preview.error = record.invalid_reason().map(str::to_owned);
                if preview.error.is_some() {
                    return Self { outcome: "held", ..preview };
                }
                preview.outcome = change.operation().name();
                preview.before = context.and_then(|context| on_one_line(context.before.as_ref()?));
                preview.value = record.payload().and_then(|payload| match payload {
                    Payload::Json(text) => on_one_line(text),
                    Payload::Raw(bytes) => {
                        serde_json::value::to_raw_value(&String::from_utf8_lossy(bytes)).ok()
                    }
                });
            }
            Body::Valid { .. } | Body::Ignored | Body::Placeholder { .. } => {}
        }
        preview
    }
}

/// Keeps the text, so that numbers stay exact. JSON has a line break only between its tokens.
fn on_one_line(json: &[u8]) -> Option<Box<RawValue>> {
    RawValue::from_string(String::from_utf8_lossy(json).replace(['\n', '\r'], " ")).ok()
}

/// Up to `limit` of the topics' latest messages, spread over their partitions, in the order of their offsets.
pub async fn latest_messages(
    definition: &PipelineDefinition,
    limit: usize,
) -> Result<Vec<Arc<Message>>, Failure> {
    definition.check_topics().await?;
    // The last offset of a partition may be a transaction's marker.
    let sampled = ask_kafka(&definition.config, move |observer| observer.sample(2 * limit)).await?;
    let mut newer = HashMap::new();
    let mut ranked = Vec::new();
    for message in sampled.into_iter().rev() {
        let rank = newer.entry(message.log.id).and_modify(|count| *count += 1).or_insert(0_usize);
        ranked.push((*rank, message));
    }
    ranked.sort_by(|(a_rank, a), (b_rank, b)| {
        (a_rank, a.log.partition, &a.log.topic).cmp(&(b_rank, b.log.partition, &b.log.topic))
    });
    let mut messages: Vec<_> = ranked.into_iter().take(limit).map(|(_, message)| message).collect();
    messages.sort_by(|a, b| {
        (&a.log.topic, a.log.partition, a.offset).cmp(&(&b.log.topic, b.log.partition, b.offset))
    });
    Ok(messages)
}
