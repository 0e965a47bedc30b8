//! The host's own speed: decoding, lanes, the guard's rules and a plugin that does nothing, with no store.
//!
//! The `keylane` binary can't run without a store, so this puts its parts together in the same way: one thread
//! reads and decodes, and another judges and calls. Every key is new, so an empty snapshot is the true one.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use bytes::Bytes;
use keylane_core::engine::backlog::{BatchLimits, Policy};
use keylane_core::engine::{self, Engine, Worker, WorkerStep};
use keylane_core::guard::held::Owner;
use keylane_core::guard::{Epoch, Judgement, OnConflict, Rules, Snapshot, judge};
use keylane_core::{Log, Message, Offset, Record};
use keylane_formats::{Decoder, Settings};
use keylane_harness::{block_on, service};
use keylane_wasm::{Compiled, HttpSettings, Limits, NoDatabase, Plugin, RedisSettings, Runtime};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message as _, TopicPartitionList};

use crate::data::Load;
use crate::report::{Measure, Results};
use crate::{BARE_LOOP, KEYLANE, repository};

const BATCH: usize = 2_048;

const ENGINE_SETTINGS: engine::Settings = engine::Settings {
    workers: 1,
    callers: 0,
    records_per_call: BATCH,
    max_attempts: 1,
    claim_fresh_for: keylane_core::guard::CLAIM_FRESH_FOR,
    max_bad_records_in_a_row: u64::MAX,
    batch: BatchLimits { lanes: BATCH, bytes: usize::MAX },
    backlog: Policy { buffer: usize::MAX, interval: Duration::ZERO, calls: None, linger: None },
};

pub fn run(load: &Load, results: &mut Results) {
    let started = Instant::now();
    poll_all(load, |message| _ = std::hint::black_box(message.payload()));
    let rate = |started: Instant| load.records.len() as f64 / started.elapsed().as_secs_f64();
    results.add("idle", BARE_LOOP, Measure::Rate, rate(started));

    let plugin = block_on(plugin());
    let decoder = Decoder::new(Settings::default(), plugin.contract().clone()).unwrap();
    let log = Log::new("t", 0, 0);
    let (sender, batches) = sync_channel(8);
    let started = Instant::now();
    let applied = std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut batch = Vec::new();
            let mut offsets = 0..;
            poll_all(load, |message| {
                let [key, value] =
                    [message.key(), message.payload()].map(|bytes| bytes.map(Bytes::copy_from_slice));
                let log = Arc::clone(&log);
                let offset = Offset(offsets.next().unwrap());
                let timestamp = message.timestamp().to_millis();
                batch.push((
                    offset,
                    decoder.decode(Message { log, offset, timestamp, key, value, headers: Vec::new() }),
                ));
                if batch.len() == BATCH {
                    sender.send(std::mem::take(&mut batch)).unwrap();
                }
            });
            sender.send(batch).unwrap();
        });
        block_on(apply(&plugin, batches.into_iter()))
    });
    results.add("idle", KEYLANE, Measure::Rate, rate(started));
    assert_eq!(applied, load.records.len() as u64);
}

pub fn bare_consumer(load: &Load) -> BaseConsumer {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", service("KAFKA_BROKERS"))
        .set("group.id", "unused")
        .set("enable.auto.commit", "false");
    let consumer: BaseConsumer =
        config.set("fetch.queue.backoff.ms", "1").set("check.crcs", "true").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(&load.topic.name, 0, load.topic.partitions() - 1);
    partitions
        .set_all_offsets(rdkafka::Offset::Beginning)
        .and_then(|()| consumer.assign(&partitions))
        .unwrap();
    consumer
}

fn poll_all(load: &Load, mut each: impl FnMut(&BorrowedMessage<'_>)) {
    let consumer = bare_consumer(load);
    load.records.iter().for_each(|_| each(&consumer.poll(Duration::from_secs(60)).unwrap().unwrap()));
}

async fn plugin() -> Plugin {
    let wasm = std::fs::read(repository("tests/probe/probe.wasm")).unwrap();
    let compiled = Compiled::new(&Arc::new(Runtime::new(None).unwrap()), wasm).await.unwrap();
    let config = r#"{"key": "value.id", "version": "value.v", "flaw": "idle"}"#;
    let limits = Limits { memory: 256 << 20, call_timeout: Duration::from_secs(30) };
    Plugin::load(compiled, config.into(), limits, &HttpSettings::default(), &RedisSettings::default())
        .await
        .unwrap()
}

/// Returns how many records were applied.
async fn apply(plugin: &Plugin, chunks: impl Iterator<Item = Vec<(Offset, Vec<Record>)>>) -> u64 {
    let rules = Rules::new(plugin.contract(), OnConflict::Hold, Owner(0), Duration::ZERO);
    let mut instance = plugin.open(&mut NoDatabase).await.unwrap();
    let mut engine = Engine::new(ENGINE_SETTINGS, 0);
    let mut worker = Worker::new(engine.generation());
    let assignment_id = engine.assign(Offset(0));
    for chunk in chunks {
        chunk.into_iter().for_each(|(offset, records)| engine.push(assignment_id, offset, records));
        while engine.poll_worker(&mut worker, Duration::ZERO) == WorkerStep::Transact {
            let Judgement { admitted, dispositions, .. } =
                judge(worker.entries(), Snapshot::default(), &rules);
            instance.write(&admitted, Epoch([0; 16]), &mut NoDatabase).await.unwrap();
            drop(admitted);
            engine.committed(&mut worker, dispositions, false);
        }
    }
    engine.backlog().counts().applied
}
