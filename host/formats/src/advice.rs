//! Messages that name formats, such as the advice for a value that is in another format than the pipeline's.
//!
//! A recognised format only explains why a record is held. It is never used to read the record.

use keylane_core::text::quote;
use keylane_core::value::json::Json;

use crate::formats::Format;
use crate::reader::{Framing, has_schema_id_prefix};

/// A sentence for a value that could not be decoded as `format`.
pub(crate) fn for_bytes(format: Format, reads_frames: bool, bytes: &[u8]) -> Option<String> {
    if !has_schema_id_prefix(bytes) {
        return for_document(format, &Json::parse(bytes).ok()?);
    }
    (!reads_frames && format.is_decoded()).then(|| {
        let binary = schema_titles(Format::needs_registry);
        let framed = names(|format| matches!(format.spec().encoding.framing, Framing::Optional | Framing::Required));
        format!(
            "The value looks like {binary} in Confluent's wire format: set `source.format` to {framed}, and set \
             `source.schema_registry`. For JSON in that wire format, set only the registry"
        )
    })
}

/// A sentence for a document that has the signature of another format than `format`.
pub(crate) fn for_document(format: Format, json: &Json<'_>) -> Option<String> {
    let found = Format::of_document(json)?;
    let description = found.spec().signature.as_ref()?.description;
    (found != format)
        .then(|| format!("The value looks like {description}: set `source.format: {}`", found.name()))
}

pub(crate) fn for_unknown_schema_type(kind: &str) -> String {
    format!("its type is {}, and not {}", quote(kind), schema_titles(|_| true))
}

/// The names of the formats that match, such as "`canal` or `maxwell`".
pub(crate) fn names(matches: impl Fn(Format) -> bool) -> String {
    alternatives(Format::all().filter(|format| matches(*format)).map(|format| format!("`{}`", format.name())))
}

fn schema_titles(matches: impl Fn(Format) -> bool) -> String {
    let types = Format::all().filter(|format| matches(*format)).filter_map(Format::schema_type);
    alternatives(types.map(|kind| kind.title.to_owned()))
}

fn alternatives(words: impl Iterator<Item = String>) -> String {
    let mut words: Vec<String> = words.collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}
