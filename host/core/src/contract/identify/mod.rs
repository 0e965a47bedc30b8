//! Turns a decoded record into one with a key and a version, as its contract says.

mod decoded;
mod key;
#[cfg(test)]
mod tests;
mod version;

use std::sync::Arc;

pub use self::decoded::{Decoded, DecodedRecord};
pub use self::key::MAX_KEY_TEXT;
use self::key::{id_of, key_of};
pub use self::version::{MAX_VERSION_TEXT, parse_part};
use self::version::{VersionError, version_of};
use crate::contract::Mode;
use crate::contract::filter::{Filter, FilterMatch};
use crate::contract::view::MessageView;
use crate::record::content::{Content, Fields};
use crate::record::context::{Context, SourceOperation};
use crate::record::{Body, Change, Operation, Payload};
use crate::{Contract, Message, Record};

/// The advice for a record that lacks its row's old values.
pub const REPLICA_IDENTITY: &str = "PostgreSQL logs a row's old values only under REPLICA IDENTITY FULL. Set that on the \
                                    source table, or use only its primary key's columns";

impl Record {
    pub fn identify(
        contract: &Contract,
        filter: &Filter,
        message: &Arc<Message>,
        decoded: DecodedRecord<'_>,
    ) -> Self {
        Self::identify_filtered(contract, message, decoded, filter.may_split_a_key(), |view| {
            filter.evaluate(view)
        })
    }

    /// `may_follow_filtered` says that the key's previous record may have been dropped.
    pub(crate) fn identify_filtered(
        contract: &Contract,
        message: &Arc<Message>,
        decoded: DecodedRecord<'_>,
        may_follow_filtered: bool,
        filter: impl FnOnce(&MessageView<'_>) -> FilterMatch,
    ) -> Self {
        let DecodedRecord { index, value, mut context } = decoded;
        let is_flagged = context.as_ref().is_some_and(|context| context.flagged_deleted);
        let view = MessageView::new(message, value.view(is_flagged), context.as_ref());
        let filter_match = filter(&view);
        let filtered = filter_match == FilterMatch::No;
        let body = match value {
            _ if filtered && contract.mode != Mode::Sequence => Body::Ignored,
            Decoded::Unreadable(error) if !filtered => {
                Body::Invalid { key: key_of(contract, &view).ok(), error }
            }
            value => match body_of(contract, &view, index, value, is_flagged) {
                Body::Invalid { .. } if filtered => Body::Ignored,
                body => body,
            },
        };
        let is_soft_delete = contract.soft_deletes
            && !view.is_change_log()
            && view.operation() == Some(SourceOperation::Delete);
        if let Some(reason) = reason_to_hold(contract, &view, &body) {
            context.get_or_insert_default().invalid_reason = Some(reason.into());
        }
        if is_soft_delete {
            context.get_or_insert_default().is_soft_delete = true;
        }
        if let Some(context) = &mut context {
            context.ignore_if_key_is_new = is_flagged && filter_match == FilterMatch::Unknown;
            context.may_follow_filtered = may_follow_filtered;
            context.may_restart_version =
                contract.soft_deletes && context.source.is_some() && contract.has_version_in_row();
        }
        Self {
            message: Arc::clone(message),
            index,
            body,
            context: context.map(Context::into_shared),
            filtered,
        }
    }
}

/// The reason not to apply a record that has a valid key and version.
fn reason_to_hold(contract: &Contract, view: &MessageView<'_>, body: &Body) -> Option<String> {
    let Body::Valid { change, .. } = body else { return None };
    if let Some(selector) =
        contract.key.iter().chain(&contract.id).find(|selector| view.is_placeholder(selector))
    {
        return Some(format!("the deleted row has only a placeholder at `{selector}`. {REPLICA_IDENTITY}"));
    }
    let mut selected = contract.select.iter().filter(|_| change.operation() == Operation::Upsert);
    selected.find_map(|selector| {
        Some(format!("no value at `{selector}`: {}", view.key_decoding_error(selector)?))
    })
}

fn body_of(
    contract: &Contract,
    view: &MessageView<'_>,
    index: u32,
    value: Decoded<'_>,
    is_flagged: bool,
) -> Body {
    let message = view.message;
    let is_tombstone = matches!(value, Decoded::Deleted(None));
    // The payload for the plugin, its digest, and its parsed JSON.
    let content = (!matches!(value, Decoded::Deleted(_))).then(|| value.content(message));
    let row = content.map(|content| match value {
        Decoded::Json(json, text) | Decoded::Trimmed { json, text, .. } => {
            (Payload::Json(text), content, Some(json))
        }
        Decoded::Transformed { json, payload, .. } => (payload, content, json),
        _ => (Payload::Raw(message.value.clone().unwrap_or_default()), content, None),
    });
    let is_latest = contract.mode == Mode::Latest;
    let is_delete = row.is_none() || (is_flagged && is_latest);
    let delete = |version, row: Option<(Payload, Content, _)>| Change::Delete {
        version,
        flagged_row: row.map(|(value, content, _)| (value, content)),
    };
    let change = match (version_of(contract, view, index), row) {
        (Ok(version), Some((value, content, json))) if !is_delete => {
            Ok(Change::Upsert { version, value, content, fields: Fields::of(json, &message.headers) })
        }
        (Ok(version), row) => Ok(delete(Some(version), row)),
        // A captured delete without a position has nothing else to order it by.
        (Err(VersionError::Missing(error)), _)
            if message.value.is_some() && contract.has_source_position() =>
        {
            Err(error)
        }
        (Err(VersionError::Missing(_)), row) if is_delete && is_latest => Ok(delete(None, row)),
        (Err(VersionError::Missing(error)), _) if is_tombstone => Err(format!(
            "the record is a tombstone with {error}. To drop tombstones, set `source.tombstones: ignore`"
        )),
        (Err(VersionError::Missing(error) | VersionError::Malformed(error)), _) => Err(error),
    };
    match (key_of(contract, view), change, id_of(contract, view)) {
        (Err(error), ..) => Body::Invalid { key: None, error },
        (Ok(key), Err(error), _) | (Ok(key), _, Err(error)) => Body::Invalid { key: Some(key), error },
        (Ok(key), Ok(change), Ok(id)) => Body::Valid { key, id, change },
    }
}
