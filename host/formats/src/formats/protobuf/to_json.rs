//! Writes a Protobuf message as plain JSON. Unlike Protobuf's own mapping, this keeps the schema's field names,
//! writes 64-bit integers as numbers, and leaves no field out, since a row's zero is a value too.

use keylane_core::value::number::Decimal;
use prost_reflect::{DynamicMessage, FieldDescriptor, MapKey, ReflectMessage, Value};

use crate::document::logical::{decimal, time, timestamp};
use crate::document::writer::JsonWriter;

const NANOSECONDS: i128 = 1_000_000_000;

pub(super) fn write_message(message: &DynamicMessage, out: &mut JsonWriter) -> Result<(), String> {
    let descriptor = message.descriptor();
    let get = |number| {
        message.get_field_by_number(number).ok_or_else(|| format!("a {} lacks a field", descriptor.name()))
    };
    let integer = |number| {
        let value = get(number)?;
        Ok::<_, String>(i128::from(value.as_i64().or(value.as_i32().map(i64::from)).unwrap_or(0)))
    };
    match (descriptor.package_name(), descriptor.name()) {
        ("google.protobuf", "Timestamp") => return timestamp(integer(1)? * NANOSECONDS + integer(2)?, out),
        // The wrappers, and the three types that together stand for any JSON.
        ("google.protobuf", name) if name == "Struct" || (name.ends_with("Value") && name != "EnumValue") => {
            let field =
                descriptor.fields().find(|field| message.has_field(field)).or(descriptor.get_field(1));
            return write_field(message, &field.ok_or("a wrapper has no field")?, out);
        }
        ("google.type", "Date") => {
            out.display(format_args!("\"{:04}-{:02}-{:02}\"", integer(1)?, integer(2)?, integer(3)?))
        }
        ("google.type", "TimeOfDay") => {
            time(((integer(1)? * 60 + integer(2)?) * 60 + integer(3)?) * NANOSECONDS + integer(4)?, out);
        }
        ("google.type", "Decimal") => {
            let text = get(1)?;
            let number = Decimal::parse(text.as_str().filter(|text| !text.is_empty()).unwrap_or("0"));
            out.raw(&number.and_then(|number| number.to_plain()).ok_or("a decimal is not a number")?);
        }
        ("confluent.type", "Decimal") => {
            let unscaled = get(1)?;
            let unscaled = unscaled.as_bytes().filter(|bytes| !bytes.is_empty());
            return decimal(unscaled.map_or(&[0], |bytes| &bytes[..]), integer(3)? as i64, out);
        }
        _ => {
            let fields = descriptor.fields().map(|field| (Name(field.clone()), field));
            return out.object(fields, |out, _, field| write_field(message, &field, out));
        }
    }
    Ok(())
}

struct Name(FieldDescriptor);

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        self.0.name()
    }
}

/// An optional field that is not set is null, unless the schema gives it a default.
fn write_field(
    message: &DynamicMessage,
    field: &FieldDescriptor,
    out: &mut JsonWriter,
) -> Result<(), String> {
    if field.supports_presence()
        && !message.has_field(field)
        && field.field_descriptor_proto().default_value.is_none()
    {
        out.raw("null");
        return Ok(());
    }
    write_value(&message.get_field(field), field, out)
}

fn write_value(value: &Value, field: &FieldDescriptor, out: &mut JsonWriter) -> Result<(), String> {
    match value {
        Value::Bool(value) => out.boolean(*value),
        Value::I32(number) => out.integer(*number),
        Value::I64(number) => out.integer(*number),
        Value::U32(number) => out.integer(*number),
        Value::U64(number) => out.integer(*number),
        Value::F32(number) => out.float(*number),
        Value::F64(number) => out.float(*number),
        Value::String(text) => out.string(text),
        Value::Bytes(bytes) => out.base64(bytes),
        Value::EnumNumber(number) => match field.kind().as_enum().and_then(|kind| kind.get_value(*number)) {
            Some(case) if case.full_name() == "google.protobuf.NULL_VALUE" => out.raw("null"),
            Some(case) => out.string(case.name()),
            // Written as a number, the value would select whichever label a MySQL ENUM has at that index.
            None => return Err(format!("its enum has no value {number}")),
        },
        Value::Message(message) => return write_message(message, out),
        Value::List(items) => return out.array(items, |out, item| write_value(item, field, out)),
        Value::Map(entries) => {
            let value_field = field.kind().as_message().map(|entry| entry.map_entry_value_field());
            let mut entries: Vec<_> = entries.iter().map(|(key, value)| (key_text(key), value)).collect();
            entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            return out.object(entries, |out, _, value| {
                write_value(value, value_field.as_ref().unwrap_or(field), out)
            });
        }
    }
    Ok(())
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(key) => key.to_string(),
        MapKey::I32(key) => key.to_string(),
        MapKey::I64(key) => key.to_string(),
        MapKey::U32(key) => key.to_string(),
        MapKey::U64(key) => key.to_string(),
        MapKey::String(key) => key.clone(),
    }
}
