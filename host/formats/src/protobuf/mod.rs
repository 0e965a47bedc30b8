//! Protobuf. `protox` compiles the schema, and `prost-reflect` reads the bytes.

mod plain;
mod types;

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use keylane_core::record::context::Types;
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use self::types::Typer;
use crate::Schema;
use crate::document::Typing;
use crate::write::Out;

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

/// The messages of one file.
pub(crate) struct Protobuf(Vec<Declared>);

struct Declared {
    descriptor: MessageDescriptor,
    types: Types,
    nested: Vec<Declared>,
}

struct Files(HashMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let built_in = || BUILT_IN.iter().find(|(path, _)| *path == name).map(|(_, text)| *text);
        match self.0.get(name).map(String::as_str).or_else(built_in) {
            None => GoogleFileResolver::new().open_file(name),
            // Clients register a file's descriptor in base64, and some registries hand that back.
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

impl Protobuf {
    pub fn new(Schema { text, references, .. }: Schema) -> Result<Self, String> {
        // A writer counts the entry type of a map among the nested messages unless its text said `map<…>`.
        let counts_entries = !text.contains("map<") && !text.contains("map <");
        let files = references.into_iter().map(|reference| (reference.name, reference.text));
        let mut compiler =
            Compiler::with_file_resolver(Files(files.chain([(ROOT.to_owned(), text)]).collect()));
        compiler.open_file(ROOT).map_err(|error| error.to_string())?;
        let file = compiler.descriptor_pool().get_file_by_name(ROOT).ok_or("it is empty")?;
        Ok(Self(declared(file.messages(), counts_entries, &Typer::new(&compiler.descriptor_pool()))))
    }

    pub fn read(&self, mut body: &[u8]) -> Result<(Bytes, Typing), String> {
        let declared = self.find(&mut body).ok_or("it names a message that the schema doesn't have")?;
        let message =
            DynamicMessage::decode(declared.descriptor.clone(), body).map_err(|error| error.to_string())?;
        let mut out = Out::new(2 * body.len());
        plain::write_message(&message, &mut out)?;
        Ok((out.finish(), Typing { own: declared.types.clone(), row: Types::Plain }))
    }

    /// The body starts with a count of indexes, and then a path of them down to its message. No path means the first.
    fn find(&self, body: &mut &[u8]) -> Option<&Declared> {
        let mut next =
            || decode_varint(body).ok().filter(|zigzag| zigzag % 2 == 0).map(|zigzag| (zigzag / 2) as usize);
        match next()? {
            0 => self.0.first(),
            count => (1..count).try_fold(self.0.get(next()?)?, |outer, _| outer.nested.get(next()?)),
        }
    }
}

fn declared(
    messages: impl Iterator<Item = MessageDescriptor>,
    counts_entries: bool,
    typer: &Typer,
) -> Vec<Declared> {
    let one = |descriptor: MessageDescriptor| Declared {
        types: typer.types(&descriptor),
        nested: declared(descriptor.child_messages(), counts_entries, typer),
        descriptor,
    };
    messages.filter(|message| counts_entries || !message.is_map_entry()).map(one).collect()
}
