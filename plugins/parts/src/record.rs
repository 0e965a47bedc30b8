//! What a record's extensions say.

use keylane_sdk::{Operation, Record};

pub fn extension<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    record.extensions.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

/// Whether the record is a delete, or a row that a flattened change stream marks as deleted.
pub fn is_delete(record: &Record) -> bool {
    record.operation == Operation::Delete || extension(record, "deleted") == Some("true")
}

/// Whether the connector has left out fields that have not changed, such as TOASTed values.
pub fn is_partial(record: &Record) -> bool {
    extension(record, "partial") == Some("true")
}
