//! A separate topic for each test, and the consumer group of the same name.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedHeaders, Header, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::{TIMEOUT, block_on, service, unique_name, until};

/// A message to send.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// With -1, Java's partitioner chooses.
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, String)>,
    pub timestamp: Option<i64>,
}

impl Event {
    pub fn new(value: impl ToString) -> Self {
        Self { value: Some(value.to_string().into_bytes()), ..Self::default() }
    }

    pub fn tombstone(key: impl ToString) -> Self {
        Self::default().key(key)
    }

    pub fn key(self, key: impl ToString) -> Self {
        Self { key: Some(key.to_string().into_bytes()), ..self }
    }

    pub fn on(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }
}

pub struct Topic {
    pub name: String,
    brokers: String,
    /// The number of partitions, and a producer that knows all of them.
    shape: RwLock<(i32, BaseProducer)>,
    /// A client that has the group's id and never joins the group.
    observer: BaseConsumer,
    other_groups: Mutex<HashMap<String, BaseConsumer>>,
}

fn config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers);
    config
}

fn producer(brokers: &str, settings: &[(&str, &str)]) -> BaseProducer {
    let mut config = config(brokers);
    config.set("enable.idempotence", "true").set("partitioner", "murmur2_random");
    // A refresh of the producer's metadata would otherwise bring back a topic that the test has deleted.
    config.set("allow.auto.create.topics", "false");
    config.extend(settings.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
    config.create().unwrap()
}

fn observer(brokers: &str, group: &str) -> BaseConsumer {
    config(brokers).set("group.id", group).set("enable.auto.commit", "false").create().unwrap()
}

fn admin(brokers: &str) -> AdminClient<DefaultClientContext> {
    config(brokers).create().unwrap()
}

fn create(brokers: &str, new: &NewTopic<'_>) {
    until("the topic is created", || {
        match block_on(admin(brokers).create_topics([new], &AdminOptions::new())) {
            Ok(mut results) => {
                results.remove(0).unwrap();
                true
            }
            // The broker that was asked is down.
            Err(_) => false,
        }
    });
}

impl Topic {
    pub fn new(partitions: i32) -> Self {
        Self::with_settings(partitions, &[])
    }

    pub fn with_settings(partitions: i32, settings: &[(&str, &str)]) -> Self {
        Self::named(unique_name(), partitions, settings)
    }

    /// The topic has no retention, unless `settings` give it one. Every five minutes, a broker would otherwise delete
    /// the messages that a test has given old timestamps.
    pub fn named(name: String, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let mut config = HashMap::from([("retention.ms", "-1")]);
        config.extend(settings.iter().copied());
        let new = NewTopic {
            config: config.into_iter().collect(),
            ..NewTopic::new(&name, partitions, TopicReplication::Fixed(1))
        };
        Self::create(service("KAFKA_BROKERS"), &new)
    }

    /// A topic on another cluster. `replicas` lists each partition's brokers, with its leader first.
    pub fn replicated(brokers: &str, replicas: &[&[i32]], settings: &[(&str, &str)]) -> Self {
        let name = unique_name();
        let new = NewTopic::new(&name, replicas.len() as i32, TopicReplication::Variable(replicas));
        Self::create(brokers.to_owned(), &NewTopic { config: settings.to_vec(), ..new })
    }

    fn create(brokers: String, new: &NewTopic<'_>) -> Self {
        create(&brokers, new);
        let topic = Self {
            name: new.name.to_owned(),
            shape: (new.num_partitions, producer(&brokers, &[])).into(),
            observer: observer(&brokers, new.name),
            other_groups: Mutex::default(),
            brokers,
        };
        topic.await_leaders();
        topic
    }

    /// Deletes the topic, and creates an empty one of the same name.
    pub fn recreate(&mut self, partitions: i32) {
        self.recreate_with(partitions, TopicReplication::Fixed(1));
    }

    pub fn recreate_on(&mut self, replicas: &[&[i32]]) {
        self.recreate_with(replicas.len() as i32, TopicReplication::Variable(replicas));
    }

    fn recreate_with(&mut self, partitions: i32, replication: TopicReplication<'_>) {
        self.delete();
        create(&self.brokers, &NewTopic::new(&self.name, partitions, replication));
        // The old clients would keep the old topic's leader epochs.
        self.shape = (partitions, producer(&self.brokers, &[])).into();
        self.observer = observer(&self.brokers, &self.name);
        self.await_leaders();
        // The brokers learn of both changes later than the controller, and answer for the old topic until then.
        until("the new topic has replaced the old one", || self.ends().iter().all(|end| *end == 0));
    }

    /// Does nothing if the topic is already deleted.
    pub fn delete(&self) {
        until("the topic is deleted", || {
            let deleted = block_on(admin(&self.brokers).delete_topics(&[&self.name], &AdminOptions::new()));
            matches!(deleted.as_deref(), Ok([Err((_, RDKafkaErrorCode::UnknownTopicOrPartition))]))
        });
    }

    /// Each partition's leader, or -1 if it has none, and its sorted in-sync replicas.
    pub fn leaders(&self) -> Vec<(i32, Vec<i32>)> {
        let mut leaders = Vec::new();
        until("a broker describes the topic", || {
            let answer = self.observer.fetch_metadata(Some(&self.name), Duration::from_secs(2));
            for partition in answer.iter().flat_map(|all| all.topics()).flat_map(|topic| topic.partitions()) {
                let mut in_sync = partition.isr().to_vec();
                in_sync.sort_unstable();
                leaders.push((partition.leader(), in_sync));
            }
            !leaders.is_empty()
        });
        leaders
    }

    pub fn partitions(&self) -> i32 {
        self.shape.read().unwrap().0
    }

    pub fn grow_to(&self, partitions: i32) {
        let more = NewPartitions::new(&self.name, partitions as usize);
        block_on(admin(&self.brokers).create_partitions([&more], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        *self.shape.write().unwrap() = (partitions, producer(&self.brokers, &[]));
        self.await_leaders();
    }

    fn await_leaders(&self) {
        let answers =
            |partition| self.observer.fetch_watermarks(&self.name, partition, Duration::from_secs(2)).is_ok();
        until("the topic is ready", || {
            self.observer.fetch_metadata(Some(&self.name), TIMEOUT).is_ok()
                && (0..self.partitions()).all(answers)
        });
    }

    pub fn producer(settings: &[(&str, &str)]) -> BaseProducer {
        producer(&service("KAFKA_BROKERS"), settings)
    }

    /// Replaces the producer. An idempotent producer can't continue once the log has lost messages that it
    /// sent.
    pub fn replace_producer(&self) {
        self.shape.write().unwrap().1 = producer(&self.brokers, &[]);
    }

    pub fn send(&self, events: impl IntoIterator<Item = Event>) {
        self.send_with(&self.shape.read().unwrap().1, events);
    }

    pub fn send_with(&self, producer: &BaseProducer, events: impl IntoIterator<Item = Event>) {
        self.enqueue(producer, events);
        producer.flush(TIMEOUT).unwrap();
    }

    pub fn send_in_transaction(&self, events: impl IntoIterator<Item = Event>) {
        let producer = Self::producer(&[("transactional.id", &self.name)]);
        producer.init_transactions(TIMEOUT).and_then(|()| producer.begin_transaction()).unwrap();
        self.send_with(&producer, events);
        producer.commit_transaction(TIMEOUT).unwrap();
        until("the transaction is stable", || self.ends().iter().all(|end| *end > 0));
    }

    /// Sends without waiting for the broker's answer.
    pub fn enqueue(&self, producer: &BaseProducer, events: impl IntoIterator<Item = Event>) {
        for Event { partition, key, value, headers, timestamp } in events {
            let insert = |all: OwnedHeaders, (key, value): &(String, String)| {
                all.insert(Header { key, value: Some(value) })
            };
            let headers = Some(headers.iter().fold(OwnedHeaders::new(), insert));
            let key = key.as_deref();
            let payload = value.as_deref();
            let mut record = BaseRecord {
                partition: Some(partition),
                key,
                payload,
                headers,
                timestamp,
                ..BaseRecord::to(&self.name)
            };
            while let Err((error, unsent)) = producer.send(record) {
                assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
                producer.poll(Duration::from_millis(10));
                record = unsent;
            }
            producer.poll(Duration::ZERO);
        }
    }

    /// Sends a value with a header whose name may be invalid UTF-8. The safe interface can't send such a
    /// name.
    #[allow(unsafe_code)]
    pub fn send_with_header_name(&self, value: &str, name: &CStr) {
        let headers = OwnedHeaders::new();
        let list: *const BorrowedHeaders = headers.as_borrowed();
        // SAFETY: `BorrowedHeaders` is the C list itself, which nothing else uses, and the name is copied.
        unsafe {
            rdkafka::bindings::rd_kafka_header_add(
                list.cast_mut().cast(),
                name.as_ptr(),
                -1,
                std::ptr::null(),
                0,
            )
        };
        let producer = Self::producer(&[]);
        producer
            .send(BaseRecord::<str, str>::to(&self.name).partition(0).payload(value).headers(headers))
            .unwrap();
        producer.flush(TIMEOUT).unwrap();
    }

    pub fn ends(&self) -> Vec<i64> {
        let timeout = Duration::from_secs(2);
        let end =
            |partition| self.observer.fetch_watermarks(&self.name, partition, timeout).map(|(_, end)| end);
        let mut ends = Vec::new();
        until("every partition's leader answers", || match (0..self.partitions()).map(end).collect() {
            Ok(all) => {
                ends = all;
                true
            }
            Err(_) => {
                // A leader may have changed.
                let _ = self.observer.fetch_metadata(Some(&self.name), timeout);
                false
            }
        });
        ends
    }

    /// The group's offsets, which are 0 where it has none.
    pub fn committed(&self) -> Vec<i64> {
        self.committed_by(&self.name)
    }

    pub fn committed_by(&self, group: &str) -> Vec<i64> {
        let mut others = self.other_groups.lock().unwrap();
        let observer = if group == self.name {
            &self.observer
        } else {
            others.entry(group.to_owned()).or_insert_with(|| observer(&self.brokers, group))
        };
        let mut committed = None;
        until("the group's coordinator answers", || {
            committed = observer.committed_offsets(self.all_at(Offset::Invalid), TIMEOUT).ok();
            committed.is_some()
        });
        committed
            .unwrap()
            .elements()
            .iter()
            .map(|element| element.offset().to_raw().unwrap().max(0))
            .collect()
    }

    #[track_caller]
    pub fn await_committed(&self) {
        let ends = self.ends();
        until("everything is committed", || self.committed() == ends);
    }

    /// Waits until the commits are past `offsets`, for a topic that is still being written to.
    #[track_caller]
    pub fn await_committed_past(&self, offsets: &[i64]) {
        until("more is committed", || self.committed().iter().zip(offsets).all(|(at, wanted)| at > wanted));
    }

    /// Moves the group back to the start, once it has no members.
    pub fn rewind(&self) {
        self.reset_to(0, "");
    }

    pub fn rewind_group(&self, group: &str) {
        let observer = observer(&self.brokers, group);
        until("the group is rewound", || {
            observer.commit(&self.all_at(Offset::Offset(0)), CommitMode::Sync).is_ok()
        });
    }

    /// Commits `offset` for every partition, as Kafka's tools do, once the group has no members.
    pub fn reset_to(&self, offset: i64, metadata: &str) {
        let offsets = self.all_at(Offset::Offset(offset));
        offsets.elements().iter_mut().for_each(|element| element.set_metadata(metadata));
        until("the group's offsets are reset", || self.observer.commit(&offsets, CommitMode::Sync).is_ok());
    }

    /// The metadata of the group's commit of the first partition.
    pub fn commit_metadata(&self) -> String {
        let committed = self.observer.committed_offsets(self.all_at(Offset::Invalid), TIMEOUT).unwrap();
        committed.elements()[0].metadata().to_owned()
    }

    /// Deletes the group once it has no members, as the expiry of its offsets would.
    pub fn delete_group(&self) {
        let admin = admin(&self.brokers);
        until("the group is deleted", || {
            matches!(
                block_on(admin.delete_groups(&[&self.name], &AdminOptions::new())).as_deref(),
                Ok([Ok(_)])
            )
        });
    }

    /// Deletes the records below `offset`, as retention would.
    pub fn delete_before(&self, offset: i64) {
        block_on(
            admin(&self.brokers).delete_records(&self.all_at(Offset::Offset(offset)), &AdminOptions::new()),
        )
        .unwrap();
    }

    /// The first `count` messages.
    pub fn read(&self, count: usize) -> Vec<OwnedMessage> {
        self.observer.assign(&self.all_at(Offset::Beginning)).unwrap();
        let messages = (0..count).map(|_| self.observer.poll(TIMEOUT).unwrap().unwrap().detach()).collect();
        self.observer.unassign().unwrap();
        messages
    }

    fn all_at(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        (0..self.partitions())
            .for_each(|partition| list.add_partition_offset(&self.name, partition, offset).unwrap());
        list
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        let _ = block_on(admin(&self.brokers).delete_topics(&[&self.name], &AdminOptions::new()));
    }
}
