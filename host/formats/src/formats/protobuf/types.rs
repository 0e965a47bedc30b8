//! The logical types of a schema's messages.

use std::collections::HashMap;
use std::sync::Arc;

use keylane_core::value::types::{Fields, Type, Types};
use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor};

pub(super) struct TypeIndex {
    /// Each message's index in `records`, by its full name.
    indexes: HashMap<String, usize>,
    records: Arc<[Fields]>,
}

impl TypeIndex {
    pub fn new(pool: &DescriptorPool) -> Self {
        let names = pool.all_messages().map(|message| message.full_name().to_owned());
        let type_index = Self { indexes: names.zip(0..).collect(), records: Arc::default() };
        Self {
            records: pool.all_messages().map(|message| type_index.fields(&message)).collect(),
            ..type_index
        }
    }

    pub fn types(&self, message: &MessageDescriptor) -> Types {
        Types::Logical(self.of_message(message), Arc::clone(&self.records))
    }

    fn fields(&self, message: &MessageDescriptor) -> Fields {
        match message.get_field_by_name("value").filter(|_| message.is_map_entry()) {
            Some(values) => Fields::Map(self.of_field(&values)),
            None => {
                Fields::record(message.fields().map(|field| (field.name().into(), self.of_field(&field))))
            }
        }
    }

    fn of_field(&self, field: &FieldDescriptor) -> Type {
        let item = match field.kind() {
            Kind::Bytes => Type::named("bytes"),
            Kind::Enum(_) => Type::named("enum"),
            Kind::Message(message) => self.of_message(&message),
            _ => Type::default(),
        };
        if field.is_list() { item.list() } else { item }
    }

    fn of_message(&self, message: &MessageDescriptor) -> Type {
        match message.full_name() {
            "google.protobuf.BytesValue" => Type::named("bytes"),
            "google.protobuf.Timestamp" => Type::named("timestamp"),
            "google.type.Date" => Type::named("date"),
            "google.type.TimeOfDay" => Type::named("time"),
            "google.type.Decimal" | "confluent.type.Decimal" => Type::named("decimal"),
            // These are written as the JSON that they stand for, and not as their fields.
            "google.protobuf.Struct" | "google.protobuf.Value" => Type::default(),
            name => Type { fields: self.indexes.get(name).copied(), ..Type::default() },
        }
    }
}
