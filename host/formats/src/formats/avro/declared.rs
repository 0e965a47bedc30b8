//! The type that an Avro schema declares for a field, with its sizes.

use std::collections::HashMap;

use keylane_core::value::data_type::DataType;
use serde_json::Value as Node;

use crate::document::declared::{of_connect, of_primitive};

/// `named` has the types that have been defined so far, by the last part of their names.
pub(super) fn of(node: &Node, named: &HashMap<String, DataType>) -> Option<DataType> {
    match node {
        Node::String(name) if name == "null" => None,
        Node::String(name) => Some(match named.get(short_name(name)) {
            Some(defined) => *defined,
            None => of_primitive(name).unwrap_or(DataType::Json),
        }),
        Node::Array(branches) => {
            match Vec::from_iter(branches.iter().filter_map(|branch| of(branch, named)))[..] {
                [] => None,
                [only] => Some(only),
                _ => Some(DataType::Json),
            }
        }
        _ => {
            let plain =
                node["connect.type"].as_str().and_then(of_primitive).or_else(|| of(&node["type"], named))?;
            let parameter = |name: &str| node["connect.parameters"][name].as_str().map(str::to_owned);
            Some(match (of_connect(node["connect.name"].as_str(), plain, parameter), of_logical(node)) {
                (DataType::Decimal { precision: None, .. }, Some(avro)) => avro,
                (connect, Some(avro)) if connect == plain => avro,
                (connect, _) => connect,
            })
        }
    }
}

pub(super) fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn of_logical(node: &Node) -> Option<DataType> {
    let name = node["logicalType"].as_str().unwrap_or_default();
    let has_zone = !name.starts_with("local-");
    Some(match (name.trim_start_matches("local-"), node["type"].as_str()?) {
        ("decimal", "bytes" | "fixed") => {
            DataType::decimal(node["precision"].as_i64(), node["scale"].as_i64().unwrap_or(0))
        }
        ("date", "int") => DataType::Date,
        ("time-millis", "int") => DataType::Time { precision: 3, has_zone: false },
        ("time-micros", "long") => DataType::TIME,
        ("timestamp-millis", "long") => DataType::Timestamp { precision: 3, has_zone },
        ("timestamp-micros" | "timestamp-nanos", "long") => DataType::Timestamp { precision: 6, has_zone },
        ("uuid", "string" | "fixed") => DataType::Uuid,
        (_, "fixed") => {
            DataType::Bytes { length: node["size"].as_u64().and_then(|size| size.try_into().ok()) }
        }
        _ => return None,
    })
}
