//! How partitions and topics are identified.

use std::fmt;

use rdkafka::TopicPartitionList;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionName {
    pub topic: String,
    pub number: i32,
}

impl PartitionName {
    pub fn new(topic: &str, number: i32) -> Self {
        Self { topic: topic.to_owned(), number }
    }

    pub fn all_in(list: &TopicPartitionList) -> Vec<Self> {
        list.elements().iter().map(|element| Self::new(element.topic(), element.partition())).collect()
    }

    pub fn list(names: impl IntoIterator<Item = Self>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for name in names {
            list.add_partition(&name.topic, name.number);
        }
        list
    }

    /// The names as a list, for a log line or an error.
    pub fn join(names: &[Self]) -> String {
        let names: Vec<String> = names.iter().map(Self::to_string).collect();
        if names.is_empty() { "none".to_owned() } else { names.join(", ") }
    }
}

impl fmt::Display for PartitionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

/// The id that tells a topic from an earlier topic of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicId(pub u128);

impl TopicId {
    /// The id that brokers before Kafka 2.8 report.
    pub const UNKNOWN: Self = Self(0);

    pub fn differs_from(self, other: Self) -> bool {
        self != other && self != Self::UNKNOWN && other != Self::UNKNOWN
    }
}
