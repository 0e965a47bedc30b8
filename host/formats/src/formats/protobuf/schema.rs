//! Reads Protobuf messages. `protox` compiles the schema, and `prost-reflect` reads the bytes.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use keylane_core::record::context::Types;
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::to_json;
use super::types::TypeIndex;
use crate::document::DocumentTypes;
use crate::document::writer::JsonWriter;
use crate::reader::{CompiledSchema, Schema};

const ROOT: &str = "schema.proto";

macro_rules! built_in {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("imports/", $path)))),*]
    };
}

/// Registries know these files themselves, and so list no reference for them.
const BUILT_IN: &[(&str, &str)] = built_in![
    "confluent/meta.proto",
    "confluent/type/decimal.proto",
    "confluent/type/variant.proto",
    "google/type/calendar_period.proto",
    "google/type/color.proto",
    "google/type/date.proto",
    "google/type/datetime.proto",
    "google/type/dayofweek.proto",
    "google/type/decimal.proto",
    "google/type/expr.proto",
    "google/type/fraction.proto",
    "google/type/interval.proto",
    "google/type/latlng.proto",
    "google/type/localized_text.proto",
    "google/type/money.proto",
    "google/type/month.proto",
    "google/type/phone_number.proto",
    "google/type/postal_address.proto",
    "google/type/quaternion.proto",
    "google/type/timeofday.proto",
];

/// The message types of one file.
pub(super) struct ProtobufSchema(Vec<MessageType>);

struct MessageType {
    descriptor: MessageDescriptor,
    types: Types,
    nested: Vec<MessageType>,
}

struct Files(HashMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let built_in = || BUILT_IN.iter().find(|(path, _)| *path == name).map(|(_, text)| *text);
        match self.0.get(name).map(String::as_str).or_else(built_in) {
            None => GoogleFileResolver::new().open_file(name),
            // Clients register a file's descriptor in base64, and some registries return it in that form.
            Some(text) if let Ok(bytes) = BASE64_STANDARD.decode(text) => {
                let file = File::decode_file_descriptor_proto(&bytes[..]).map_err(Error::new)?;
                let mut descriptor = file.file_descriptor_proto().clone();
                descriptor.name = Some(name.to_owned());
                Ok(File::from_file_descriptor_proto(descriptor))
            }
            Some(text) => File::from_source(name, text),
        }
    }
}

impl ProtobufSchema {
    pub fn new(Schema { text, references, .. }: Schema) -> Result<Self, String> {
        // In the message indexes, a producer counts a map's entry type as a nested message, unless the schema's text
        // says `map<…>`.
        let counts_entries = !text.contains("map<") && !text.contains("map <");
        let files = references.into_iter().map(|reference| (reference.name, reference.text));
        let mut compiler =
            Compiler::with_file_resolver(Files(files.chain([(ROOT.to_owned(), text)]).collect()));
        compiler.open_file(ROOT).map_err(|error| error.to_string())?;
        let file = compiler.descriptor_pool().get_file_by_name(ROOT).ok_or("it is empty")?;
        Ok(Self(message_types(file.messages(), counts_entries, &TypeIndex::new(&compiler.descriptor_pool()))))
    }

    /// The body starts with a count and a path of indexes to its message type. An empty path means the first type.
    fn find(&self, body: &mut &[u8]) -> Option<&MessageType> {
        let mut next =
            || decode_varint(body).ok().filter(|zigzag| zigzag % 2 == 0).map(|zigzag| (zigzag / 2) as usize);
        match next()? {
            0 => self.0.first(),
            count => (1..count).try_fold(self.0.get(next()?)?, |outer, _| outer.nested.get(next()?)),
        }
    }
}

impl CompiledSchema for ProtobufSchema {
    fn read(&self, mut body: &[u8]) -> Result<(Bytes, Option<DocumentTypes>), String> {
        let message_type = self.find(&mut body).ok_or("it names a message that the schema doesn't have")?;
        let message = DynamicMessage::decode(message_type.descriptor.clone(), body)
            .map_err(|error| error.to_string())?;
        let mut out = JsonWriter::new(2 * body.len());
        to_json::write_message(&message, &mut out)?;
        Ok((out.finish(), Some(DocumentTypes { root: message_type.types.clone(), row: Types::Plain })))
    }
}

fn message_types(
    messages: impl Iterator<Item = MessageDescriptor>,
    counts_entries: bool,
    type_index: &TypeIndex,
) -> Vec<MessageType> {
    let one = |descriptor: MessageDescriptor| MessageType {
        types: type_index.types(&descriptor),
        nested: message_types(descriptor.child_messages(), counts_entries, type_index),
        descriptor,
    };
    messages.filter(|message| counts_entries || !message.is_map_entry()).map(one).collect()
}
