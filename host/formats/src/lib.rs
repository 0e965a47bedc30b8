//! Formats: from a Kafka message's bytes to the records that it holds. Nothing here does I/O.
//!
//! A value is first read as a document of plain JSON, whatever its encoding. A change-data-capture
//! format then finds rows in that document. docs/reference/formats.md describes each.

mod avro;
mod caution;
mod cdc;
mod connect;
mod decoder;
mod document;
mod format;
mod frame;
mod logical;
mod protobuf;
mod schemas;
mod sniff;
#[cfg(test)]
mod tests;
mod write;

pub use caution::Caution;
pub use decoder::Decoder;
pub use format::{Format, Settings, Tombstones};
pub use frame::{SchemaId, SchemaRequest};
pub use schemas::{Schema, SchemaText};
