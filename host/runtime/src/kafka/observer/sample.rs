//! The topics' latest messages and settings, which `validate` checks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_config::Source;
use keylane_core::{Cause, Failure, Log, Message};
use rdkafka::admin::{AdminClient, AdminOptions, OwnedResourceSpecifier, ResourceSpecifier};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Message as _, Offset, TopicPartitionList};

use super::Observer;
use crate::kafka::client::diagnosis::Diagnosis;
use crate::kafka::client::message::copy;
use crate::kafka::client::settings::client_config;
use crate::kafka::client::{REQUEST_TIMEOUT, topics};

const MAX_PARTITIONS: usize = 64;
const MAX_BYTES: usize = 16 << 20;
const MAX_TIME: Duration = Duration::from_secs(5);

impl Observer {
    /// The messages at the last `each` offsets of some partitions, spread over the topics. When it reaches a
    /// limit of size or time, it returns the messages read so far.
    pub fn sample(&self, each: usize) -> Result<Vec<Arc<Message>>, Failure> {
        self.sample_within(each, MAX_TIME)
    }

    /// Like [`sample`](Self::sample), with another limit of time.
    pub fn sample_within(&self, each: usize, max_time: Duration) -> Result<Vec<Arc<Message>>, Failure> {
        let metadata = self.metadata()?;
        let mut all_offsets =
            self.all_offsets(&metadata.partitions_with_leaders(), &TopicPartitionList::new())?;
        all_offsets.retain(|offsets| offsets.first < offsets.end);
        all_offsets.sort_by_key(|offsets| offsets.partition);
        all_offsets.truncate(MAX_PARTITIONS);

        let request_failure = |error| self.request_failure("the latest messages", &error);
        let mut starts = TopicPartitionList::new();
        let mut logs = HashMap::new();
        for offsets in &all_offsets {
            let Some(topic) = metadata.topics.get(&offsets.topic) else { continue };
            let start = offsets.end.saturating_sub_unsigned(each as u64).max(offsets.first);
            starts
                .add_partition_offset(&offsets.topic, offsets.partition, Offset::Offset(start))
                .map_err(request_failure)?;
            let log = Log::new(&offsets.topic, topic.id.0, offsets.partition);
            logs.insert((offsets.topic.clone(), offsets.partition), (log, offsets.end));
        }
        self.client.assign(&starts).map_err(request_failure)?;

        let started = Instant::now();
        let mut messages = Vec::new();
        let mut bytes = 0;
        while !logs.is_empty() && bytes < MAX_BYTES && started.elapsed() < max_time {
            match self.client.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    let name = (message.topic().to_owned(), message.partition());
                    let Some((log, end)) = logs.get(&name) else { continue };
                    let copied = copy(&message, log);
                    bytes += copied.size();
                    messages.push(copied);
                    if message.offset() + 1 >= *end {
                        logs.remove(&name);
                    }
                }
                // A partition may end in transaction markers, which are never delivered.
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    let positions = self.client.position().unwrap_or_default();
                    logs.retain(|(topic, partition), (_, end)| {
                        topics::offset_of(&positions, topic, *partition).is_none_or(|at| at < *end)
                    });
                }
                Some(Err(_)) | None => {}
            }
        }
        self.client.unassign().map_err(request_failure)?;
        Ok(messages)
    }
}

/// The settings of each of the pipeline's topics. A topic whose settings Kafka doesn't show is left out.
pub async fn topic_settings(source: &Source) -> Result<Vec<(String, HashMap<String, String>)>, Failure> {
    let observed = source.clone();
    let metadata = tokio::task::spawn_blocking(move || Observer::new(&observed)?.metadata()).await;
    let metadata = metadata.map_err(|error| Failure::new(Cause::Internal, error.to_string()))??;
    if metadata.topics.is_empty() {
        return Ok(Vec::new());
    }
    let admin: AdminClient<Diagnosis> = client_config(source, &[])
        .create_with_context(Diagnosis::default())
        .map_err(|error| Failure::new(Cause::InvalidConfig, format!("`source.kafka`: {error}")))?;
    let asked: Vec<_> = metadata.topics.keys().map(|topic| ResourceSpecifier::Topic(topic)).collect();
    let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
    let answers = admin.describe_configs(&asked, &options).await.unwrap_or_default();
    let mut all = Vec::new();
    for answer in answers.into_iter().flatten().filter(|answer| !answer.entries.is_empty()) {
        if let OwnedResourceSpecifier::Topic(topic) = answer.specifier {
            let settings = answer.entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?)));
            all.push((topic, settings.collect()));
        }
    }
    Ok(all)
}
