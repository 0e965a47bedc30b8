//! Finds a record's version, and parses its parts.

use std::borrow::Cow;

use super::REPLICA_IDENTITY;
use crate::contract::view::{Explanation, Found, MessageView};
use crate::contract::{Mode, PartKind, VersionSelector};
use crate::record::version::{Part, Position};
use crate::text::quote;
use crate::value::json::Json;
use crate::{Contract, Version};

/// The maximum length of a `text` part of a version, in bytes.
pub const MAX_VERSION_TEXT: usize = 1_024;

pub(super) enum VersionError {
    Missing(String),
    /// The selector found a value that isn't a version. This is an error even for a tombstone.
    Malformed(String),
}

pub(super) fn version_of(
    contract: &Contract,
    view: &MessageView<'_>,
    index: u32,
) -> Result<Version, VersionError> {
    // An entry of a change log is the only record of its key. Other content at its place is then a conflict.
    if view.is_change_log() {
        return Ok(Version::from_iter([Part::Integer(contract.first.into())]));
    }
    let part = |VersionSelector { selector, kind }: &VersionSelector| {
        let explain = |reason: Cow<'_, str>| format!("no version at `{selector}`: {reason}");
        if view.is_placeholder(selector) {
            let reason = format!("the deleted row has only a placeholder there. {REPLICA_IDENTITY}");
            return Err(VersionError::Missing(explain(reason.into())));
        }
        let text = match view.find(selector).map_err(|reason| VersionError::Missing(explain(reason)))? {
            Found::Json(Json::Null) => return Err(VersionError::Missing(explain("it is null".into()))),
            Found::Instant(instant) => return Ok(Part::Timestamp(instant)),
            Found::Integer(offset) if *kind == PartKind::Position => {
                return Ok(Part::Position(Position {
                    log: view.message.log.id,
                    coordinates: [offset, index.into(), 0],
                }));
            }
            Found::Position(position) => return Ok(Part::Source(Box::new(*position))),
            found => found.canonical_text(),
        };
        let parse = |text: Cow<'_, str>| {
            if *kind == PartKind::Timestamp && contract.zones.are_set() {
                let local = if view.is_local_time(selector) { text.trim_end_matches('Z') } else { &text };
                if let Some(instant) = contract.zones.instant(local)? {
                    return Ok(Part::Timestamp(instant));
                }
            }
            parse_part(*kind, &text)
        };
        text.and_then(parse).map_err(|reason| VersionError::Malformed(explain(reason)))
    };
    let version: Version = contract.version.iter().map(part).collect::<Result<_, _>>()?;
    match version.0[..] {
        [Part::Integer(number)] if contract.mode == Mode::Sequence && number < contract.first.into() => {
            Err(VersionError::Malformed(format!(
                "version {number} is below the sequence's `first`, {}",
                contract.first
            )))
        }
        _ => Ok(version),
    }
}

/// Parses one part of a version from its canonical text.
pub fn parse_part(kind: PartKind, text: &str) -> Result<Part, Explanation> {
    let expected = match kind {
        PartKind::Text if text.len() <= MAX_VERSION_TEXT => return Ok(Part::Text(text.to_owned())),
        PartKind::Text => return Err(format!("it is longer than {MAX_VERSION_TEXT} bytes").into()),
        PartKind::Timestamp => match text.parse() {
            Ok(instant) => return Ok(Part::Timestamp(instant)),
            Err(_) => {
                "an RFC 3339 timestamp with an offset, such as 2026-03-01T10:00:00Z; for local times, set `source.time_zone`"
            }
        },
        PartKind::Integer | PartKind::Position => match text.parse::<i128>() {
            Ok(number) if number.unsigned_abs() < 10_u128.pow(38) => return Ok(Part::Integer(number)),
            _ => "an integer of at most 38 digits; for other versions add `as timestamp` or `as text`",
        },
    };
    Err(format!("{} is not {expected}", quote(text)).into())
}
