//! librdkafka's mock broker, on loopback. It keeps 5 MiB a partition, which is enough for the demo.

use anyhow::Context;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer};

use super::client::ffi;

pub struct EmbeddedBroker {
    pub address: String,
    _owner: BaseProducer,
}

impl EmbeddedBroker {
    pub fn start(topic: &str, partitions: i32) -> anyhow::Result<Self> {
        let owner: BaseProducer = ClientConfig::new().set("test.mock.num.brokers", "1").create()?;
        ffi::tune_embedded_broker(owner.client());
        let cluster = owner.client().mock_cluster().context("librdkafka has no embedded broker")?;
        cluster.create_topic(topic, partitions, 1)?;
        let address = cluster.bootstrap_servers();
        drop(cluster);
        Ok(Self { address, _owner: owner })
    }
}
