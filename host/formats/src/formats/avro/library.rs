//! The process-wide settings of the `apache-avro` crate.

use std::sync::Once;

use apache_avro::{AvroResult, validator};
use keylane_core::value::json::MAX_DEPTH;

/// The memory limit for one value. A few bytes can declare a huge array.
const MAX_ALLOCATION: usize = 128 << 20;

/// The specification allows only ASCII letters, digits and `_` in a name. Confluent's clients don't check
/// names when they read, and Debezium names its schemas after topics, tables and columns.
struct AnyName;

impl validator::SchemaNameValidator for AnyName {
    /// Returns the index at which the name starts, after its namespace.
    fn validate(&self, full_name: &str) -> AvroResult<usize> {
        Ok(full_name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

macro_rules! allow_any {
    ($($validator:ident),*) => {
        $(impl validator::$validator for AnyName {
            fn validate(&self, _: &str) -> AvroResult<()> {
                Ok(())
            }
        })*
    };
}

allow_any!(SchemaNamespaceValidator, EnumSymbolNameValidator, RecordFieldNameValidator);

/// Each setting can be set only before its first use.
pub(super) fn configure() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        apache_avro::util::max_allocation_bytes(MAX_ALLOCATION);
        apache_avro::util::max_decode_recursion_depth(MAX_DEPTH);
        let _ = validator::set_schema_name_validator(Box::new(AnyName));
        let _ = validator::set_schema_namespace_validator(Box::new(AnyName));
        let _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
        let _ = validator::set_record_field_name_validator(Box::new(AnyName));
    });
}
