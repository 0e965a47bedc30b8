//! The types that a Kafka Connect schema declares, with their sizes. JSON and Avro both carry such schemas.

use keylane_core::value::data_type::DataType;

/// What Debezium adds to a field's parameters with `column.propagate.source.type`.
const SOURCE_TYPE: &str = "__debezium.source.column.type";
const SOURCE_LENGTH: &str = "__debezium.source.column.length";
const SOURCE_SCALE: &str = "__debezium.source.column.scale";

/// The length that a source's `TEXT` or `BLOB` counts as. It is more than any `VARCHAR` of MySQL holds.
pub(crate) const LONG: Option<u32> = Some(65_535);

/// The type for one of Kafka Connect's or Avro's names of a plain type.
pub(crate) fn of_primitive(name: &str) -> Option<DataType> {
    Some(match name {
        "boolean" => DataType::Boolean,
        "int8" => DataType::signed(8),
        "int16" => DataType::signed(16),
        "int32" | "int" => DataType::signed(32),
        "int64" | "long" => DataType::INT64,
        "float" | "float32" => DataType::Float32,
        "double" | "float64" => DataType::Float64,
        "string" | "enum" => DataType::TEXT,
        "bytes" | "fixed" => DataType::BYTES,
        "array" | "map" | "struct" | "record" => DataType::Json,
        _ => return None,
    })
}

/// The type of a schema that has this `name`, these parameters and the `plain` type.
pub(crate) fn of_connect(
    name: Option<&str>,
    plain: DataType,
    parameter: impl Fn(&str) -> Option<String>,
) -> DataType {
    let number = |name: &str| parameter(name)?.parse::<i64>().ok();
    let time = |precision| DataType::Time { precision, has_zone: false };
    let timestamp = |precision| DataType::Timestamp { precision, has_zone: false };
    let name = name.and_then(|name| {
        name.strip_prefix("org.apache.kafka.connect.").or(name.strip_prefix("io.debezium."))
    });
    let source_type = parameter(SOURCE_TYPE).unwrap_or_default().to_ascii_uppercase();
    match name.unwrap_or_default() {
        "data.Decimal" if source_type.starts_with("BIGINT UNSIGNED") => DataType::unsigned(64),
        "data.Decimal" => {
            DataType::decimal(number("connect.decimal.precision"), number("scale").unwrap_or(0))
        }
        "data.VariableScaleDecimal" => DataType::Number,
        "data.Date" | "time.Date" | "time.IsoDate" | "time.StructuredDate" => DataType::Date,
        "data.Time" | "time.Time" => time(3),
        "time.MicroTime" | "time.NanoTime" | "time.IsoTime" | "time.StructuredTime" => time(6),
        "time.ZonedTime" => DataType::Time { precision: 6, has_zone: true },
        "data.Timestamp" | "time.Timestamp" => timestamp(3),
        "time.MicroTimestamp" | "time.NanoTimestamp" | "time.IsoTimestamp" | "time.StructuredTimestamp" => {
            timestamp(6)
        }
        "time.ZonedTimestamp" | "time.StructuredZonedTimestamp" => DataType::INSTANT,
        "time.MicroDuration" => DataType::Interval,
        "time.Year" => DataType::signed(16),
        "data.Bits" if let Some(length @ 1..=64) = number("length") => DataType::unsigned(length as u8),
        "data.Uuid" => DataType::Uuid,
        "data.Json" => DataType::Json,
        "" => of_source(plain, &source_type, number(SOURCE_LENGTH), number(SOURCE_SCALE)),
        _ => plain,
    }
}

/// Adds the size of the source's column to a `plain` type.
fn of_source(plain: DataType, source_type: &str, size: Option<i64>, scale: Option<i64>) -> DataType {
    let length = size.and_then(|size| u32::try_from(size).ok()).filter(|length| *length > 0);
    let has = |words: &[&str]| words.iter().any(|word| source_type.contains(word));
    match plain {
        // With `decimal.handling.mode=string`. PostgreSQL's `numeric` with no size has 0 or 131,089 as its length.
        DataType::Text { .. } if has(&["DECIMAL", "NUMERIC"]) => match length {
            Some(..=1_000) => DataType::decimal(size, scale.unwrap_or(0)),
            _ => DataType::Number,
        },
        DataType::Text { .. } if has(&["TEXT", "CLOB"]) => DataType::Text { length: LONG },
        DataType::Text { .. } if has(&["CHAR"]) => DataType::Text { length },
        DataType::Bytes { .. } if has(&["BLOB"]) => DataType::Bytes { length: LONG },
        DataType::Bytes { .. } if has(&["BINARY"]) => DataType::Bytes { length },
        DataType::INT64 if source_type.starts_with("BIGINT UNSIGNED") => DataType::unsigned(64),
        _ => plain,
    }
}
