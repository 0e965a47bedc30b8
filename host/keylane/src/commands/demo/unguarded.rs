//! A typical consumer without a guard: it reads each partition in order, and upserts every event.

use std::time::Duration;

use anyhow::Context;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::PARTITIONS;

const UPSERT: &str = "INSERT INTO orders_unguarded VALUES (?1 ->> 'order_id', ?1 ->> 'version', ?1 ->> 'status')
                      ON CONFLICT (order_id) DO UPDATE SET version = excluded.version, status = excluded.status";

pub fn consume(
    brokers: &str,
    topic: &str,
    events: u64,
    database: &mut rusqlite::Connection,
) -> anyhow::Result<()> {
    let consumer: BaseConsumer =
        ClientConfig::new().set("bootstrap.servers", brokers).set("group.id", "unguarded").create()?;
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, PARTITIONS - 1);
    partitions.set_all_offsets(Offset::Beginning)?;
    consumer.assign(&partitions)?;

    let transaction = database.transaction()?;
    for _ in 0..events {
        let message = consumer
            .poll(Duration::from_secs(10))
            .context("the embedded broker sent no message for 10 s")??;
        transaction.prepare_cached(UPSERT)?.execute([message.payload_view::<str>().transpose()?])?;
    }
    Ok(transaction.commit()?)
}
