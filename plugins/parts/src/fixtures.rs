//! A contract and a record for the plugins' unit tests.

use keylane_sdk::{Contract, Operation, Payload, Record, Value};

pub fn contract() -> Contract {
    Contract::new(["value.id"], ["offset"])
}

/// A record of the key `k`, in which the first selector has found `found`.
pub fn record(found: Option<Value>) -> Record {
    Record {
        key: vec!["k".into()],
        version: vec!["1".into()],
        token: "t".into(),
        operation: Operation::Upsert,
        value: Payload::Json("{}".into()),
        field_types: Vec::new(),
        before: None,
        selected: vec![found],
        kafka_key: None,
        headers: Vec::new(),
        topic: "topic".into(),
        partition: 0,
        offset: 0,
        timestamp: None,
        extensions: Vec::new(),
    }
}
