//! The logical types of a schema's messages.

use std::collections::HashMap;
use std::sync::Arc;

use keylane_core::value::data_type::DataType;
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
            None => Fields::record(message.fields().zip(0..).map(|(field, position)| {
                (field.name().into(), self.of_field(&field).declared_at(position, declared(&field)))
            })),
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

/// `None` for a message that has a logical type, which says all that is known.
fn declared(field: &FieldDescriptor) -> Option<DataType> {
    Some(match field.kind() {
        _ if field.is_list() || field.is_map() => DataType::Json,
        Kind::Bool => DataType::Boolean,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => DataType::signed(32),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => DataType::INT64,
        Kind::Uint32 | Kind::Fixed32 => DataType::unsigned(32),
        Kind::Uint64 | Kind::Fixed64 => DataType::unsigned(64),
        Kind::Float => DataType::Float32,
        Kind::Double => DataType::Float64,
        Kind::String | Kind::Enum(_) => DataType::TEXT,
        Kind::Bytes => DataType::BYTES,
        Kind::Message(message) => match (message.package_name(), message.name()) {
            ("google.protobuf", "Timestamp")
            | ("google.type", "Date" | "TimeOfDay" | "Decimal")
            | ("confluent.type", "Decimal") => return None,
            ("google.protobuf", name)
                if name.ends_with("Value")
                    && let Some(wrapped) = message.get_field_by_name("value") =>
            {
                return declared(&wrapped);
            }
            _ => DataType::Json,
        },
    })
}
