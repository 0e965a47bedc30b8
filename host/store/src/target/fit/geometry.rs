//! Reads the struct in which Debezium sends a geometry. It has well-known binary (WKB) and an SRID.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_core::text::quote;
use keylane_core::value::json::Json;

/// The fields that any of Debezium's geometry structs may have.
const COMMON_FIELDS: [&str; 3] = ["wkb", "srid", "extensions"];

pub(crate) const COORDINATES: [&str; 2] = ["x", "y"];

pub(crate) fn with_struct<T>(text: &str, read: impl FnOnce(&Json<'_>) -> Option<T>) -> Result<T, String> {
    let found = Json::parse(text.as_bytes()).ok().and_then(|json| read(&json));
    found.ok_or_else(|| format!("{} is not a geometry that the column can keep whole", quote(text)))
}

/// The struct's SRID and WKB.
pub(crate) fn binary(json: &Json<'_>) -> Option<(Option<u32>, Vec<u8>)> {
    let srid = json.integer("srid").map(|srid| srid as u32);
    let wkb = BASE64_STANDARD.decode(json.text("wkb")?).ok()?;
    has_only(json, &COORDINATES).then_some((srid, wkb))
}

/// Any other field, such as a point's `z`, would be lost.
pub(crate) fn has_only(json: &Json<'_>, own_fields: &[&str]) -> bool {
    let is_known = |name: &str| own_fields.contains(&name) || COMMON_FIELDS.contains(&name);
    json.fields().iter().all(|(name, value)| is_known(name) || *value == Json::Null)
}
