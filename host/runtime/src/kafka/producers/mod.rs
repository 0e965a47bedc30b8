//! The clients that send messages to Kafka.

mod dead_letters;
mod producer;

pub use self::dead_letters::DeadLetters;
pub use self::producer::Producer;
