//! Builders for tests.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};

use crate::contract::Declaration;
use crate::contract::filter::Filter;
use crate::contract::identify::Decoded;
use crate::guard::{AssignmentId, Claim, Disposition, Entry, LastAttempt, Origin};
use crate::value::json::Json;
use crate::{Contract, Log, Message, Offset, Record};

/// Makes a property test use the same cases on every run.
pub fn seeded() -> Config {
    Config { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn contract(key: &[&str], version: &[&str]) -> Contract {
    Contract::new(Declaration::new(key, version)).unwrap()
}

/// A message whose Kafka key is `k`.
pub fn message(partition: i32, offset: i64, timestamp: i64, value: Option<&str>) -> Message {
    Message {
        log: Log::new("events", 1, partition),
        offset: Offset(offset),
        timestamp: Some(timestamp),
        key: Some("k".into()),
        value: value.map(|value| value.to_owned().into()),
        headers: Vec::new(),
    }
}

pub fn identify(contract: &Contract, message: Message) -> Record {
    let message = Arc::new(message);
    let json = message.value.as_ref().map(|text| Json::parse(text).unwrap());
    let decoded = json
        .as_ref()
        .zip(message.value.clone())
        .map_or(Decoded::Deleted(None), |(json, text)| Decoded::Json(json, text));
    Record::identify(contract, &Filter::default(), &message, decoded.into())
}

pub fn entry(record: Record) -> Entry {
    Entry::new(record, Origin::Read { assignment_id: AssignmentId(0), serial: 0 })
}

/// One entry for each JSON value, at offsets from 0. The key is the field `id`, and the version is the field `v`.
pub fn entries(values: &[String]) -> Vec<Entry> {
    let contract = contract(&["value.id"], &["value.v"]);
    (0..)
        .zip(values)
        .map(|(offset, value)| entry(identify(&contract, message(0, offset, 0, Some(value)))))
        .collect()
}

/// The entry after its plugin has rejected it with this `error`.
pub fn rejected(entry: Entry, error: &str) -> Entry {
    Entry { last_attempt: Some(Box::new(LastAttempt::Rejected(error.to_owned()))), ..entry }
}

/// The entry after it was `claimed` and its external call has succeeded.
pub fn answered(entry: Entry, claimed: &Disposition) -> Entry {
    let Disposition::Claimed(admission) = claimed else { panic!("not a claim: {claimed:?}") };
    let Claim { entry, .. } = Claim::new(entry, (**admission).clone());
    Entry { last_attempt: Some(Box::new(LastAttempt::Done)), ..entry }
}

/// For comparing two stores, whose transactions have different IDs.
pub fn without_tickets(mut dispositions: Vec<Disposition>) -> Vec<Disposition> {
    for disposition in &mut dispositions {
        if let Disposition::Claimed(admission) = disposition {
            admission.claimed_row = None;
        }
    }
    dispositions
}
