//! Decodes a Kafka message into its records. Nothing here does I/O. docs/reference/formats.md describes each format.
//!
//! A key or a value is first read as a document of plain JSON, whatever its encoding. A change-data-capture format
//! then finds rows in that document. Each module imports only the modules before it:
//!
//! 1. `document`: plain JSON with its logical types, and how to write it.
//! 2. `reader`: turns a key or a value into a document, using the registry's schemas.
//! 3. `changes`: what the change-data-capture formats share.
//! 4. `spec`: the interface that a format fills in.
//! 5. `formats`: one folder for each format, and the list of them all.
//! 6. `settings`, `recognise`, `advice` and `decoder`: choose the format, and run these steps for a message.
//!
//! To add a format, create `formats/NAME/mod.rs` with a `SPEC`, and add one line to the list in `formats/mod.rs`.

mod advice;
mod changes;
mod decoder;
mod document;
mod formats;
mod reader;
mod recognise;
mod settings;
mod spec;
#[cfg(test)]
mod tests;

pub use decoder::Decoder;
pub use formats::Format;
pub use reader::{Schema, SchemaId, SchemaRequest, SchemaText, SourceWarning};
pub use recognise::Appearance;
pub use settings::{Settings, Tombstones};
